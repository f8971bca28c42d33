//! Turns BucketClaims into Buckets. A cluster runs one, whatever drivers it has.

mod claim;
mod plan;

use std::process::ExitCode;

use ctrl_common::{Args, Defaults};

struct Program;

impl Defaults for Program {
    const NAME: &str = "cosi-controller";
    const LEASE_NAME: &str = "leader-lock-cosi-controller-manager";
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
    _klog: cosi_api::reconcile::KlogArgs,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut cli: Cli = ctrl_common::parse();
    cli.shared.set_outliving_lease();
    ctrl_common::run(&cli.shared, async |context| {
        claim::run(&context, cli.workers.into()).await
    })
    .await
}
