//! Kubernetes clients, and their errors in words.

mod crypto;
pub(crate) mod kubeconfig;
mod proxy;
mod settings;
mod token_file;

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use http::{HeaderValue, Request, header::USER_AGENT};
use kube::{
    Client, Config,
    client::{AuthError, Body, ClientBuilder, retry::RetryPolicy},
};
use prometheus::IntCounterVec;
use tower::{buffer::BufferLayer, layer::layer_fn, retry::RetryLayer, util::MapRequestLayer};

pub use self::kubeconfig::ClusterArgs;
use self::token_file::TokenFile;
use crate::fence::{Fence, Fenced};

/// The server's host and port, without a password that its URL may hold.
pub(crate) fn host_of(config: &Config) -> &str {
    let authority = config.cluster_url.authority();
    let authority = authority.map_or("", |authority| authority.as_str());
    authority.rsplit('@').next().unwrap_or(authority)
}

pub(crate) fn build(
    mut config: Config,
    program: &str,
    fence: Fence,
    requests: Option<IntCounterVec>,
) -> anyhow::Result<Client> {
    crypto::install();
    let agent = HeaderValue::try_from(format!("{program}/{}", env!("CARGO_PKG_VERSION")))?;
    config.headers.push((USER_AGENT, agent));
    let host = host_of(&config).to_owned();
    let mut token_file = TokenFile::take_from(&mut config.auth_info)?;
    let sign = move |mut request: Request<Body>| {
        if let Some(file) = &mut token_file {
            file.sign(&mut request);
        }
        request
    };
    // kube's own retries would run below the fence, and can hold one call for minutes.
    config.default_retry = false;
    let retries = RetryPolicy::new(Duration::from_millis(50), Duration::from_secs(1), 5, true)?;
    Ok(ClientBuilder::try_from(config)
        .map_err(|error| anyhow!(describe(&error)))
        .with_context(|| format!("cannot make a client for {host}"))?
        .with_layer(&MapRequestLayer::new(sign))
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
    let causes = || std::iter::successors(Some(error), |error| error.source());
    if let Some(text) = causes().find_map(plugin_failure) {
        return text;
    }
    let mut text = String::new();
    for cause in causes() {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text
}

/// kube's message about a credential plugin quotes its standard output, which may hold a token.
fn plugin_failure(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let error = match error.downcast_ref() {
        Some(kube::Error::Auth(error)) => error,
        _ => error.downcast_ref()?,
    };
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            let said = String::from_utf8_lossy(&out.stderr);
            let text = format!("the credential plugin {cmd} failed ({}) {said}", out.status);
            Some(text.trim_end().to_owned())
        }
        AuthError::AuthExecParse(_) => {
            Some("the credential plugin's output is no ExecCredential".to_owned())
        }
        _ => None,
    }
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
        let client = build(config, "test", fence.clone(), None).unwrap();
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
