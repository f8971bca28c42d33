//! A small HTTP server on loopback, which plays a provider or a Dapr sidecar.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{CertifiedKey, KeyPair};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion, server::WebPkiClientVerifier};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

pub type Identity = CertifiedKey<KeyPair>;

pub fn identity() -> Result<Identity> {
    Ok(rcgen::generate_simple_self_signed(
        ["127.0.0.1".to_owned()],
    )?)
}

/// It takes only clients that show the certificate of `client`.
pub fn tls(
    server: &Identity,
    client: &Identity,
    version: &'static SupportedProtocolVersion,
) -> Result<TlsAcceptor> {
    #[allow(deprecated, reason = "ring is the one provider that we link")]
    let (crypto, mut roots) = (
        Arc::new(rustls::crypto::ring::default_provider()),
        RootCertStore::empty(),
    );
    roots.add(client.cert.der().clone())?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), crypto.clone()).build()?;
    let key = server
        .signing_key
        .serialize_der()
        .try_into()
        .map_err(anyhow::Error::msg)?;
    let config = ServerConfig::builder_with_provider(crypto)
        .with_protocol_versions(&[version])?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![server.cert.der().clone()], key)?;
    Ok(Arc::new(config).into())
}

pub fn provider(name: &str, port: u16, trusted: &Identity, timeout: u32) -> Value {
    json!({"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "Provider", "metadata": {"name": name}, "spec": {
        "url": format!("https://127.0.0.1:{port}/ask"),
        "timeout": timeout,
        "caBundle": BASE64_STANDARD.encode(trusted.cert.pem()),
    }})
}

pub type Request = http::Request<Value>;
/// `None` never answers.
pub type Handler = fn(&Value) -> Option<(u16, String)>;

struct State {
    handler: Handler,
    requests: Vec<Request>,
}

/// It lasts as long as the test's runtime.
pub struct Server {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub async fn start(tls: Option<TlsAcceptor>, handler: Handler) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = Self {
            port: listener.local_addr()?.port(),
            state: Arc::new(Mutex::new(State {
                handler,
                requests: Vec::new(),
            })),
        };
        let state = server.state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), state.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await?, state).await,
                        None => serve(stream, state).await,
                    }
                });
            }
        });
        Ok(server)
    }

    pub fn set(&self, handler: Handler) {
        self.state.lock().unwrap().handler = handler;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    state: Arc<Mutex<State>>,
) -> Result<()> {
    let answer = |request: http::Request<Incoming>| {
        let state = state.clone();
        async move {
            let (head, body) = request.into_parts();
            let bytes = body
                .collect()
                .await
                .map(|body| body.to_bytes())
                .unwrap_or_default();
            let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let reply = {
                let mut state = state.lock().unwrap();
                state.requests.push(Request::from_parts(head, body.clone()));
                (state.handler)(&body)
            };
            let Some((status, body)) = reply else {
                return std::future::pending().await;
            };
            let response = http::Response::builder().status(status);
            Ok::<_, Infallible>(response.body(Full::new(Bytes::from(body))).unwrap())
        }
    };
    Ok(http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service_fn(answer))
        .await?)
}
