//! The HTTPS connection to one provider.

use std::{
    fs, io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Uri, header::CONTENT_TYPE};
use parking_lot::Mutex;
use rustls::{
    RootCertStore,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde_json::Value;
use ureq::{
    Agent,
    tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig},
};

use super::wire::{self, Reply};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REPLY_BYTES: u64 = 8 << 20;
/// A kept connection that the other side has just closed fails sooner than this.
const STALE_CONNECTION: Duration = Duration::from_millis(100);

/// The contents of `tls.crt` and `tls.key`.
type Identity = Option<[Vec<u8>; 2]>;

pub struct Settings {
    /// Where `tls.crt` and `tls.key` are, if there is a client certificate.
    pub cert_dir: PathBuf,
    /// Zero turns the cache off.
    pub cache_ttl: Duration,
}

pub struct Client {
    url: Uri,
    pub timeout: Duration,
    roots: RootCerts,
    settings: Arc<Settings>,
    agent: Mutex<Option<(Identity, Agent)>>,
}

impl Client {
    pub fn load(spec: &Value, settings: Arc<Settings>) -> Result<Self, String> {
        let url = spec["url"].as_str().and_then(|url| url.parse::<Uri>().ok());
        let url = url
            .filter(|url| url.scheme_str() == Some("https") && url.host().is_some())
            .ok_or("spec.url: it must be an https URL")?;
        let timeout = match (&spec["timeout"], spec["timeout"].as_u64()) {
            (Value::Null, _) | (_, Some(0)) => DEFAULT_TIMEOUT,
            (_, Some(seconds)) => Duration::from_secs(seconds).min(MAX_TIMEOUT),
            (other, None) => {
                return Err(format!("spec.timeout: {other} is not a number of seconds"));
            }
        };
        let roots = roots(spec["caBundle"].as_str().unwrap_or_default())
            .map_err(|problem| format!("spec.caBundle: {problem}"))?;
        Ok(Self {
            url,
            timeout,
            roots,
            settings,
            agent: Mutex::default(),
        })
    }

    pub fn send(&self, keys: &[String]) -> Result<Reply, String> {
        let (agent, body, started) = (self.agent()?, wire::request(keys), Instant::now());
        let post = || {
            let request = agent
                .post(&self.url)
                .header(CONTENT_TYPE, "application/json");
            let mut response = request.send(&body)?;
            let status = response.status().as_u16();
            let body = response.body_mut().with_config().limit(MAX_REPLY_BYTES);
            Ok((status, body.read_to_vec()?))
        };
        let exchanged = match post() {
            Err(ureq::Error::Io(_)) if started.elapsed() < STALE_CONNECTION => post(),
            exchanged => exchanged,
        };
        // The rest of the URL may hold a credential.
        let host = self.url.host().unwrap_or_default();
        let (status, bytes) = exchanged.map_err(|error| match error {
            ureq::Error::Timeout(_) => format!("no answer from {host} in {:?}", self.timeout),
            ureq::Error::BodyExceedsLimit(_) => {
                format!("its reply is larger than {} MiB", MAX_REPLY_BYTES >> 20)
            }
            ureq::Error::Io(error) => format!("no answer from {host}: {error}"),
            error => format!("no answer from {host}: {error}"),
        })?;
        Reply::parse(status, &bytes)
    }

    /// The agent is made anew whenever the client certificate has changed.
    fn agent(&self) -> Result<Agent, String> {
        let folder = &self.settings.cert_dir;
        let unusable = |problem: String| format!("--cert-dir {}: {problem}", folder.display());
        let identity = match ["tls.crt", "tls.key"].map(|name| fs::read(folder.join(name))) {
            [Ok(certificate), Ok(key)] => Some([certificate, key]),
            [Err(error), _] if error.kind() == io::ErrorKind::NotFound => None,
            [Err(error), _] => return Err(unusable(format!("tls.crt: {error}"))),
            [_, Err(error)] => return Err(unusable(format!("tls.key: {error}"))),
        };
        let mut current = self.agent.lock();
        if let Some((_, agent)) = current.as_ref().filter(|(known, _)| *known == identity) {
            return Ok(agent.clone());
        }
        let crypto = tls13_only();
        let certificate = identity
            .as_ref()
            .map(|[chain, key]| client_cert(chain, key, &crypto));
        let tls = TlsConfig::builder()
            .root_certs(self.roots.clone())
            .client_cert(certificate.transpose().map_err(unusable)?)
            .unversioned_rustls_crypto_provider(Arc::new(crypto));
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(self.timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .build()
            .new_agent();
        *current = Some((identity, agent.clone()));
        Ok(agent)
    }
}

/// rustls offers only the versions that it has a cipher suite for.
fn tls13_only() -> CryptoProvider {
    #[allow(deprecated, reason = "ring is the one provider that we link")]
    let mut crypto = rustls::crypto::ring::default_provider();
    crypto.cipher_suites.retain(|suite| suite.tls13().is_some());
    crypto
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| "it holds no certificate in PEM".to_owned())
}

fn for_ureq(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    let convert = |der: &CertificateDer| Certificate::from_der(der).to_owned();
    certificates.iter().map(convert).collect()
}

fn roots(bundle: &str) -> Result<RootCerts, String> {
    if bundle.is_empty() {
        return Err("required".to_owned());
    }
    let pem = BASE64_STANDARD.decode(bundle.replace(['\r', '\n'], ""));
    let certificates = certificates(&pem.map_err(|_| "it is not base64")?)?;
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (0, _) => Err("none of its certificates can be read".to_owned()),
        _ => Ok(RootCerts::new_with_certs(&for_ureq(&certificates))),
    }
}

/// The pair is checked first, as ureq panics on one that does not fit.
fn client_cert(chain: &[u8], key: &[u8], crypto: &CryptoProvider) -> Result<ClientCert, String> {
    let chain = certificates(chain).map_err(|problem| format!("tls.crt: {problem}"))?;
    let der = PrivateKeyDer::from_pem_slice(key);
    let (Ok(der), Ok(key)) = (der, PrivateKey::from_pem(key)) else {
        return Err("tls.key: it holds no private key in PEM".to_owned());
    };
    CertifiedKey::from_der(chain.clone(), der, crypto)
        .map_err(|error| format!("tls.crt and tls.key cannot be used together: {error}"))?;
    Ok(ClientCert::new_with_certs(&for_ureq(&chain), key))
}
