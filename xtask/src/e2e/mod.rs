//! `cargo xtask e2e`: the chart and its images, on a node that has no route out.

mod audit;
mod chart;
mod cosi;
mod operations;
mod scan;
mod site;
mod stores;
mod token;

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use testbed::node::{self, Authority, Identity};
use testbed::{Scratch, programs};

use self::chart::Release;
use self::site::Site;
use crate::images::{self, Binaries, Context, Naming};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    /// Leave the node running until Ctrl-C, also after a failure, and print how to reach it
    #[arg(long)]
    keep: bool,
    /// Given by the outer run to the sealed one: the file of what it has prepared
    #[arg(long, hide = true)]
    sealed: Option<PathBuf>,
}

/// What the sealed run cannot build or download.
#[derive(Deserialize, Serialize)]
struct Prepared {
    /// The folder of the images' archives.
    images: PathBuf,
    /// The folder of their binaries.
    binaries: PathBuf,
    scan_steps: PathBuf,
    /// For [`site::PUBLIC_STORE`], from an authority that is among the images' CA roots.
    public_store: Identity,
}

pub async fn run(options: Options) -> Result<()> {
    if let Some(file) = options.sealed {
        return run_on_node(serde_json::from_slice(&std::fs::read(file)?)?, options.keep).await;
    }
    node::ensure_possible()?;
    for program in [
        programs::ETCD,
        programs::KUBE_APISERVER,
        programs::KUBECTL,
        programs::HELM,
        programs::MINIO,
        programs::GARAGE,
    ] {
        programs::find(program)?;
    }
    // No real authority would certify our store, so the images get one more root.
    let (folder, public) = (Scratch::new()?, Authority::new("among the images' roots")?);
    let root = folder.write("root.crt", public.pem())?;
    let binaries = options.binaries.folder()?;
    let context = Context::lay_out(&folder.path().join("context"), &binaries, Some(&root)).await?;
    images::build(&context, &Naming::default(), folder.path()).await?;
    println!("ok    an image is built for each binary");

    let prepared = Prepared {
        images: folder.path().to_owned(),
        binaries: context.folder,
        scan_steps: testbed::example("scan-steps")?,
        public_store: public.issue(&node::host_name(site::PUBLIC_STORE))?,
    };
    let file = folder.write("prepared.json", serde_json::to_vec(&prepared)?)?;
    let arguments = ["e2e".into(), "--sealed".into(), file.into()];
    node::run_sealed(
        arguments
            .into_iter()
            .chain(options.keep.then(|| "--keep".into())),
    )
    .await
}

async fn run_on_node(prepared: Prepared, keep: bool) -> Result<()> {
    let site = Site::start(prepared).await?;
    let outcome = checks(&site).await;
    if outcome.is_err() {
        site.print_diagnosis().await;
    }
    if keep {
        if let Err(error) = &outcome {
            eprintln!("error: {error:#}");
        }
        println!(
            "The node runs until Ctrl-C. As root, in another terminal:\n  {}",
            site.kubectl_line()?
        );
        std::future::pending::<()>().await;
    }
    outcome
}

async fn checks(site: &Site) -> Result<()> {
    let mut release = site
        .check(
            "helm installs every controller under restricted Pod Security",
            Release::install(site),
        )
        .await?;
    let (_, _, bucket, _) = tokio::try_join!(
        site.check("audit-manager finds violations, one of them through the inventory", audit::finds_violations(site)),
        site.check("token-requestor delivers a token that signs in", token::request(site, "first")),
        site.check("a claim gets a bucket and working keys, from a store that the image's CA roots vouch for", cosi::provisions(site)),
        scan::checks(site),
    )?;
    site.check(
        "each metrics Service leads to a leader, and no controller was refused anything",
        operations::healthy(&release),
    )
    .await?;
    operations::scale_and_fail_over(&mut release).await?;
    site.check(
        "helm upgrade moves the sidecar to a remote driver, by name and over mutual TLS",
        cosi::swaps_driver(&mut release, &bucket),
    )
    .await?;
    site.check(
        "no controller was refused anything since",
        operations::healthy(&release),
    )
    .await?;
    site.check(
        "the sidecar's image refuses a certificate from an unknown authority",
        cosi::refuses_unknown_authority(site),
    )
    .await?;
    site.check(
        "helm upgrade moves new claims from Garage to MinIO, and Garage's buckets still work, rotate and go",
        stores::swaps_store(&mut release, &bucket),
    )
    .await?;
    site.check(
        "helm uninstall removes the controllers and leaves users' objects",
        async {
            operations::uninstall(release).await?;
            token::signs_in(site, "first").await?;
            bucket.is_readable(site, "remote").await
        },
    )
    .await
}
