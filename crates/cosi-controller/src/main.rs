//! Turns BucketClaims into Buckets. A cluster runs one, whatever drivers it has.

mod claim;
mod watches;

use std::process::ExitCode;

use ctrl_common::{Args, Defaults};

struct Program;

impl Defaults for Program {
    const NAME: &str = "cosi-controller";
    const LEASE_NAME: &str = "leader-lock-cosi-controller-manager";
    const CORE_EVENT_SOURCE: Option<&str> = Some("cosi-controller-manager");
}

/// Turns COSI BucketClaims into Buckets
#[derive(clap::Parser)]
#[command(
    version,
    after_help = "Example:\n  cosi-controller --kubeconfig ~/.kube/config --log-format text"
)]
struct Cli {
    /// How many claims are worked on at once
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,

    #[command(flatten)]
    shared: Args<Program>,

    #[command(flatten)]
    _klog: ctrl_common::KlogArgs,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cli: Cli = ctrl_common::parse();
    ctrl_common::run(&cli.shared, async |context| {
        watches::run(&context, cli.workers.into()).await
    })
    .await
}
