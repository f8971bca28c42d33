//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use prometheus::{Registry, TextEncoder};
use tokio::{net::TcpListener, task::JoinHandle};

/// For each listener. More would take the file descriptors that the work needs.
const MAX_CONNECTIONS: usize = 64;
/// The most that one connection buffers of a request.
const MAX_REQUEST_BYTES: usize = 32 << 10;

/// What `/readyz` answers: ready, unless something holds it back.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<Mutex<BTreeMap<u64, String>>>);

/// Keeps `/readyz` failing until it is dropped.
#[derive(Debug)]
#[must_use = "the controller is ready again once this is dropped"]
pub struct NotReady {
    readiness: Readiness,
    id: u64,
}

impl Readiness {
    /// Fails `/readyz` with `reason` for as long as the returned value lives.
    pub fn hold(&self, reason: impl Into<String>) -> NotReady {
        let mut reasons = self.0.lock();
        let id = reasons.last_key_value().map_or(0, |(id, _)| id + 1);
        reasons.insert(id, reason.into());
        NotReady {
            readiness: self.clone(),
            id,
        }
    }
}

impl Drop for NotReady {
    fn drop(&mut self) {
        self.readiness.0.lock().remove(&self.id);
    }
}

/// Where to listen, in Go's notation.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Address {
    Off,
    AnyHost(u16),
    Host(String, u16),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "0" || text.is_empty() {
            return Ok(Self::Off);
        }
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let port = port
            .parse()
            .map_err(|_| "expected HOST:PORT, :PORT, PORT or 0")?;
        Ok(match host.trim_matches(['[', ']']) {
            "" => Self::AnyHost(port),
            host => Self::Host(host.to_owned(), port),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => write!(f, "0"),
            Self::AnyHost(port) => write!(f, ":{port}"),
            Self::Host(host, port) => write!(f, "{host}:{port}"),
        }
    }
}

impl Address {
    pub(crate) async fn bind(&self) -> io::Result<Option<TcpListener>> {
        let listener = match self {
            Self::Off => return Ok(None),
            Self::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await,
            // The IPv6 wildcard takes both families, where the host has IPv6 at all.
            Self::AnyHost(port) => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, *port)).await {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, *port)).await
                }
                bound => bound,
            },
        };
        listener.map(Some)
    }
}

/// What one listener serves.
#[derive(Clone)]
pub(crate) struct Pages {
    pub probes: Option<Readiness>,
    pub metrics: Option<Registry>,
}

impl Pages {
    fn get(&self, path: &str) -> (StatusCode, String) {
        match (path.trim_end_matches('/'), &self.probes, &self.metrics) {
            ("/healthz", Some(_), _) => (StatusCode::OK, "ok".to_owned()),
            ("/readyz", Some(readiness), _) => {
                let reasons: String = readiness
                    .0
                    .lock()
                    .values()
                    .chain(&crate::log::trouble())
                    .map(|reason| format!("{reason}\n"))
                    .collect();
                if reasons.is_empty() {
                    (StatusCode::OK, "ok".to_owned())
                } else {
                    (StatusCode::SERVICE_UNAVAILABLE, reasons)
                }
            }
            ("/metrics", _, Some(registry)) => {
                match TextEncoder::new().encode_to_string(&registry.gather()) {
                    Ok(text) => (StatusCode::OK, text),
                    Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
                }
            }
            _ => (StatusCode::NOT_FOUND, "not found\n".to_owned()),
        }
    }

    pub(crate) async fn serve(self, listener: TcpListener) {
        let mut connections = VecDeque::<JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely: do not spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            // The oldest makes room: refusing the newest would let idle connections lock probes out.
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MAX_CONNECTIONS
                && let Some(oldest) = connections.pop_front()
            {
                oldest.abort();
                let _ = oldest.await;
            }
            let pages = self.clone();
            let service = service_fn(move |request: http::Request<_>| {
                let (status, text) = pages.get(request.uri().path());
                let mut response = Response::new(Full::new(Bytes::from(text)));
                *response.status_mut() = status;
                let plain =
                    http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
                response.headers_mut().insert(CONTENT_TYPE, plain);
                std::future::ready(Ok::<_, Infallible>(response))
            });
            // With a timer, hyper closes a connection that sends no request for 30 seconds.
            connections.push_back(tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .max_buf_size(MAX_REQUEST_BYTES)
                    .serve_connection(TokioIo::new(stream), service),
            ));
            // A request that has arrived is answered before newer connections can displace it.
            tokio::task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_writes_them() {
        let cases = [
            ("0", Some(Address::Off)),
            (":9090", Some(Address::AnyHost(9090))),
            ("8888", Some(Address::AnyHost(8888))),
            ("localhost:0", Some(Address::Host("localhost".into(), 0))),
            ("[::1]:80", Some(Address::Host("::1".into(), 80))),
            ("localhost", None),
            (":65536", None),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse().ok(), expected, "{text}");
        }
    }

    #[test]
    fn ready_means_that_every_hold_is_gone() {
        let readiness = Readiness::default();
        let pages = Pages {
            probes: Some(readiness.clone()),
            metrics: None,
        };
        let (first, second) = (readiness.hold("first"), readiness.hold("second"));
        assert_eq!(pages.get("/healthz").0, StatusCode::OK);
        assert_eq!(pages.get("/metrics").0, StatusCode::NOT_FOUND);
        drop(first);
        assert_eq!(
            pages.get("/readyz"),
            (StatusCode::SERVICE_UNAVAILABLE, "second\n".into())
        );
        drop(second);
        assert_eq!(pages.get("/readyz").0, StatusCode::OK);
    }
}
