//! `cargo xtask e2e`: the controllers with real pods, on a node that has no route out.

mod scan;

use std::path::PathBuf;

use anyhow::Result;
use testbed::{node, programs};

#[derive(clap::Args)]
pub struct Options {
    /// Given by the outer run to the sealed one, which cannot build: the programs under test
    #[arg(long, hide = true, num_args = 3)]
    sealed: Vec<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    if let [operator, lurker, steps] = &options.sealed[..] {
        node::Node::prepare().await?;
        return scan::run(operator, lurker, steps).await;
    }
    for program in [programs::ETCD, programs::KUBE_APISERVER, programs::WEED] {
        programs::find(program)?;
    }
    let built = [
        testbed::binary("scan-operator")?,
        testbed::binary("lurker")?,
        testbed::example("scan-steps")?,
    ];
    node::run_sealed(
        ["e2e".into(), "--sealed".into()]
            .into_iter()
            .chain(built.map(Into::into)),
    )
    .await
}
