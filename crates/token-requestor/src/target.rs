//! The connection to the target cluster: credentials that rotate, and outages.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use ctrl_common::{Cluster, ClusterArgs, Context};
use http::{Request, Response};
use kube::{Client, client::Body, config::Kubeconfig};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::token::Digest;

const RELOAD_EVERY: Duration = Duration::from_secs(5);
const PROBE_EVERY: Duration = Duration::from_secs(1);
/// Until the head of a reply, so it does not limit a watch.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

/// One reading of the target's kubeconfig and of the files that it names.
pub struct Credentials {
    cluster: ClusterArgs,
    config: kube::Config,
    ca: Option<Ca>,
    fingerprint: Digest,
}

#[derive(Clone, PartialEq)]
pub struct Ca {
    pub pem: Arc<[u8]>,
    pub digest: Digest,
}

impl Credentials {
    pub async fn load(cluster: ClusterArgs) -> anyhow::Result<Self> {
        // Read before the client's own reading, so that a change between the two shows next time.
        let file = cluster.read()?;
        let config = cluster.config()?;
        // Users compare the injected CA byte for byte, and `config` has it only as parsed.
        let pem = match &config.root_cert_file {
            Some(in_cluster) => std::fs::read(in_cluster).map(Some).map_err(Into::into),
            None => ca_of(&file),
        };
        let pem = pem.context("cannot read the target cluster's CA")?;
        // A file that is being rewritten must not end up in every Secret.
        ensure!(
            pem.as_deref().is_none_or(is_whole),
            "the target cluster's CA holds no certificate, or only part of one"
        );

        // Some of a kubeconfig's maps come in a new order at each reading.
        let mut sorted = serde_json::to_value(&file)?;
        sorted.sort_all_objects();
        let mut everything = serde_json::to_vec(&sorted)?;
        // The client's reading too, as the CA may have changed between that and ours.
        everything.extend(config.root_cert.iter().flatten().flatten());
        everything.extend(pem.iter().flatten());
        let user = &config.auth_info;
        for named in [&user.token_file, &user.client_certificate, &user.client_key]
            .into_iter()
            .flatten()
        {
            everything.extend(std::fs::read(named).unwrap_or_default());
        }
        let ca = pem.map(|pem| Ca {
            digest: Digest::of(&pem),
            pem: pem.into(),
        });
        Ok(Self {
            cluster,
            config,
            ca,
            fingerprint: Digest::of(everything),
        })
    }
}

fn is_whole(pem: &[u8]) -> bool {
    let text = String::from_utf8_lossy(pem);
    let ended = text.matches("-----END CERTIFICATE-----").count();
    ended > 0 && ended == text.matches("-----BEGIN CERTIFICATE").count()
}

fn ca_of(file: &Kubeconfig) -> anyhow::Result<Option<Vec<u8>>> {
    let cluster = || {
        let context = file
            .contexts
            .iter()
            .find(|context| Some(&context.name) == file.current_context.as_ref())?;
        let name = &context.context.as_ref()?.cluster;
        file.clusters
            .iter()
            .find(|cluster| cluster.name == *name)?
            .cluster
            .as_ref()
    };
    let cluster = cluster().context("the kubeconfig changed while it was read")?;
    Ok(
        match (
            &cluster.certificate_authority_data,
            &cluster.certificate_authority,
        ) {
            (Some(data), _) if !data.is_empty() => {
                Some(BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?)
            }
            (_, Some(path)) => Some(std::fs::read(path)?),
            _ => None,
        },
    )
}

pub struct Target {
    /// Always uses the newest credentials, and fails at once during an outage.
    pub cluster: Cluster,
    /// The same, for Secrets. Its failures tell a target Secret from a source.
    pub secrets: Cluster,
    link: Arc<Link>,
}

struct Link {
    current: Mutex<(Client, Credentials)>,
    /// Why the cluster is down, while it is.
    outage: Mutex<Option<String>>,
    suspect: Notify,
}

