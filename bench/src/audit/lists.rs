//! The API server's share of an audit, and the objects as it stores them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use kube::discovery::{Discovery, verbs};
use serde_json::Value;
use testbed::ControlPlane;
use xtask::audit::text;
use xtask::cost::median;

use super::requests::Request;

/// An auditor has to wait for one page to learn the token of the next. The floor does not.
const PAGES_AT_ONCE: usize = 4;

/// How long the API server needs just to send an audit's lists.
pub struct Floor {
    pub wall: Duration,
    /// What kube-apiserver alone used meanwhile, without etcd.
    pub server_cpu: Duration,
    pages: usize,
    bytes: usize,
}

impl Floor {
    /// Fetches the pages among `requests` again, and drops them unread.
    pub async fn measure(
        cluster: &ControlPlane,
        requests: &[Request],
        runs: usize,
    ) -> Result<Self> {
        let pages = first_listings(requests);
        ensure!(!pages.is_empty(), "the audit listed nothing");
        let client = cluster.client();
        let fetch = async |uri: &&str| {
            let request = http::Request::get(*uri).body(kube::client::Body::empty())?;
            let response = client.send(request).await?;
            ensure!(
                response.status().is_success(),
                "GET {uri}: {}",
                response.status()
            );
            let mut bytes = 0;
            let mut body = response.into_body();
            while let Some(frame) = body.frame().await {
                bytes += frame?.data_ref().map_or(0, |data| data.len());
            }
            Ok(bytes)
        };
        let mut figures = Vec::new();
        for _ in 0..runs {
            let (started, cpu_before) = (Instant::now(), cluster.api_server().cpu_time()?);
            let fetches = stream::iter(&pages).map(&fetch);
            let sizes: Vec<usize> = fetches
                .buffer_unordered(PAGES_AT_ONCE)
                .try_collect()
                .await?;
            let cpu = cluster.api_server().cpu_time()? - cpu_before;
            figures.push((started.elapsed(), cpu, sizes.iter().sum()));
        }
        let server_cpu = median(figures.iter().map(|(_, cpu, _)| *cpu));
        let (wall, _, bytes) = median(figures);
        Ok(Self {
            wall,
            server_cpu,
            pages: pages.len(),
            bytes,
        })
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "The floor is {:.2} s: the API server ({:.2} s of CPU) and etcd send the same {} pages \
             ({:.1} MiB), {PAGES_AT_ONCE} at a time, to a client that drops them.",
            self.wall.as_secs_f64(),
            self.server_cpu.as_secs_f64(),
            self.pages,
            self.bytes as f64 / f64::from(1 << 20)
        )
    }
}

/// The pages of each collection's first listing, so that listing twice does not raise the floor.
fn first_listings(requests: &[Request]) -> Vec<&str> {
    let mut listings = BTreeMap::<&str, usize>::new();
    let mut pages = Vec::new();
    for request in requests
        .iter()
        .filter(|r| r.verb == "list" && r.succeeded())
    {
        let count = listings.entry(request.path()).or_default();
        *count += usize::from(request.query("continue").is_none());
        if *count == 1 {
            pages.push(request.uri.as_str());
        }
    }
    pages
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_has_each_collection_once() {
        let requests = [
            ("list", "/pods?limit=1", 200),
            ("list", "/gone?limit=1", 404),
            ("list", "/secrets?limit=1", 200),
            ("list", "/pods?limit=1&continue=a", 200),
            ("watch", "/pods?watch=true", 200),
            ("list", "/pods?limit=1", 200),
            ("list", "/pods?limit=1&continue=b", 200),
        ]
        .map(|(verb, uri, code)| Request::example(verb, uri, code));
        assert_eq!(
            first_listings(&requests),
            [
                "/pods?limit=1",
                "/secrets?limit=1",
                "/pods?limit=1&continue=a"
            ]
        );
    }
}
