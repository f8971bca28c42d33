//! Taking over what version 1 of the records left in a cluster.
//!
//! `first_release.json` holds what the first release's binaries stored, and the keys that then worked.

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::other_driver::Method::*;
use crate::support::*;

/// Stores each object again. The server picks new UIDs, so the objects that follow get those.
async fn load(scene: &Scene) -> Result<()> {
    // The scene's driver numbers its own keys from 1.
    let mut stored = include_str!("first_release.json").replace("sesame-", "sesame-old-");
    let count = stored.parse::<Value>()?["objects"]
        .as_array()
        .unwrap()
        .len();
    for place in 0..count {
        let mut object = stored.parse::<Value>()?["objects"][place].take();
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        if let Some(document) = object["stringData"]["BucketInfo"].as_str() {
            let sum = Sha256::digest(document)[..16]
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>();
            object["metadata"]["annotations"]["flotilla/checksum"] = json!(sum);
        }
        let created = scene.create(&kind, &name, object.clone()).await?;
        stored = stored.replace(&uid(&object), &uid(&created));
        // An access names its own UID.
        let object = stored.parse::<Value>()?["objects"][place].take();
        if kind == "BucketAccess" {
            scene
                .annotate(&kind, &name, object["metadata"]["annotations"].clone())
                .await?;
        }
        if object["status"].is_object() {
            let status = json!({"status": object["status"]});
            scene
                .patch(&kind, &format!("{name}/status"), status)
                .await?;
        }
    }
    scene.driver.state().keys = serde_json::from_value(stored.parse::<Value>()?["keys"].take())?;
    Ok(())
}

#[tokio::test]
async fn what_the_first_release_stored_is_taken_over_whole() -> Result<()> {
    // Without its class, the controller waits for the claim's Bucket and makes none.
    let mut scene = Scene::prepare_without_classes("first-release").await?;
    load(&scene).await?;
    let bucket = scene.ready("c").await?;
    let secrets = scene.get("Secret", "").await?;

    // What tenants did under the first release.
    let mut forged = scene.get("BucketAccess", "forged").await?;
    let writer = scene.get("BucketAccess", "writer").await?;
    forged["spec"]["bucketAccessClassName"] = json!("first-release-write");
    let forgery = json!({
        "flotilla/granted-spec": forged["spec"].to_string(), "flotilla/class-version": annotation(&writer, "class-version"),
        "flotilla/bucket": "nothing", "flotilla/revoked": uid(&forged),
    });
    scene.annotate("BucketAccess", "forged", forgery).await?;
    let with_class = |class| json!({"spec": {"bucketAccessClassName": class}});
    scene
        .patch("BucketAccess", "edited", with_class("first-release-write"))
        .await?;
    let deleted = scene.get("BucketAccess", "deleted").await?;
    scene
        .annotate(
            "BucketAccess",
            "deleted",
            json!({"flotilla/revoked": uid(&deleted)}),
        )
        .await?;
    scene.delete("BucketAccess", "deleted").await?;

    scene.start_sidecar()?;
    scene.granted("refused").await?;
    scene.rotated("interrupted", 1).await?;
    scene
        .stuck("BucketAccess", "edited", "differs from what was granted")
        .await?;
    // Gone are 4, whose grace is over, 6 of the forged access, 8 of the deleted one, and 11, which
    // never reached a Secret.
    let kept = [1, 10, 2, 3, 5, 7, 9].map(|number| format!("sesame-old-{number}"));
    let kept = kept.iter().map(String::as_str);
    scene
        .keys_are(&Vec::from_iter(
            ["sesame-1", "sesame-2", "sesame-3"].into_iter().chain(kept),
        ))
        .await?;
    for before in secrets["items"].as_array().unwrap() {
        let name = text(&before["metadata"]["name"]);
        if !["deleted", "forged", "interrupted"].contains(&&*name) {
            assert_eq!(
                scene.get("Secret", &name).await?["data"],
                before["data"],
                "{name}"
            );
        }
    }
    assert_eq!(
        annotation(&scene.get("BucketClaim", "c").await?, "bucket"),
        bucket
    );

    scene
        .patch("BucketAccess", "edited", with_class("first-release"))
        .await?;
    for (name, rotation, policy) in [
        ("plain", 1, "readonly"),
        ("forged", 2, "readonly"),
        ("edited", 1, "readonly"),
        ("writer", 1, "readwrite"),
        ("in-grace", 2, "readwrite"),
    ] {
        scene
            .annotate("BucketAccess", name, json!({"flotilla/rotate": "2"}))
            .await?;
        scene.rotated(name, rotation).await?;
        let grant = scene.driver.calls(Grant).pop().unwrap();
        assert_eq!(
            (&*grant.parameters["accessPolicy"], &grant.bucket),
            (policy, &bucket),
            "{name}"
        );
    }
    assert_eq!(scene.driver.calls(Grant).len(), 8);

    scene.destroy("BucketAccess", "in-grace").await.ok();
    scene.remove("BucketClaim", "c").await?;
    assert_eq!(scene.driver.live_keys(), [""; 0]);
    Ok(())
}
