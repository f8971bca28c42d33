//! Kubernetes clients, and their errors in words.

use std::{env, path::Path, time::Duration};

use anyhow::{Context as _, anyhow};
use http::{HeaderValue, Request, header::USER_AGENT};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, retry::RetryPolicy},
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use prometheus::IntCounterVec;
use tower::{buffer::BufferLayer, layer::layer_fn, retry::RetryLayer};

use crate::fence::{Fence, Fenced};

/// A client for a one-shot command. It finds the cluster as [`client_config`] does, and is not fenced.
pub async fn client(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    build(client_config(kubeconfig).await?, None, Fence::open(), None)
}

/// Finds the cluster in `kubeconfig`, else `$KUBECONFIG`, else the pod's ServiceAccount, else
/// `~/.kube/config`. A source that is there but broken is an error: the next might be another cluster.
pub async fn client_config(kubeconfig: Option<&Path>) -> anyhow::Result<Config> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let (source, read) = match kubeconfig {
        Some(path) => (
            format!("the kubeconfig {}", path.display()),
            Kubeconfig::read_from(path),
        ),
        None if is_set("KUBECONFIG") => (
            "the kubeconfig in $KUBECONFIG".to_owned(),
            Kubeconfig::read(),
        ),
        None if is_set("KUBERNETES_SERVICE_HOST") => {
            return Config::incluster()
                .map_err(|error| anyhow!("cannot use the pod's ServiceAccount: {error}"));
        }
        None => (
            "~/.kube/config (name another with --kubeconfig)".to_owned(),
            Kubeconfig::read(),
        ),
    };
    let config =
        async { Config::from_custom_kubeconfig(read?, &KubeConfigOptions::default()).await };
    config.await.map_err(|error| match error {
        // The parser's own message quotes the file, credentials included.
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => anyhow!("cannot use {source}: it is malformed at line {}", at.line()),
            None => anyhow!("cannot use {source}: it is malformed"),
        },
        error => anyhow!("cannot use {source}: {error}"),
    })
}

pub(crate) fn build(
    mut config: Config,
    program: Option<&str>,
    fence: Fence,
    requests: Option<IntCounterVec>,
) -> anyhow::Result<Client> {
    install_crypto();
    if let Some(program) = program {
        let agent = format!("{program}/{}", env!("CARGO_PKG_VERSION"));
        config
            .headers
            .push((USER_AGENT, HeaderValue::try_from(agent)?));
    }
    let host = config
        .cluster_url
        .authority()
        .map_or("", |authority| authority.as_str());
    let host = host.rsplit('@').next().unwrap_or(host).to_owned();
    // kube's own retries would run below the fence, and can hold one call for minutes.
    config.default_retry = false;
    let retries = RetryPolicy::new(Duration::from_millis(50), Duration::from_secs(1), 5, true)?;
    Ok(ClientBuilder::try_from(config)
        .map_err(|error| anyhow!(describe(&error)))
        .with_context(|| format!("cannot make a client for {host}"))?
        .with_layer(&layer_fn(|inner| Fenced {
            inner,
            fence: fence.clone(),
            requests: requests.clone(),
            host: host.as_str().into(),
        }))
        // The retry layer needs a service that it can clone.
        .with_layer(&BufferLayer::<Request<Body>>::new(1024))
        .with_layer(&RetryLayer::new(retries))
        .build())
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange; it is the one provider that we link"
)]
fn install_crypto() {
    let mut provider = rustls::crypto::ring::default_provider();
    // Each watch has a connection of its own, and a handshake on P-384 costs both ends far more.
    (provider.kx_groups).sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    // This fails only if a provider is installed already.
    let _ = provider.install_default();
}

/// One line for a log or an Event: the server's own message, or the cause of a failed connection.
/// It never quotes the body of a reply.
pub fn describe(error: &kube::Error) -> String {
    match error {
        // With this reason kube has put the raw body into the message, and a gateway may echo headers there.
        kube::Error::Api(status)
            if status.message.is_empty() || status.reason == "Failed to parse error data" =>
        {
            format!("HTTP status {}", status.code)
        }
        kube::Error::Api(status) => status.message.trim_end().to_owned(),
        kube::Error::SerdeError(error) => {
            format!(
                "unexpected JSON at line {}, column {}",
                error.line(),
                error.column()
            )
        }
        kube::Error::Service(error) => chain(error.as_ref()),
        error => chain(error),
    }
}

/// Joins an error with its sources, leaving out those that it has already quoted.
pub(crate) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    };

    use http_body_util::Full;
    use hyper_util::rt::TokioIo;

    use super::*;

    #[tokio::test]
    async fn a_broken_kubeconfig_is_named_but_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "kind: Config\nusers: [{name: a, user: hunter2}]\n").unwrap();
        let message = format!("{:#}", client_config(Some(file.path())).await.unwrap_err());
        assert_eq!(
            message,
            format!(
                "cannot use the kubeconfig {}: it is malformed at line 2",
                file.path().display()
            )
        );
    }

    #[tokio::test]
    async fn a_reply_that_is_no_status_is_not_quoted() {
        let gateway = tower::service_fn(async |_| {
            http::Response::builder()
                .status(502)
                .body(Body::from(b"Bearer hunter2".to_vec()))
        });
        let error = Client::new(gateway, "")
            .request_text(Request::get("/").body(vec![]).unwrap())
            .await
            .unwrap_err();
        assert_eq!(describe(&error), "HTTP status 502");
    }

    #[tokio::test]
    async fn a_retry_is_fenced_too() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::new(
            format!("http://{}", listener.local_addr().unwrap())
                .parse()
                .unwrap(),
        );
        let (fence, received) = (Fence::open(), Arc::new(AtomicUsize::new(0)));
        let client = build(config, None, fence.clone(), None).unwrap();
        let count = received.clone();
        // Always busy, and leadership ends during the second attempt.
        let busy = hyper::service::service_fn(move |_| {
            if count.fetch_add(1, SeqCst) == 1 {
                fence.close();
            }
            std::future::ready(
                http::Response::builder()
                    .status(429)
                    .body(Full::<bytes::Bytes>::default()),
            )
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), busy.clone()),
                );
            }
        });
        let error = client
            .request_text(Request::post("/").body(vec![]).unwrap())
            .await
            .unwrap_err();
        assert_eq!(
            describe(&error),
            "this replica is not the leader, so it may not write"
        );
        assert_eq!(received.load(SeqCst), 2);
    }
}
