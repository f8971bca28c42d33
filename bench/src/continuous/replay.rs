//! A server on loopback that makes a real API server's cluster look many times as large.
//!
//! It passes every request on. In lists and watches of the model's kinds, it sends each of the
//! model's objects once for every copy.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use testbed::Scratch;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, JoinSet};

use super::copies::{CopiedList, Stencil, is_copied};
use crate::audit::requests::parameter;

/// The model's resources, and the addresses that the API server makes for its Services.
const COPIED: [&str; 11] = [
    "configmaps",
    "deployments",
    "horizontalpodautoscalers",
    "ingresses",
    "ipaddresses",
    "namespaces",
    "poddisruptionbudgets",
    "pods",
    "replicasets",
    "secrets",
    "services",
];

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub struct Replay {
    /// The same identity, through this server.
    pub kubeconfig: PathBuf,
    server: JoinHandle<()>,
    _folder: Scratch,
}

impl Replay {
    pub async fn start(kubeconfig: &Path, copies: usize) -> Result<Self> {
        let options = KubeConfigOptions::default();
        let mut config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &options)
                .await?;
        // The client's own credentials pass through; the server adds none.
        (
            config.auth_info.token,
            config.proxy_url,
            config.default_retry,
        ) = (None, None, false);
        let server = Server {
            upstream: config.try_into()?,
            copies,
            lists: Mutex::default(),
        };

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let mut replayed: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
        replayed["clusters"][0]["cluster"] =
            json!({"server": format!("http://{}", listener.local_addr()?)});
        let folder = Scratch::new()?;
        Ok(Self {
            kubeconfig: folder.write("kubeconfig", replayed.to_string())?,
            server: tokio::spawn(Arc::new(server).serve(listener)),
            _folder: folder,
        })
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

struct Server {
    upstream: kube::Client,
    copies: usize,
    /// Every list that was begun. A page token is an index in this, and one in that list.
    lists: Mutex<Vec<Arc<CopiedList>>>,
}

impl Server {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        // Dropping the set aborts the connections.
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            let server = self.clone();
            connections.spawn(async move {
                stream.set_nodelay(true)?;
                let service = hyper::service::service_fn(|request| server.answer(request));
                let builder = hyper::server::conn::http1::Builder::new();
                anyhow::Ok(
                    builder
                        .serve_connection(TokioIo::new(stream), service)
                        .await?,
                )
            });
        }
    }

    /// An error closes the connection.
    async fn answer(&self, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let body = Body::from(body.collect().await?.to_bytes());
        for name in [
            header::HOST,
            header::TRANSFER_ENCODING,
            header::ACCEPT_ENCODING,
        ] {
            head.headers.remove(name);
        }
        let uri = head.uri.clone();
        let query = uri.query().unwrap_or_default();
        let resource = uri.path().rsplit('/').next().unwrap_or_default();
        let copies_it = head.method == Method::GET && COPIED.contains(&resource);
        let is_watch = matches!(parameter(query, "watch"), Some("true" | "1"));
        let limit = parameter(query, "limit").and_then(|limit| limit.parse().ok());
        let limit = limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);

        if copies_it && !is_watch {
            if let Some((list, start)) =
                parameter(query, "continue").and_then(|token| token.split_once('-'))
            {
                return self.page(list.parse()?, start.parse()?, limit).await;
            }
            let unpaged: Vec<_> = query
                .split('&')
                .filter(|pair| !pair.starts_with("limit="))
                .collect();
            head.uri = format!("{}?{}", uri.path(), unpaged.join("&")).parse()?;
        }
        let response = self.upstream.send(Request::from_parts(head, body)).await?;
        if !copies_it || !response.status().is_success() {
            return Ok(response.map(BodyExt::boxed_unsync));
        }
        if is_watch {
            return json_reply(copy_events(response.into_body(), self.copies));
        }
        let (whole, copies) = (response.into_body().collect_bytes().await?, self.copies);
        let list = tokio::task::spawn_blocking(move || CopiedList::new(&whole, copies)).await??;
        let number = {
            let mut lists = self.lists.lock().await;
            lists.push(Arc::new(list));
            lists.len() - 1
        };
        self.page(number, 0, limit).await
    }

    async fn page(&self, number: usize, start: usize, limit: usize) -> Result<Reply> {
        let list = self
            .lists
            .lock()
            .await
            .get(number)
            .cloned()
            .context("no such list")?;
        let page = list.page(start, limit, |next| format!("{number}-{next}"));
        json_reply(Body::from(page.into_bytes()).boxed_unsync())
    }
}

fn json_reply(body: UnsyncBoxBody<Bytes, kube::Error>) -> Result<Reply> {
    Ok(Response::builder()
        .header(header::CONTENT_TYPE, "application/json")
        .body(body)?)
}

/// A watch has one event a line.
fn copy_events(watch: Body, copies: usize) -> UnsyncBoxBody<Bytes, kube::Error> {
    let mut pending = Vec::new();
    let copy_whole_lines = move |chunk: Bytes| {
        pending.extend_from_slice(&chunk);
        let end = pending
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |at| at + 1);
        let mut events = String::new();
        for event in String::from_utf8_lossy(&pending[..end]).split_inclusive('\n') {
            if is_copied(event) {
                let stencil = Stencil::new(event);
                events.extend((0..copies).map(|number| stencil.copy(number)));
            } else {
                events += event;
            }
        }
        pending.drain(..end);
        Bytes::from(events)
    };
    let chunks = watch.into_data_stream().map_ok(copy_whole_lines);
    StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
}
