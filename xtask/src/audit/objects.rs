//! Filling a cluster.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::ControlPlane;

use super::text;

/// Enough for etcd to commit several writes at once.
const CONCURRENCY: usize = 16;

/// Creates objects, several at once, and reports each pod's status as a kubelet would.
pub async fn create_objects(cluster: &ControlPlane, objects: &[Value]) -> Result<()> {
    let client = cluster.client();
    let send = async |request: http::request::Builder, content_type: &str, body: &Value| {
        let request = request
            .header("content-type", content_type)
            .body(serde_json::to_vec(body)?)?;
        let what = format!("{} {}", request.method(), request.uri());
        client.request_text(request).await.context(what)
    };
    let create = async |object: &Value| {
        let path = cluster.collection_path(object).await?;
        send(http::Request::post(&path), "application/json", object).await?;
        if object["kind"] == "Pod" {
            let path = format!(
                "{path}/{}/status?fieldManager=kubelet",
                text(&object["metadata"]["name"])
            );
            let patch = json!({"status": object["status"]});
            send(
                http::Request::patch(path),
                "application/merge-patch+json",
                &patch,
            )
            .await?;
        }
        anyhow::Ok(())
    };
    let (namespaces, rest): (Vec<_>, Vec<_>) =
        objects.iter().partition(|o| o["kind"] == "Namespace");
    for batch in [namespaces, rest] {
        stream::iter(batch)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENCY, &create)
            .await?;
    }
    Ok(())
}
