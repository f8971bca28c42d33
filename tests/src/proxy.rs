//! A proxy before the API server that records requests and injects faults.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Method, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::Scratch;
use crate::kubeconfig::{Access, loopback_certificate};

/// A request that reached a [`Proxy`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// When it arrived.
    pub time: Instant,
    /// Its method. It compares with a string: `request.method == "PUT"`.
    pub method: Method,
    /// Its path and query, as sent.
    pub uri: String,
    /// Its body.
    pub body: Bytes,
}

impl Request {
    /// The path, without the query.
    pub fn path(&self) -> &str {
        self.uri.split_once('?').map_or(&self.uri, |(path, _)| path)
    }

    /// The value of a query parameter, still percent-encoded.
    pub fn query(&self, name: &str) -> Option<&str> {
        let (_, query) = self.uri.split_once('?')?;
        query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        matches!(self.query("watch"), Some("true" | "1"))
    }

    /// Whether its method is one that changes things.
    pub fn is_write(&self) -> bool {
        !self.method.is_safe()
    }
}

/// What a [`Proxy`] does with a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Passes it on, and streams the answer back.
    Forward,
    /// Answers with this code and the `Status` object that the API server would send with it.
    Status(u16),
    /// Answers with 200 and this body.
    Json(serde_json::Value),
    /// Answers with 200 and this text, as for a container's log.
    Text(String),
    /// Closes the connection without passing it on.
    Cut,
    /// Passes it on, then closes the connection: the write happens, and the client cannot know.
    LoseAnswer,
    /// Passes it on after a pause.
    Delay(Duration),
    /// Neither passes it on nor answers.
    Hang,
}

type Rule = Box<dyn FnMut(&Request) -> Verdict + Send>;

struct Shared {
    upstream: kube::Client,
    requests: Mutex<Vec<Request>>,
    rule: Mutex<Rule>,
    cut: Notify,
}

/// Stands between one client and the API server, until it is dropped.
///
/// It runs on the current tokio runtime, so it stalls while a single-threaded test blocks.
pub struct Proxy {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
    kubeconfig: PathBuf,
    _folder: Scratch,
}

impl Proxy {
    /// Starts one for a kubeconfig from a [`ControlPlane`](crate::ControlPlane). It forwards
    /// everything until it gets a [rule](Self::set_rule).
    pub async fn start(kubeconfig: impl AsRef<Path>) -> Result<Self> {
        let access = Access::read(kubeconfig.as_ref())?;
        let mut upstream = access.client_config()?;
        // The client's own credentials pass through; the proxy adds none.
        upstream.auth_info.token = None;
        let shared = Arc::new(Shared {
            upstream: upstream.try_into()?,
            requests: Mutex::default(),
            rule: Mutex::new(Box::new(|_| Verdict::Forward)),
            cut: Notify::new(),
        });

        let serving = loopback_certificate()?;
        let key = PrivatePkcs8KeyDer::from(serving.signing_key.serialize_der());
        let tls = rustls::ServerConfig::builder_with_provider(crate::net::crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![serving.cert.der().clone()], key.into())?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;

        let server = format!("https://{}", listener.local_addr()?);
        let proxied = Access {
            server,
            certificate_pem: serving.cert.pem(),
            ..access
        };
        let folder = Scratch::new()?;
        Ok(Self {
            kubeconfig: folder.write("kubeconfig", proxied.to_kubeconfig())?,
            server: tokio::spawn(serve(listener, Arc::new(tls).into(), shared.clone())),
            shared,
            _folder: folder,
        })
    }

    /// The path of a kubeconfig with the same identity that leads through this proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Lets `rule` decide on every request from now on, in place of the previous rule.
    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Verdict + Send + 'static) {
        *lock(&self.shared.rule) = Box::new(rule);
    }

    /// Forwards every request from now on.
    pub fn clear_rule(&self) {
        self.set_rule(|_| Verdict::Forward);
    }

    /// Closes the open connections, and with them every watch.
    pub fn cut_connections(&self) {
        self.shared.cut.notify_waiters();
    }

    /// Every request so far, in the order of arrival, whatever became of it.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.shared.requests).clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    // Dropping the set aborts the connections.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let (tls, shared) = (tls.clone(), shared.clone());
        connections.spawn(async move {
            let exchange = async {
                stream.set_nodelay(true)?;
                let stream = TokioIo::new(tls.accept(stream).await?);
                let service = hyper::service::service_fn(|request| answer(request, &shared));
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, service)
                    .await?;
                anyhow::Ok(())
            };
            tokio::select! {
                _ = exchange => {}
                () = shared.cut.notified() => {}
            }
        });
    }
}

/// An error closes the connection.
async fn answer(request: http::Request<Incoming>, shared: &Shared) -> Result<Response<Body>> {
    let time = Instant::now();
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let seen = Request {
        time,
        method: head.method.clone(),
        uri: head.uri.to_string(),
        body: body.clone(),
    };
    lock(&shared.requests).push(seen.clone());
    let verdict = lock(&shared.rule)(&seen);

    match verdict {
        Verdict::Forward | Verdict::LoseAnswer => {}
        Verdict::Delay(pause) => tokio::time::sleep(pause).await,
        Verdict::Status(code) => return reply(code, &status_object(code)?),
        Verdict::Json(body) => return reply(200, &body),
        Verdict::Text(body) => return Ok(Response::new(body.into_bytes().into())),
        Verdict::Cut => bail!("cut by the rule"),
        Verdict::Hang => std::future::pending().await,
    }
    head.headers.remove(header::HOST);
    head.headers.remove(header::TRANSFER_ENCODING);
    let response = shared
        .upstream
        .send(http::Request::from_parts(head, body.into()))
        .await?;
    if verdict == Verdict::LoseAnswer {
        bail!("lost by the rule");
    }
    Ok(response)
}

fn reply(code: u16, body: &serde_json::Value) -> Result<Response<Body>> {
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(serde_json::to_vec(body)?.into())?)
}

/// What the API server would send with this code.
pub(crate) fn status_object(code: u16) -> Result<serde_json::Value> {
    let status = StatusCode::from_u16(code)?;
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        504 => "Timeout".to_owned(),
        _ => status
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    Ok(json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("{status} from the test proxy"),
    }))
}
