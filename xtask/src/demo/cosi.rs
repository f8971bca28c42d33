//! A claim becomes a bucket in a real store, and its Secrets' keys are tried on it.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use testbed::{
    ControlPlane, ObjectStore, Process, S3Key, Scratch, StoreKind, binary, eventually,
    read_manifests, workspace_root,
};

use crate::cosi::{self, API};
use crate::table;

const EXAMPLES: &str = "examples/cosi";
const CONTENT: &str = "a cat";

/// What has to live for the bucket to stay usable.
pub struct Running {
    pub processes: [Process; 3],
    pub store: ObjectStore,
    pub driver_address: String,
    /// A file with the variables that lead to the store, for `cosi-driver check`.
    pub store_variables: PathBuf,
    _folder: Scratch,
}

pub async fn show(cluster: &ControlPlane) -> Result<Running> {
    let (driver, controller, sidecar) = (
        binary("cosi-driver")?,
        binary("cosi-controller")?,
        binary("cosi-sidecar")?,
    );
    println!();
    table::heading(&format!(
        "cosi-sidecar: a bucket and two keys from {EXAMPLES}, on Garage"
    ));
    let (store, folder) = (ObjectStore::of(StoreKind::Garage).await?, Scratch::new()?);
    cosi::install(cluster).await?;
    let address = format!("unix://{}", folder.path().join("cosi.sock").display());
    let processes = [
        store
            .admin()
            .configure(Process::command(driver))
            .env("COSI_ENDPOINT", &address)
            .quiet()
            .spawn()?,
        cosi::controller(cluster, "cosi-controller", &controller)
            .await?
            .spawn()?,
        cosi::controller(cluster, "cosi-sidecar", &sidecar)
            .await?
            .env("COSI_ENDPOINT", &address)
            .spawn()?,
    ];
    let examples = read_manifests(workspace_root().join(EXAMPLES))?;
    cluster.apply_all(&examples).await?;

    let key = async |name: &str| {
        let path = format!("/api/v1/namespaces/default/secrets/{name}");
        let secret = eventually(&format!("Secret {name} exists"), async || {
            cluster.get(&path).await
        })
        .await;
        S3Key::from_secret(
            &secret.with_context(|| processes.iter().map(Process::tail).collect::<String>())?,
        )
    };
    let ((uploader, bucket), (gallery, _)) = (key("uploader").await?, key("gallery").await?);
    let object = format!("/{bucket}/cat.txt");
    let mut rows = Vec::new();
    let mut attempt = async |who: &str, key: &S3Key, method: &str, expected: u16| {
        let (status, body) = eventually(
            &format!("{method} with the key of {who} answers {expected}"),
            async || {
                let (status, body) = key
                    .send(method, &object, if method == "PUT" { CONTENT } else { "" })
                    .await?;
                ensure!(status == expected, "it answers {status}: {body}");
                Ok((status, body))
            },
        )
        .await?;
        let answer = match body
            .split_once("<Code>")
            .and_then(|(_, rest)| rest.split_once('<'))
        {
            Some((code, _)) => format!("{status} {code}"),
            None => format!("{status} {body}"),
        };
        rows.push([who.to_owned(), format!("{method} cat.txt"), answer]);
        anyhow::Ok(())
    };
    attempt("uploader", &uploader, "PUT", 200).await?;
    attempt("gallery", &gallery, "GET", 200).await?;
    attempt("gallery", &gallery, "PUT", 403).await?;
    cluster
        .delete(&format!("{API}/namespaces/default/bucketaccesses/gallery"))
        .await?;
    attempt("gallery, once deleted", &gallery, "GET", 403).await?;

    processes[0].wait_for_log("the store keeps a key").await?;
    println!(
        "\nBefore its first grant, cosi-driver tested that Garage keeps each key to its bucket."
    );
    println!("\nBucketClaim photos got {bucket}.\n");
    table::print(
        ["KEY OF BUCKETACCESS", "REQUEST", "THE STORE ANSWERS"],
        &rows,
    );
    Ok(Running {
        processes,
        store_variables: folder.write("store.env", variables(store.admin()))?,
        store,
        driver_address: address,
        _folder: folder,
    })
}

fn variables(key: &S3Key) -> String {
    let variables = key.variables().into_iter();
    String::from_iter(variables.map(|(name, value)| format!("{name}={value}\n")))
}