impl Target {
    pub fn connect(context: &Context, credentials: Credentials) -> anyhow::Result<Self> {
        let current = Mutex::new((context.connect(credentials.config.clone())?, credentials));
        let link = Arc::new(Link {
            current,
            outage: Mutex::default(),
            suspect: Notify::new(),
        });
        let shared = link.clone();
        let service = tower::service_fn(move |request| {
            let link = shared.clone();
            async move {
                if let Some(cause) = &*link.outage.lock() {
                    return Err(kube::Error::Service(
                        format!("the target cluster is unreachable: {cause}").into(),
                    ));
                }
                let result = link.send(request).await;
                if trouble(&result).is_some() {
                    link.suspect.notify_one();
                }
                result
            }
        });
        let cluster = Cluster::new(Client::new(service, "default"));
        Ok(Self {
            secrets: cluster.clone().called("the target"),
            cluster,
            link,
        })
    }

    pub fn ca(&self) -> Option<Ca> {
        self.link.current.lock().1.ca.clone()
    }

    /// Reads the credentials again and again. A reading that fails leaves the last good one in use.
    pub async fn follow_rotation(&self, context: &Context, on_change: impl Fn()) {
        let mut reported = String::new();
        loop {
            sleep(RELOAD_EVERY).await;
            match self.reload(context).await {
                Ok(changed) => {
                    reported.clear();
                    if changed {
                        tracing::info!("the target cluster's credentials have changed");
                        on_change();
                    }
                }
                Err(error) if format!("{error:#}") != reported => {
                    reported = format!("{error:#}");
                    tracing::warn!(
                        error = reported,
                        "keeping the target cluster's old credentials"
                    );
                }
                Err(_) => {}
            }
        }
    }

    async fn reload(&self, context: &Context) -> anyhow::Result<bool> {
        let cluster = self.link.current.lock().1.cluster.clone();
        let fresh = Credentials::load(cluster).await?;
        let mut current = self.link.current.lock();
        // Only the pod's ServiceAccount has this file, and its cluster may be another.
        ensure!(
            fresh.config.root_cert_file == current.1.config.root_cert_file,
            "the kubeconfig has appeared or vanished"
        );
        if fresh.fingerprint == current.1.fingerprint {
            return Ok(false);
        }
        *current = (context.connect(fresh.config.clone())?, fresh);
        Ok(true)
    }

    /// After a failed call, finds out whether the whole cluster is down, and then when it is back.
    ///
    /// Without this, requests would return in the random order of their backoff timers.
    pub async fn follow_outages(&self, on_recovery: impl Fn()) {
        loop {
            self.link.suspect.notified().await;
            while let Some(cause) = trouble(&self.link.send(version_request()).await) {
                if self.link.outage.lock().replace(cause.clone()).is_none() {
                    tracing::warn!(
                        cause,
                        "the target cluster is unreachable; existing tokens stay as they are"
                    );
                }
                sleep(PROBE_EVERY).await;
            }
            if self.link.outage.lock().take().is_some() {
                tracing::info!("the target cluster is back");
                on_recovery();
            }
        }
    }
}

impl Link {
    async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let client = self.current.lock().0.clone();
        let timed_out =
            |_| kube::Error::Service("the target cluster did not answer in time".into());
        timeout(CALL_TIMEOUT, client.send(request))
            .await
            .map_err(timed_out)?
    }
}

fn version_request() -> Request<Body> {
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = http::Uri::from_static("/version");
    request
}

/// What is wrong, if the server gave no proper answer. A refusal is a proper answer.
fn trouble(result: &kube::Result<Response<Body>>) -> Option<String> {
    match result {
        Ok(response) => response
            .status()
            .is_server_error()
            .then(|| response.status().to_string()),
        Err(error) => Some(ctrl_common::describe(error)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ca_that_is_cut_short_is_not_used() {
        let one = "# root\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let two = one.repeat(2);
        assert_eq!(
            [one, &two, "", &one[..40], &two[..one.len() + 40]].map(|pem| is_whole(pem.as_bytes())),
            [true, true, false, false, false]
        );
    }

    #[tokio::test]
    async fn a_kubeconfig_that_has_not_changed_is_no_rotation() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let fingerprint = async |profile| {
            let exec = json!({"command": "login", "env": [{"name": "PROFILE", "value": profile}]});
            let config = json!({
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
                "users": [{"name": "a", "user": {"exec": exec}}],
            });
            std::fs::write(&file, config.to_string()).unwrap();
            Credentials::load(Some(file.path().to_owned()).into())
                .await
                .unwrap()
                .fingerprint
        };
        let first = fingerprint("one").await;
        for _ in 0..30 {
            assert_eq!(fingerprint("one").await, first);
        }
        assert_ne!(fingerprint("two").await, first);
    }
}
