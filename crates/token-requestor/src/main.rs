//! Keeps fresh ServiceAccount tokens in the Secrets that ask for them.
//!
//! A *source* is a labelled Secret. Its annotations make a *request* for a token of an *account* in
//! the *target* cluster. The token's *destination* is the source itself, or a Secret in the target.
//!
//! Stores keep summaries of all three, without tokens. Where the plan finds nothing to do in those,
//! a reconcile makes no call. Otherwise it reads the live objects, plans again, and acts.

mod account;
mod allow;
mod argocd;
mod content;
mod destination;
mod keys;
mod kubeconfig;
mod memory;
mod metrics;
mod overlong;
mod request;
mod requestor;
mod secret;
mod settings;
mod shape;
mod source;
mod status;
mod target;
mod token;
mod warning;
mod watches;

use std::process::ExitCode;

use crate::settings::Settings;

struct TokenRequestor;

impl ctrl_common::Defaults for TokenRequestor {
    const NAME: &str = keys::PROGRAM;
}

const EXAMPLES: &str = "Examples:
  token-requestor --namespace garden --target-kubeconfig shoot.yaml --allow 'garden=apps/*'
  token-requestor --dry-run --log-format text
  token-requestor --shards 6
  token-requestor status";

/// Keeps fresh ServiceAccount tokens in the Secrets that ask for them
#[derive(clap::Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    options: requestor::Options,
    #[command(flatten)]
    shared: ctrl_common::Args<TokenRequestor>,
    #[command(flatten)]
    sharding: ctrl_common::Sharding,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List each request with its ServiceAccount, expiry, next renewal and problem
    Status(status::Options),
}

// The API server is the limit long before one thread is.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Cli {
        command,
        settings,
        options,
        mut shared,
        sharding,
    } = ctrl_common::parse();
    if let Err(problem) = settings.check() {
        eprintln!("error: {problem}");
        // The status of every other mistake in the flags.
        return ExitCode::from(2);
    }
    if let Some(Command::Status(status)) = command {
        let Err(error) = status::print(status, shared.cluster(), &settings).await else {
            return ExitCode::SUCCESS;
        };
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    shared.set_sharding(sharding);
    if options.dry_run {
        shared.set_dry_run();
    }
    // Read before the election, so that a standby with a broken file fails now and not when it is needed.
    let cluster = (settings.target_kubeconfig()).map_or(shared.cluster(), |path| Some(path).into());
    let credentials = match target::Credentials::load(cluster).await {
        Ok(credentials) => credentials,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    ctrl_common::run(&shared, |context| {
        watches::run(context, settings, options, credentials)
    })
    .await
}
