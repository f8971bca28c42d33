//! Stops a replica's writes at the moment that its claim to the Lease runs out.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::time::Instant;
use tower::{BoxError, Service};

/// A POST that changes nothing, and that a standby may need.
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// Whether writes are allowed. It reads the clock, so it closes even if no task runs to close it.
#[derive(Clone, Debug)]
pub(crate) struct Fence(Arc<Mutex<State>>);

#[derive(Clone, Copy, Debug)]
enum State {
    Open,
    OpenUntil(Instant),
    Closed,
}

impl Fence {
    pub(crate) fn open() -> Self {
        Self(Arc::new(Mutex::new(State::Open)))
    }

    pub(crate) fn closed() -> Self {
        Self(Arc::new(Mutex::new(State::Closed)))
    }

    pub(crate) fn open_until(&self, deadline: Instant) {
        *self.0.lock() = State::OpenUntil(deadline);
    }

    pub(crate) fn close(&self) {
        *self.0.lock() = State::Closed;
    }

    pub(crate) fn is_open(&self) -> bool {
        match *self.0.lock() {
            State::Open => true,
            State::OpenUntil(deadline) => Instant::now() < deadline,
            State::Closed => false,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this replica is not the leader, so it may not write")]
struct NotLeader;

/// The lowest layer that we add to a client: it refuses fenced writes, and counts what is sent.
pub(crate) struct Fenced<S> {
    pub inner: S,
    pub fence: Fence,
    pub requests: Option<IntCounterVec>,
    pub host: Arc<str>,
}

impl<S, In, Out> Service<Request<In>> for Fenced<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError>,
    S::Future: Send + 'static,
    Out: Send + 'static,
{
    type Response = Response<Out>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Out>, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let method = request.method().clone();
        let is_read = method.is_safe() || request.uri().path() == ACCESS_REVIEWS;
        let fence = (!is_read).then(|| self.fence.clone());
        let refused = move || fence.as_ref().is_some_and(|fence| !fence.is_open());
        if refused() {
            return std::future::ready(Err(NotLeader.into())).boxed();
        }
        let (response, requests, host) = (
            self.inner.call(request),
            self.requests.clone(),
            self.host.clone(),
        );
        async move {
            let mut response = pin!(response);
            // Checked at every poll: the deadline may pass while the request waits for a connection.
            let result = std::future::poll_fn(|context| {
                if refused() {
                    Poll::Ready(Err(NotLeader.into()))
                } else {
                    response.as_mut().poll(context)
                }
            })
            .await;
            if let Some(requests) = requests {
                let status = result.as_ref().ok().map(Response::status);
                let code = status.as_ref().map_or("<error>", |status| status.as_str());
                requests
                    .with_label_values(&[code, method.as_str(), &host])
                    .inc();
            }
            result
        }
        .boxed()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tower::ServiceExt;

    use super::*;

    /// Whether a request that takes `connecting` seconds to get its connection is sent.
    async fn is_sent(fence: &Fence, method: &str, connecting: u64) -> bool {
        let inner = tower::service_fn(move |_: Request<()>| async move {
            tokio::time::sleep(Duration::from_secs(connecting)).await;
            Ok(Response::new(()))
        });
        let service = Fenced {
            inner,
            fence: fence.clone(),
            requests: None,
            host: "".into(),
        };
        service
            .oneshot(Request::builder().method(method).body(()).unwrap())
            .await
            .is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn the_clock_alone_stops_writes_and_no_reads() {
        let fence = Fence::closed();
        assert!(!is_sent(&fence, "POST", 0).await);
        fence.open_until(Instant::now() + Duration::from_secs(10));
        assert!(is_sent(&fence, "POST", 9).await);
        assert!(
            !is_sent(&fence, "POST", 1).await,
            "the deadline passed while it connected"
        );
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            assert!(!is_sent(&fence, method, 0).await, "{method}");
        }
        assert!(is_sent(&fence, "GET", 0).await);
    }
}
