//! Provisions the Buckets and BucketAccesses of one COSI driver.

mod access;
mod bucket;
mod check;
mod driver;
mod ledger;
mod secret;
mod sidecar;
mod watches;

use std::{process::ExitCode, sync::Arc, time::Duration};

use ctrl_common::{Args, Defaults, Sharding};
use go_compat::duration;

use crate::driver::{Driver, Presence};

struct Program;

impl Defaults for Program {
    const NAME: &str = "cosi-sidecar";
    const LEASE_NAME: &str = "<driver>-cosi";
    const CORE_EVENT_SOURCE: Option<&str> = Some("cosi");
}

const EXAMPLES: &str = "Examples:
  cosi-sidecar --driver-addr unix:///var/lib/cosi/cosi.sock
  cosi-sidecar --driver-addr tls://driver.storage.svc:9000 --driver-ca ca.crt
  cosi-sidecar check-driver --driver-addr tcp://127.0.0.1:9000";

/// Provisions the Buckets and BucketAccesses of one COSI driver
#[derive(clap::Parser)]
#[command(version, after_help = EXAMPLES)]
#[command(mut_arg("log_level", |level| level.default_value_if("debug", "true", "debug")))]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// How many Buckets, and how many BucketAccesses, are worked on at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,

    /// How often Secrets are read where RBAC forbids watching them
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    secret_poll_interval: Duration,

    /// The same as --log-level=debug
    #[arg(long, short = 'g', env = "DEBUG")]
    debug: bool,

    #[command(flatten)]
    driver: driver::Args,

    #[command(flatten)]
    shared: Args<Program>,

    #[command(flatten)]
    sharding: Sharding,

    #[command(flatten)]
    _klog: ctrl_common::KlogArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Test a driver for the behaviour that the sidecar relies on, with a bucket that it removes again
    CheckDriver(check::Args),
}

fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = duration::parse(text)?;
    anyhow::ensure!(!duration.is_zero(), "must be more than zero");
    Ok(duration)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut cli: Cli = ctrl_common::parse();
    cli.shared.set_sharding(cli.sharding);
    if let Some(Command::CheckDriver(args)) = &cli.command {
        return check::run(&cli.driver, args).await;
    }
    let settings = sidecar::Settings {
        workers: cli.workers,
        secret_poll_interval: cli.secret_poll_interval,
        call_timeout: cli.driver.driver_timeout,
    };
    // A standby watches its driver too, and stops if it is swapped for another.
    let (report, replaced) = tokio::sync::oneshot::channel();
    let code = ctrl_common::run_prepared(
        &cli.shared,
        async |context| {
            let mut presence = Presence::new(context.readiness());
            let driver = Arc::new(Driver::wait_for(&cli.driver, &mut presence).await?);
            let watched = driver.clone();
            tokio::spawn(async move {
                tracing::error!("{}", watched.monitor(presence).await);
                let _ = report.send(());
                context.shutdown().cancel();
            });
            Ok((driver.lease_name(), driver))
        },
        async |context, driver| watches::run(&context, driver, settings).await,
    )
    .await;
    if { replaced }.try_recv().is_ok() {
        ExitCode::FAILURE
    } else {
        code
    }
}
