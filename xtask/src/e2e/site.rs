//! The node and the store, and what every check needs of them.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::node::{self, ADDRESS, Authority, Identity, Node};
use testbed::{ControlPlane, ObjectStore, SHIPPED, StoreKind, programs};

use super::{Prepared, scan};
use crate::audit::{items, text};
use crate::images;

/// One store has two names. The images' own CA roots vouch for this one.
pub const PUBLIC_STORE: &str = "public.storage";
/// [`Site::authority`] vouches for this one.
pub const PRIVATE_STORE: &str = "private.storage";

pub struct Site {
    pub node: Node,
    pub store: ObjectStore,
    pub prepared: Prepared,
    /// An authority that a pod trusts only when it is told to.
    pub authority: Authority,
    pub public_port: u16,
    pub private_port: u16,
    /// The store's admin API, under the name [`PUBLIC_STORE`].
    pub admin_port: u16,
    began: Instant,
}

impl Site {
    pub async fn start(prepared: Prepared) -> Result<Self> {
        let began = Instant::now();
        Node::prepare().await?;
        let examples = scan::images(&prepared.scan_steps).await?;
        let (store, node) =
            tokio::try_join!(ObjectStore::of(StoreKind::Garage), Node::start(&examples))?;
        for binary in SHIPPED {
            node.load(&images::archive(&prepared.images, binary))
                .await?;
        }
        for service in [PUBLIC_STORE, PRIVATE_STORE] {
            node.publish(service, ADDRESS)?;
        }
        let authority = Authority::new("private")?;
        let private_store = authority.issue(&node::host_name(PRIVATE_STORE))?;
        println!(
            "ok    a node is ready and has the images ({:.0?})",
            began.elapsed()
        );
        Ok(Self {
            public_port: prepared
                .public_store
                .serve_before(store.admin().port())
                .await?,
            admin_port: prepared
                .public_store
                .serve_before(store.admin().admin_port)
                .await?,
            private_port: private_store.serve_before(store.admin().port()).await?,
            node,
            store,
            prepared,
            authority,
            began,
        })
    }

    pub fn cluster(&self) -> &ControlPlane {
        self.node.cluster()
    }

    /// Runs one check, and reports it under `claim`.
    pub async fn check<T>(&self, claim: &str, check: impl Future<Output = Result<T>>) -> Result<T> {
        let value = Box::pin(check)
            .await
            .with_context(|| format!("not so: {claim}"))?;
        println!("ok    {claim} ({:.0?})", self.began.elapsed());
        Ok(value)
    }

    /// Creates a namespace, and sees that it enforces the restricted Pod Security level.
    pub async fn restricted_namespace(&self, name: &str) -> Result<()> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        self.cluster().apply(&namespace).await?;
        let plain = json!({"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "plain", "image": "plain"}]}});
        let path = format!("/api/v1/namespaces/{name}/pods?dryRun=All");
        testbed::eventually(&format!("{name} refuses an unrestricted pod"), async || {
            let refusal = self
                .cluster()
                .post(&path, &plain)
                .await
                .err()
                .context("it admits one")?;
            ensure!(
                format!("{refusal:#}").contains("violates PodSecurity"),
                refusal
            );
            Ok(())
        })
        .await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(
            self.cluster().get(path).await?["items"].take(),
        )?)
    }

    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Value>> {
        self.list(&format!(
            "/api/v1/namespaces/{namespace}/pods?labelSelector={selector}"
        ))
        .await
    }

    pub async fn get_text(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        self.cluster()
            .client()
            .request_text(request)
            .await
            .with_context(|| format!("GET {path}"))
    }

    /// What all of a pod's containers have logged.
    pub async fn log(&self, pod: &Value) -> Result<String> {
        let mut log = String::new();
        for container in items(&pod["spec"]["containers"]) {
            let path = format!(
                "{}/log?container={}",
                pod_path(pod),
                text(&container["name"])
            );
            log += &self.get_text(&path).await?;
        }
        Ok(log)
    }

    pub async fn put_secret(&self, namespace: &str, name: &str, entries: Value) -> Result<()> {
        let metadata = json!({"namespace": namespace, "name": name});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries});
        self.cluster().apply(&secret).await.map(drop)
    }

    /// A Secret with a certificate, its key and the authority's certificate.
    pub async fn put_certificate(&self, namespace: &str, name: &str, host: &str) -> Result<()> {
        let Identity { certificate, key } = self.authority.issue(host)?;
        let entries =
            json!({"tls.crt": certificate, "tls.key": key, "ca.crt": self.authority.pem()});
        self.put_secret(namespace, name, entries).await
    }

    /// Waits until a Secret has this key.
    pub async fn secret_entry(&self, namespace: &str, name: &str, key: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        testbed::eventually(
            &format!("Secret {namespace}/{name} has {key}"),
            async || {
                let secret = self.cluster().get(&path).await?;
                let encoded = secret["data"][key].as_str().context("it does not")?;
                Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
            },
        )
        .await
    }

    /// A command that reaches the cluster from outside the node's namespaces.
    pub fn kubectl_line(&self) -> Result<String> {
        let network = std::fs::metadata("/proc/self/ns/net")?;
        Ok(format!(
            "nsenter --net --target $(lsns --noheadings --output PID {} | head -1) {} --kubeconfig {} get pods -A",
            std::os::unix::fs::MetadataExt::ino(&network),
            programs::find(programs::KUBECTL)?.display(),
            self.cluster().kubeconfig().display()
        ))
    }

    /// Prints the node's logs, the warnings and the end of each pod's log, as far as they can be had.
    pub async fn print_diagnosis(&self) {
        const LINES: usize = 25;
        eprint!("{}", self.node.tails());
        let warnings = self.list("/api/v1/events?fieldSelector=type=Warning").await;
        for event in warnings.unwrap_or_default() {
            eprintln!(
                "{} {} {}",
                event["involvedObject"]["name"], event["reason"], event["message"]
            );
        }
        for pod in self.list("/api/v1/pods").await.unwrap_or_default() {
            eprintln!("--- {} ({}) ---", pod_path(&pod), pod["status"]["phase"]);
            let log = self
                .log(&pod)
                .await
                .unwrap_or_else(|error| format!("{error:#}"));
            let earlier = log.lines().count().saturating_sub(LINES);
            log.lines()
                .skip(earlier)
                .for_each(|line| eprintln!("{line:.600}"));
        }
    }
}

pub fn pod_path(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|field| text(&pod["metadata"][field]));
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}
