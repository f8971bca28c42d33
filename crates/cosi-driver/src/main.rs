//! A COSI driver for object stores that speak S3 and IAM.

mod listen;
mod request;
mod sdk;
mod service;
mod store;

use std::process::ExitCode;

use cosi_api::is_driver_name;

const AFTER_HELP: &str =
    "The store and its administrator come from AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID,
AWS_SECRET_ACCESS_KEY and the AWS SDK's other variables. The EC2 metadata service is asked
only if AWS_EC2_METADATA_DISABLED is false.

Example:
  AWS_ENDPOINT_URL=http://127.0.0.1:8333 cosi-driver --endpoint unix:///tmp/cosi.sock";

/// A COSI driver for object stores that speak S3 and IAM
#[derive(clap::Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    /// The name that classes choose this driver by
    #[arg(long, env = "COSI_DRIVER_NAME", default_value = "s3.flotilla", value_parser = driver_name)]
    name: String,

    /// The S3 URL that goes into Secrets [default: the one that the driver uses]
    #[arg(long, env = "COSI_PUBLIC_S3_URL", value_name = "URL")]
    public_s3_url: Option<String>,

    #[command(flatten)]
    listen: listen::Args,

    #[command(flatten)]
    log: ctrl_common::log::Args,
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
    let store = store::Store::new(&sdk::config().await, &cli.name, cli.public_s3_url);
    match listen::serve(&cli.listen, service::Driver::new(cli.name, store)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ctrl_common::log::flush();
            ExitCode::FAILURE
        }
    }
}
