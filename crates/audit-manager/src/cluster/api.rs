//! Plain requests to the API server. Objects stay bytes here; workers parse them.

use std::time::Duration;

use audit_core::{Health, Reason, Trouble};
use bytes::{Bytes, BytesMut};
use ctrl_common::Continuity;
use flotilla_policy::Reads;
use http::{
    Method, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

/// A little over the API server's own limit, so that its answer comes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// Discovery is cheap, so a group that takes this long is down, and must not hold up the others.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
const READ_RETRY_PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_millis(1500),
];
/// A body that outgrows the first size is likely a full page, and gets room for one.
const SMALL_BODY: usize = 64 << 10;
const LARGE_BODY: usize = 5 << 19;
const JSON: &str = "application/json";
pub const FIELD_MANAGER: &str = "flotilla-audit-manager";

/// A server that cannot leave out all but the metadata sends whole objects.
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA_WATCH: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// How much of its objects a list or a watch asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Whole,
    Metadata,
}

impl Form {
    /// The least that has all of `reads`.
    pub fn covering(reads: &Reads) -> Self {
        if reads.is_metadata() {
            Self::Metadata
        } else {
            Self::Whole
        }
    }

    fn get(self, path: &str, metadata: &'static str) -> http::Result<Request<Body>> {
        let accept = match self {
            Self::Metadata => metadata,
            Self::Whole => JSON,
        };
        let request = Request::get(path).header(ACCEPT, accept);
        request.body(Body::empty())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{code} {message}")]
    Refused {
        code: u16,
        message: String,
        /// With an expired page token, one that carries on from the same place in newer data.
        resume_token: Option<String>,
        /// The namespace of the object to create is deleted, or is being deleted.
        is_namespace_gone: bool,
    },
    #[error("{0}")]
    Transport(String),
    #[error("no answer from the API server in {0:?}")]
    Timeout(Duration),
    #[error("the server gives the same page token again")]
    EndlessList,
    #[error("its reply cannot be read: {0}")]
    Garbled(#[from] serde_json::Error),
}

impl ApiError {
    /// From a `Status` object, or whatever else came with the HTTP status `code`.
    pub(super) fn refusal(code: Option<StatusCode>, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
        let message = match status.message.as_str() {
            "" => code.and_then(|code| code.canonical_reason()),
            message => Some(message),
        };
        let token = status.metadata.and_then(|metadata| metadata.continue_);
        Self::Refused {
            code: code.map_or(status.code, |code| code.as_u16()),
            message: message.unwrap_or_default().to_owned(),
            resume_token: token.filter(|token| !token.is_empty()),
            is_namespace_gone: status.details.is_some_and(|details| {
                let mut reasons = details.causes.iter().map(|cause| &cause.reason);
                details.kind == "namespaces" || reasons.any(|it| it == "NamespaceTerminating")
            }),
        }
    }

    pub(super) fn transport(error: anyhow::Error) -> Self {
        let cause = error.root_cause();
        Self::Transport(format!("no answer from the API server: {cause}"))
    }

    /// The health of a kind on which `action` has failed so.
    pub(super) fn health(&self, reason: Reason, action: &str) -> Health {
        Health::Broken(Trouble {
            reason,
            message: format!("cannot {action} it: {self}"),
            is_outage: matches!(self, Self::Transport(_) | Self::Timeout(_)),
            code: self.code(),
        })
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Some API servers pass etcd's refusal on as an internal error.
    pub fn is_too_large(&self) -> bool {
        self.code() == Some(413)
            || (self.code() == Some(500) && self.to_string().contains(" large"))
    }

    /// The client has already retried 429, 503 and 504.
    pub(super) fn may_pass(&self) -> bool {
        matches!(self, Self::Transport(_)) || matches!(self.code(), Some(500 | 502))
    }
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// A connection keeps the buffer that a list has grown, so watches do not take those over.
    watches: kube::Client,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        let watches = client.clone();
        Self { client, watches }
    }

    pub fn watching_with(self, watches: kube::Client) -> Self {
        Self { watches, ..self }
    }

    /// The same server, for the lists and watches that `continuity` guards.
    pub(super) fn guarded_by(&self, continuity: &Continuity) -> Self {
        Self::new(continuity.client(&self.client)).watching_with(continuity.client(&self.watches))
    }

    /// Reads a path, and tries again briefly after a failure that may pass.
    pub async fn get_bytes(&self, path: &str, form: Form) -> Result<Bytes, ApiError> {
        let attempt = || self.exchange(form.get(path, METADATA_LIST));
        for pause in READ_RETRY_PAUSES {
            match attempt().await {
                Err(error) if error.may_pass() => tokio::time::sleep(pause).await,
                reply => return reply,
            }
        }
        attempt().await
    }

    /// Sends one request for a path, which goes on while the caller does something else.
    pub(super) fn ask(&self, path: &str, form: Form) -> Asked {
        let (client, request) = (self.client.clone(), form.get(path, METADATA_LIST));
        let opened = async move { within(REQUEST_TIMEOUT, open(&client, request)).await };
        Asked(AbortOnDropHandle::new(tokio::spawn(opened)))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        let json = self.get_bytes(path, Form::Whole).await?;
        Ok(serde_json::from_slice(&json)?)
    }

    /// The body of a watch.
    pub(super) async fn stream(&self, path: &str, form: Form) -> Result<Body, ApiError> {
        within(
            REQUEST_TIMEOUT,
            open(&self.watches, form.get(path, METADATA_WATCH)),
        )
        .await
    }

    pub async fn discover<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        within(DISCOVERY_TIMEOUT, self.get(path)).await
    }

    /// `None` if there is no such object, or no such kind.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Returns the object as it was stored.
    pub async fn create(&self, path: &str, object: &impl Serialize) -> Result<Bytes, ApiError> {
        self.send(Method::POST, path, object).await
    }

    /// Returns the object as it was stored.
    pub async fn replace(&self, path: &str, object: &impl Serialize) -> Result<Bytes, ApiError> {
        self.send(Method::PUT, path, object).await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<(), ApiError> {
        self.send(Method::PATCH, path, patch).await.map(drop)
    }

    /// Deletes the object of this UID, and tells whether it was still there.
    pub async fn delete(&self, path: &str, uid: &Value) -> Result<bool, ApiError> {
        let options = serde_json::json!({"preconditions": {"uid": uid}});
        match self.send(Method::DELETE, path, &options).await {
            Err(error) if error.is_not_found() => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Bytes, ApiError> {
        let managed = format!("{path}?fieldManager={FIELD_MANAGER}");
        let (uri, content_type) = match method {
            Method::DELETE => (path, JSON),
            Method::PATCH => (managed.as_str(), "application/merge-patch+json"),
            _ => (managed.as_str(), JSON),
        };
        let request = Request::builder().method(method).uri(uri);
        let request = request.header(CONTENT_TYPE, content_type);
        let body = serde_json::to_vec(body)?;
        self.exchange(request.body(body.into())).await
    }

    async fn exchange(&self, request: http::Result<Request<Body>>) -> Result<Bytes, ApiError> {
        let reply = async { collect(open(&self.client, request).await?, BytesMut::new()).await };
        within(REQUEST_TIMEOUT, reply).await
    }
}

/// A request whose reply is still to be read.
pub(super) struct Asked(AbortOnDropHandle<Result<Body, ApiError>>);

impl Asked {
    /// Reads the reply into an empty `buffer`, and shows its first bytes to `see_start` at once.
    pub async fn read(
        self,
        mut buffer: BytesMut,
        see_start: impl FnOnce(&[u8]),
    ) -> Result<Bytes, ApiError> {
        let opened = self
            .0
            .await
            .map_err(|error| ApiError::transport(error.into()));
        let mut body = opened??;
        within(REQUEST_TIMEOUT, async {
            let first = body.frame().await.transpose();
            let first = first.map_err(|error| ApiError::transport(error.into()))?;
            buffer.extend(first.and_then(|frame| frame.into_data().ok()));
            see_start(&buffer);
            collect(body, buffer).await
        })
        .await
    }
}

async fn open(
    client: &kube::Client,
    request: http::Result<Request<Body>>,
) -> Result<Body, ApiError> {
    let response = async { Ok(client.send(request?).await?) };
    let (head, body) = response.await.map_err(ApiError::transport)?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    Err(ApiError::refusal(
        Some(head.status),
        &collect(body, BytesMut::new()).await?,
    ))
}

/// A large body comes in thousands of frames. A task of its own spares the caller being polled for each.
async fn collect(mut body: Body, mut all: BytesMut) -> Result<Bytes, ApiError> {
    let collect = async move {
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            if all.len() + data.len() > SMALL_BODY {
                all.reserve(LARGE_BODY.saturating_sub(all.len()));
            }
            all.extend_from_slice(&data);
        }
        Ok(all.freeze())
    };
    let collected = AbortOnDropHandle::new(tokio::spawn(collect)).await;
    (collected.unwrap_or_else(|error| Err(error.into()))).map_err(ApiError::transport)
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let reply = tokio::time::timeout(limit, call).await;
    reply.unwrap_or(Err(ApiError::Timeout(limit)))
}
