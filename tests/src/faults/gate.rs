//! The proxies between a program and the API server, the driver and the store.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::JoinSet;

use super::Program;
use super::call::{Call, Server};
use super::tap::Tap;

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// What is behind a gate.
#[derive(Clone)]
pub(super) enum Upstream {
    Api(kube::Client),
    Driver(PathBuf),
    Store(u16),
}

impl Upstream {
    fn server(&self) -> Server {
        match self {
            Self::Api(_) => Server::Api,
            Self::Driver(_) => Server::Driver,
            Self::Store(_) => Server::Store,
        }
    }

    pub async fn send(&self, call: &Call) -> Result<Reply> {
        Ok(match self {
            Self::Api(client) => {
                let mut request = call.request();
                for name in [header::HOST, header::ACCEPT_ENCODING] {
                    request.headers_mut().remove(name);
                }
                client.send(request).await?.map(boxed)
            }
            Self::Driver(socket) => {
                let stream = TokioIo::new(UnixStream::connect(socket).await?);
                let (mut sender, connection) =
                    client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
                tokio::spawn(connection);
                let reply = sender.send_request(call.request::<Full<Bytes>>());
                reply.await?.map(boxed)
            }
            // The Host header stays, since it is signed.
            Self::Store(port) => {
                let stream = TokioIo::new(TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).await?);
                let (mut sender, connection) = client::conn::http1::handshake(stream).await?;
                tokio::spawn(connection);
                let reply = sender.send_request(call.request::<Full<Bytes>>());
                reply.await?.map(boxed)
            }
        })
    }
}

pub(super) fn boxed<B>(body: B) -> UnsyncBoxBody<Bytes, anyhow::Error>
where
    B: hyper::body::Body<Data = Bytes, Error: Into<anyhow::Error>> + Send + 'static,
{
    body.map_err(Into::into).boxed_unsync()
}

/// How `server` would refuse a call with 403, 409, 429 or 500.
pub(super) fn refusal(server: Server, code: u16) -> Result<Reply> {
    let (grpc, aws) = match code {
        403 => (7, "AccessDenied"),
        409 => (10, "OperationAborted"),
        429 => (8, "SlowDown"),
        _ => (13, "InternalError"),
    };
    let reply = Response::builder().status(code);
    let (reply, content_type, body) = match server {
        Server::Api => {
            let status = crate::proxy::status_object(code)?;
            (reply, "application/json", status.to_string())
        }
        Server::Driver => {
            let reply = reply.status(200).header("grpc-status", grpc);
            (reply, "application/grpc", String::new())
        }
        Server::Store => {
            let error = format!("<Error><Code>{aws}</Code></Error>");
            (reply, "application/xml", error)
        }
    };
    let reply = reply.header(header::CONTENT_TYPE, content_type);
    Ok(reply.body(boxed(Full::new(Bytes::from(body))))?)
}

/// The gates of one run, which close when this is dropped. They speak no TLS, which would cost
/// more than the rest of a run.
#[derive(Default)]
pub(super) struct Gates(JoinSet<()>);

impl Gates {
    /// Opens one that hands each of `program`'s calls to `tap`.
    pub async fn open(
        &mut self,
        tap: &Arc<Tap>,
        program: Program,
        upstream: Upstream,
    ) -> Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, tap) = (listener.local_addr()?, tap.clone());
        self.0.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(serve(stream, tap.clone(), program, upstream.clone()));
            }
        });
        Ok(address)
    }
}

/// An error of the tap's closes the connection, or resets the gRPC stream.
async fn serve(stream: TcpStream, tap: Arc<Tap>, from: Program, upstream: Upstream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (stream, server) = (TokioIo::new(stream), upstream.server());
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let (tap, upstream) = (tap.clone(), upstream.clone());
        async move {
            let (head, body) = request.into_parts();
            let call = Call {
                from: Some(from),
                server,
                method: head.method,
                uri: head.uri,
                headers: head.headers,
                body: body.collect().await?.to_bytes(),
            };
            tap.pass(from, call, upstream).await
        }
    });
    if server == Server::Driver {
        let http2 = server::conn::http2::Builder::new(TokioExecutor::new());
        Ok(http2.serve_connection(stream, service).await?)
    } else {
        let http1 = server::conn::http1::Builder::new();
        Ok(http1.serve_connection(stream, service).await?)
    }
}
