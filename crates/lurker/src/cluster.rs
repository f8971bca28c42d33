//! The two reads that the lurker makes of the API server.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use ureq::Agent;

use crate::{Fault, trust};

pub struct Cluster {
    agent: Agent,
    server: String,
    token_file: PathBuf,
    namespace: String,
    pod: String,
}

impl Cluster {
    pub fn from_env(account: &Path) -> Result<Self> {
        let variable = |name| {
            env::var(name)
                .ok()
                .filter(|value| !value.is_empty())
                .ok_or_else(|| anyhow!("{name} is not set"))
        };
        let (host, port) = (
            variable("KUBERNETES_SERVICE_HOST")?,
            variable("KUBERNETES_SERVICE_PORT")?,
        );
        let host = if host.contains(':') {
            format!("[{host}]")
        } else {
            host
        };
        let authority = account.join("ca.crt");
        let roots = rustls_native_certs::load_certs_from_paths(Some(&authority), None);
        ensure!(
            !roots.certs.is_empty(),
            "no certificate in {}: the pod needs its ServiceAccount's token mounted",
            authority.display()
        );
        let config = Agent::config_builder()
            .tls_config(trust::only(roots))
            .timeout_global(Some(Duration::from_secs(20)))
            .http_status_as_error(false)
            .max_redirects(0)
            // The Service address exists inside the cluster only.
            .proxy(None);
        Ok(Self {
            agent: config.build().new_agent(),
            server: format!("https://{host}:{port}"),
            token_file: account.join("token"),
            namespace: variable("NAMESPACE")?,
            // The host name is the node's with hostNetwork, and is cut to 63 characters.
            pod: variable("POD_NAME")
                .or_else(|_| variable("HOSTNAME"))
                .context("POD_NAME is not set")?,
        })
    }

    pub fn pod(&self) -> Result<Value, Fault> {
        self.get(&format!(
            "/api/v1/namespaces/{}/pods/{}",
            self.namespace, self.pod
        ))
    }

    /// The URL that the operator keeps fresh, unless there is none or the Job cannot be read.
    pub fn upload_url(&self, job: &str) -> Option<String> {
        let job = self
            .get(&format!(
                "/apis/batch/v1/namespaces/{}/jobs/{job}",
                self.namespace
            ))
            .ok()?;
        Some(
            job["metadata"]["annotations"]["flotilla/upload-url"]
                .as_str()?
                .to_owned(),
        )
    }

    fn get(&self, path: &str) -> Result<Value, Fault> {
        // The kubelet replaces the token while a long scan runs.
        let token = fs::read_to_string(&self.token_file)
            .with_context(|| format!("cannot read {}", self.token_file.display()));
        let bearer = format!("Bearer {}", token.map_err(Fault::Refused)?.trim());
        let request = self
            .agent
            .get(format!("{}{path}", self.server))
            .header("authorization", bearer);
        let reply = request
            .call()
            .context("the API server")
            .map_err(Fault::Transient)?;
        let status = reply.status();
        let body = reply
            .into_body()
            .read_to_vec()
            .context("the API server")
            .map_err(Fault::Transient)?;
        let body = serde_json::from_slice::<Value>(&body);
        if status.is_success() {
            return body
                .context("the API server's answer")
                .map_err(Fault::Transient);
        }
        let body = body.unwrap_or_default();
        let message = body["message"].as_str().unwrap_or_default();
        Err(Fault::of(
            status.as_u16(),
            anyhow!("the API server answered {status}: {message}"),
        ))
    }
}
