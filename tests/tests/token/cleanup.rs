//! `flotilla/cleanup`.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Verdict, eventually};

use crate::{rig::*, *};

const CLEANUP: &str = "flotilla/cleanup";

#[tokio::test]
async fn only_what_we_created_and_nobody_else_names_is_deleted() -> Result<()> {
    let rig = Rig::new("cleanup").await?;
    rig.target
        .create("serviceaccounts", "foreign", json!({}))
        .await?;
    let foreign = rig.accepting("foreign", json!({}));
    rig.target.create("secrets", "foreign", foreign).await?;
    let controller = rig.start(&["--class=ours"])?;
    let class = |class| json!({"metadata": {"labels": {CLASS: class}}});
    let names = ["own", "foreign", "shared"];
    for name in names {
        rig.request_with(
            name,
            json!({CLEANUP: "true", TARGET_NAME: name, TARGET_NAMESPACE: rig.namespace}),
            class("ours"),
        )
        .await?;
        rig.target.token(name).await?;
    }
    // A request that this controller does not serve, and so does not cache.
    rig.request_with("sharer", json!({NAME: "shared"}), class("theirs"))
        .await?;
    for name in names {
        rig.source.delete("secrets", name).await?;
    }
    controller.settles(0).await?;
    assert_eq!(rig.source.list("secrets").await?, ["sharer"]);
    assert_eq!(
        rig.target.list("serviceaccounts").await?,
        ["foreign", "shared"]
    );
    assert_eq!(rig.target.list("secrets").await?, ["foreign"]);
    Ok(())
}

#[tokio::test]
async fn nothing_is_created_before_the_finalizer_is_written() -> Result<()> {
    let rig = Rig::new("finalizer-first").await?;
    rig.source.proxy.set_rule(|request| {
        if request.method == "PATCH" {
            Verdict::Status(500)
        } else {
            Verdict::Forward
        }
    });
    let _controller = rig.start(&[])?;
    rig.request("robot", json!({CLEANUP: "true"})).await?;
    assert!(rig.warnings("robot").await?[0].contains("could not write the Secret"));
    assert_eq!(rig.target.writes(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn the_finalizer_never_strands_a_secret_even_if_the_controller_was_down() -> Result<()> {
    let rig = Rig::new("strays").await?;
    let controller = rig.start(&[])?;
    let names = ["deleted", "opted-out", "retargeted", "unlabelled"];
    for name in names {
        rig.request_with(
            name,
            json!({CLEANUP: "true"}),
            json!({"metadata": {"finalizers": ["example.com/other"]}}),
        )
        .await?;
        rig.source.token(name).await?;
    }
    drop(controller);
    rig.source
        .annotate("opted-out", json!({CLEANUP: null}))
        .await?;
    rig.source
        .edit(
            "unlabelled",
            json!({"metadata": {"labels": {PURPOSE: null}}}),
        )
        .await?;
    rig.source
        .annotate("retargeted", json!({NAME: "opted-out"}))
        .await?;
    for name in ["deleted", "retargeted", "opted-out"] {
        rig.source.delete("secrets", name).await?;
    }

    // The rules hold for deletions too: "retargeted" now names an account that it may not.
    let _controller = rig.start(&["--allow=*=@/deleted"])?;
    for name in names {
        eventually(&format!("{name} is freed"), async || {
            let metadata = &rig.source.secret(name).await?["metadata"];
            ensure!(
                metadata["finalizers"] == json!(["example.com/other"])
                    && metadata["labels"]["flotilla/finalized-by"].is_null()
            );
            Ok(())
        })
        .await?;
    }
    assert_eq!(rig.target.list("serviceaccounts").await?, names[1..]);
    Ok(())
}
