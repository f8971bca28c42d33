//! A COSI driver for S3 stores.

mod check;
mod isolation;
mod listen;
mod policy;
mod recent_keys;
mod request;
mod sdk;
mod service;
mod settings;
mod store;
mod upkeep;

use std::process::ExitCode;

use cosi_api::is_driver_name;

const AFTER_HELP: &str =
    "The store and its administrator come from AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID,
AWS_SECRET_ACCESS_KEY and the AWS SDK's other variables. The EC2 metadata service is asked
only if AWS_EC2_METADATA_DISABLED is false.

Examples:
  AWS_ENDPOINT_URL=http://127.0.0.1:9000 cosi-driver check --backend minio
  AWS_ENDPOINT_URL=http://127.0.0.1:8333 cosi-driver --endpoint unix:///tmp/cosi.sock";

/// A COSI driver for AWS S3, Ceph, Garage, MinIO and SeaweedFS
#[derive(clap::Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// The name that classes choose this driver by
    #[arg(long, env = "COSI_DRIVER_NAME", default_value = "s3.flotilla", value_parser = driver_name)]
    name: String,

    /// Grant keys without testing that the store keeps each to its bucket. Only for tenants who may read and overwrite each other's data
    #[arg(long, env = "FLOTILLA_TRUSTED_TENANTS")]
    trusted_tenants: bool,

    #[command(flatten)]
    store: store::Args,

    #[command(flatten)]
    listen: listen::Args,

    #[command(flatten)]
    log: ctrl_common::log::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Test that the store keeps a key to its bucket, with buckets and keys that are removed again
    #[command(after_help = check::AFTER_HELP)]
    Check,
}

fn driver_name(text: &str) -> Result<String, &'static str> {
    is_driver_name(text)
        .then(|| text.into())
        .ok_or("expected up to 63 letters, digits, dots and dashes")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli: Cli = ctrl_common::parse();
    if let Err(error) = ctrl_common::log::init(&cli.log) {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    let store = cli.store.connect(&cli.name).await;
    if let Some(Command::Check) = cli.command {
        return check::run(store).await;
    }
    let serve = async {
        let isolation = isolation::Isolation::new(cli.trusted_tenants);
        let driver = service::Driver::new(cli.name, store?, isolation);
        let served = listen::serve(&cli.listen, driver.clone()).await;
        driver.isolation.stop().await;
        served
    };
    match serve.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ctrl_common::log::flush();
            ExitCode::FAILURE
        }
    }
}
