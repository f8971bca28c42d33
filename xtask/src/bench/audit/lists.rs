//! The API server's share of an audit, and the objects as it stores them.

use std::collections::BTreeSet;
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::discovery::{Discovery, verbs};
use serde_json::Value;
use testbed::{ControlPlane, Proxy};

use super::RUNS;
use crate::audit::{Installation, text};
use crate::bench::cost::median;

/// Records the pages that one audit lists, and times fetching them again without reading them.
pub async fn measure(
    cluster: &ControlPlane,
    installation: &Installation<'_>,
    constraints: &[Value],
) -> Result<String> {
    let proxy = Proxy::start(&installation.kubeconfig).await?;
    let (instant, time) = (Instant::now(), SystemTime::now());
    let controller = installation
        .one_audit()
        .env("KUBECONFIG", proxy.kubeconfig());
    let audit = installation.audit(controller, constraints).await?;
    let mut pages = proxy.requests();
    pages.retain(|request| {
        let during_audit = audit.period.contains(&(time + (request.time - instant)));
        during_audit && !request.is_watch() && request.query("limit").is_some()
    });
    ensure!(!pages.is_empty(), "the audit listed nothing page by page");

    let client = cluster.client();
    let fetch = async |page: &testbed::Request| {
        let request = http::Request::get(&page.uri).body(kube::client::Body::empty())?;
        let response = client.send(request).await?;
        ensure!(
            response.status().is_success(),
            "GET {}: {}",
            page.uri,
            response.status()
        );
        let mut bytes = 0;
        let mut body = response.into_body();
        while let Some(frame) = body.frame().await {
            bytes += frame?.data_ref().map_or(0, |data| data.len());
        }
        Ok(bytes)
    };
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        let sizes: Vec<usize> = stream::iter(&pages)
            .map(&fetch)
            .buffer_unordered(4)
            .try_collect()
            .await?;
        runs.push((started.elapsed(), sizes.iter().sum::<usize>()));
    }
    let (wall, bytes) = median(runs);
    Ok(format!(
        "The API server alone needs {:.2} s to send the same {} pages ({:.1} MiB).",
        wall.as_secs_f64(),
        pages.len(),
        bytes as f64 / f64::from(1 << 20)
    ))
}

/// Every object in the cluster, once, except for the policies.
pub async fn stored_objects(cluster: &ControlPlane) -> Result<Vec<Value>> {
    let discovery = Discovery::new(cluster.client()).run().await?;
    let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
    for group in discovery.groups_alphabetical() {
        for (resource, capabilities) in group.resources_by_stability() {
            if group.name().ends_with("gatekeeper.sh")
                || !capabilities.supports_operation(verbs::LIST)
            {
                continue;
            }
            let root = if group.name().is_empty() {
                "api"
            } else {
                "apis"
            };
            let path = format!("/{root}/{}/{}", resource.api_version, resource.plural);
            let mut list = cluster.get(&path).await?;
            for object in list["items"]
                .as_array_mut()
                .with_context(|| format!("{path} is no list"))?
            {
                object["apiVersion"] = resource.api_version.as_str().into();
                object["kind"] = resource.kind.as_str().into();
                if seen.insert(text(&object["metadata"]["uid"]).to_owned()) {
                    objects.push(object.take());
                }
            }
        }
    }
    Ok(objects)
}
