//! Plain requests to the API server. Objects stay bytes here; workers parse them.

use std::time::Duration;

use audit_core::{Health, Reason, Trouble};
use bytes::Bytes;
use ctrl_common::Continuity;
use http::{
    Method, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::{client::Body, core::Status};
use policy_engine::Reads;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A little over the API server's own limit, so that its answer comes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
/// Discovery is cheap, so a group that takes this long is down, and must not hold up the others.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
const READ_RETRY_PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_millis(1500),
];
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
        let accept = if self == Self::Metadata {
            metadata
        } else {
            "application/json"
        };
        Request::get(path)
            .header(ACCEPT, accept)
            .body(Body::empty())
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
        Self::Refused {
            code: code.map_or(status.code, |code| code.as_u16()),
            message: if status.message.is_empty() {
                code.and_then(|code| code.canonical_reason())
                    .unwrap_or_default()
                    .to_owned()
            } else {
                status.message
            },
            resume_token: status
                .metadata
                .and_then(|metadata| metadata.continue_)
                .filter(|token| !token.is_empty()),
        }
    }

    pub(super) fn transport(error: anyhow::Error) -> Self {
        Self::Transport(format!(
            "no answer from the API server: {}",
            error.root_cause()
        ))
    }

    /// The health of a kind on which `action` has failed so.
    pub(super) fn health(&self, reason: Reason, action: &str) -> Health {
        Health::Broken(Trouble {
            reason,
            message: format!("cannot {action} it: {self}"),
            is_outage: matches!(self, Self::Transport(_) | Self::Timeout(_)),
        })
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// The client has already retried 429, 503 and 504.
    fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Transport(_)
                | Self::Refused {
                    code: 500 | 502,
                    ..
                }
        )
    }
}

#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    /// The same server, for the lists and watches that `continuity` guards.
    pub(super) fn guarded_by(&self, continuity: &Continuity) -> Self {
        Self(continuity.client(&self.0))
    }

    /// Reads a path, and tries again briefly after a failure that may pass.
    pub async fn get_bytes(&self, path: &str, form: Form) -> Result<Bytes, ApiError> {
        let mut pauses = READ_RETRY_PAUSES.into_iter();
        loop {
            match (
                self.exchange(form.get(path, METADATA_LIST)).await,
                pauses.next(),
            ) {
                (Err(error), Some(pause)) if error.may_pass() => tokio::time::sleep(pause).await,
                (outcome, _) => return outcome,
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(
            &self.get_bytes(path, Form::Whole).await?,
        )?)
    }

    /// The body of a watch.
    pub(super) async fn stream(&self, path: &str, form: Form) -> Result<Body, ApiError> {
        in_time(self.open(form.get(path, METADATA_WATCH))).await
    }

    pub async fn discover<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        tokio::time::timeout(DISCOVERY_TIMEOUT, self.get(path))
            .await
            .unwrap_or(Err(ApiError::Timeout(DISCOVERY_TIMEOUT)))
    }

    /// `None` if there is no such object, or no such kind.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        match self.get(path).await {
            Err(error) if error.is_not_found() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<(), ApiError> {
        self.write(Method::POST, collection, "application/json", object)
            .await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<(), ApiError> {
        self.write(Method::PUT, path, "application/json", object)
            .await
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<(), ApiError> {
        self.write(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
    }

    /// Deletes the object of this UID, if it is still there.
    pub async fn delete(&self, path: &str, uid: &Value) -> Result<(), ApiError> {
        let options = serde_json::json!({"preconditions": {"uid": uid}});
        match self
            .send(Method::DELETE, path, "application/json", &options)
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<(), ApiError> {
        self.send(
            method,
            &format!("{path}?fieldManager={FIELD_MANAGER}"),
            content_type,
            body,
        )
        .await
        .map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Bytes, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, content_type);
        self.exchange(request.body(serde_json::to_vec(body)?.into()))
            .await
    }

    async fn exchange(&self, request: http::Result<Request<Body>>) -> Result<Bytes, ApiError> {
        in_time(async { collect(self.open(request).await?).await }).await
    }

    async fn open(&self, request: http::Result<Request<Body>>) -> Result<Body, ApiError> {
        let response = async { Ok(self.0.send(request?).await?) };
        let (head, body) = response.await.map_err(ApiError::transport)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        Err(ApiError::refusal(Some(head.status), &collect(body).await?))
    }
}

async fn collect(body: Body) -> Result<Bytes, ApiError> {
    body.collect_bytes()
        .await
        .map_err(|error| ApiError::transport(error.into()))
}

async fn in_time<T>(call: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(REQUEST_TIMEOUT, call)
        .await
        .unwrap_or(Err(ApiError::Timeout(REQUEST_TIMEOUT)))
}
