//! Where an API server is and how to talk to it.

use std::path::Path;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

/// A self-signed certificate for a server on loopback, and its key.
pub(crate) fn loopback_certificate() -> Result<rcgen::CertifiedKey<rcgen::KeyPair>> {
    Ok(rcgen::generate_simple_self_signed([
        "127.0.0.1".to_owned(),
        "localhost".to_owned(),
    ])?)
}

/// The contents of a kubeconfig with one context.
#[derive(Clone)]
pub(crate) struct Access {
    pub server: String,
    pub certificate_pem: String,
    pub token: String,
    pub namespace: String,
}

impl Access {
    /// Reads what [`Access::to_kubeconfig`] wrote.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file: Value = serde_json::from_slice(&std::fs::read(path)?)?;
            let field = |pointer: &str| {
                let value = file.pointer(pointer).and_then(Value::as_str);
                value
                    .map(str::to_owned)
                    .with_context(|| format!("{pointer} is missing"))
            };
            let certificate = field("/clusters/0/cluster/certificate-authority-data")?;
            anyhow::Ok(Self {
                server: field("/clusters/0/cluster/server")?,
                certificate_pem: String::from_utf8(BASE64_STANDARD.decode(certificate)?)?,
                token: field("/users/0/user/token")?,
                namespace: field("/contexts/0/context/namespace")?,
            })
        };
        read().with_context(|| format!("{} is not a kubeconfig of the testbed", path.display()))
    }

    pub fn to_kubeconfig(&self) -> String {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": {
                "server": self.server,
                "certificate-authority-data": BASE64_STANDARD.encode(&self.certificate_pem),
            }}],
            "users": [{"name": "testbed", "user": {"token": self.token}}],
            "contexts": [{"name": "testbed", "context": {
                "cluster": "testbed", "user": "testbed", "namespace": self.namespace,
            }}],
        });
        format!("{kubeconfig:#}\n")
    }

    /// Settings for a client that sends each request once, and ignores the environment.
    pub fn client_config(&self) -> Result<kube::Config> {
        use rustls::pki_types::{CertificateDer, pem::PemObject};
        let certificate = CertificateDer::from_pem_slice(self.certificate_pem.as_bytes())?;
        let mut config = kube::Config::new(self.server.parse()?);
        config.root_cert = Some(vec![certificate.to_vec()]);
        config.auth_info.token = Some(self.token.clone().into());
        config.default_namespace.clone_from(&self.namespace);
        config.default_retry = false;
        Ok(config)
    }
}
