//! Stands before the store and answers some requests itself, to play a store that differs from it.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client, server};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use testbed::S3Key;
use tokio::net::{TcpListener, TcpStream};

pub enum Answer {
    Forward,
    Never,
    /// The bucket is in this other region.
    Moved(&'static str),
    Reply(u16, String),
}

impl Answer {
    pub fn s3_error(status: u16, code: &str) -> Self {
        Self::Reply(status, format!("<Error><Code>{code}</Code></Error>"))
    }

    pub fn iam_error(status: u16, code: &str) -> Self {
        let error = format!("<Error><Code>{code}</Code></Error>");
        Self::Reply(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
    }

    pub fn iam(action: &str, result: &str) -> Self {
        let result = format!("<{action}Result>{result}</{action}Result>");
        Self::Reply(
            200,
            format!("<{action}Response>{result}</{action}Response>"),
        )
    }
}

pub struct Call {
    pub request: Request<Bytes>,
    form: BTreeMap<String, String>,
}

impl Call {
    /// A field of an IAM request, or nothing.
    pub fn field(&self, name: &str) -> &str {
        self.form.get(name).map_or("", String::as_str)
    }

    /// Whether its path or the source of its copy has `..` in it.
    pub fn goes_through_parent(&self) -> bool {
        let source = self.request.headers().get("x-amz-copy-source");
        let source = source.and_then(|source| source.to_str().ok());
        let paths = [self.request.uri().path(), source.unwrap_or_default()];
        paths.iter().any(|path| path.contains("/../"))
    }

    /// For a copy, whether it goes from one bucket to another.
    pub fn crosses_buckets(&self) -> Option<bool> {
        let source = self.request.headers().get("x-amz-copy-source")?;
        let bucket = |path: &str| path.split('/').find(|it| !it.is_empty()).map(str::to_owned);
        Some(bucket(source.to_str().ok()?) != bucket(self.request.uri().path()))
    }
}

/// Returns `key` for a proxy that follows `rule` until the test ends.
pub async fn before(
    key: &S3Key,
    rule: impl FnMut(&Call) -> Answer + Send + 'static,
) -> Result<S3Key> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (proxied, port) = (key.via(listener.local_addr()?.port()), key.port());
    let rule = Arc::new(Mutex::new(rule));
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let rule = rule.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            let form = form_urlencoded::parse(&body).into_owned().collect();
            let request = Request::from_parts(head, body);
            let call = Call { request, form };
            let answer = (rule.lock())(&call);
            match answer {
                Answer::Forward => forward(port, call.request).await,
                Answer::Never => std::future::pending().await,
                Answer::Moved(region) => {
                    let reply = Response::builder().header("x-amz-bucket-region", region);
                    Ok(reply.status(301).body(Full::default())?)
                }
                Answer::Reply(code, body) => {
                    Ok(Response::builder().status(code).body(body.into())?)
                }
            }
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let http = server::conn::http1::Builder::new();
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    Ok(proxied)
}

/// The Host header stays, since it is signed. The Server header goes, as with many a proxy.
async fn forward(port: u16, request: Request<Bytes>) -> Result<Response<Full<Bytes>>> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let reply = sender.send_request(request.map(Full::new)).await?;
    let (mut head, body) = reply.into_parts();
    head.headers.remove("server");
    let body = body.collect().await?.to_bytes();
    Ok(Response::from_parts(head, body.into()))
}
