//! Requests to the admin APIs of MinIO and Garage, which answer in JSON.

use std::time::Duration;

use anyhow::{Context, ensure};
use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::client::{http::HttpConnector, orchestrator::HttpRequest};
use http::{Method, Request, Uri};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::Status;

use super::error::{answered, unanswered};
use crate::sdk;

const TIMEOUT: Duration = Duration::from_secs(20);

pub type Query<'a> = &'a [(&'a str, &'a str)];

/// An API whose calls are the last segments of its URLs.
pub struct Api {
    base: String,
    connector: Connector,
}

impl Api {
    pub fn new(url: &str, prefix: &str) -> anyhow::Result<Self> {
        const EXPECTED: &str = "the store's URL is not of the form http://HOST or https://HOST";
        let base = format!("{}{prefix}", url.trim().trim_end_matches('/'));
        let uri: Uri = base.parse().context(EXPECTED)?;
        ensure!(matches!(uri.scheme_str(), Some("http" | "https")), EXPECTED);
        let connector = sdk::connector(None);
        Ok(Self { base, connector })
    }

    pub fn request(
        &self,
        method: Method,
        call: &str,
        query: Query<'_>,
        body: Vec<u8>,
    ) -> Result<Request<Vec<u8>>, Status> {
        let pair = |(name, value): &(&str, &str)| {
            format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
        };
        let query = Vec::from_iter(query.iter().map(pair)).join("&");
        let url = format!("{}/{call}?{query}", self.base);
        let request = Request::builder().method(method);
        let request = request.uri(url.trim_end_matches('?')).body(body);
        request.map_err(|error| unanswered(call, &error))
    }

    /// Sends the request once. A repeat is the sidecar's to make, after it has undone this one.
    pub async fn send(
        &self,
        call: &'static str,
        request: Request<Vec<u8>>,
    ) -> Result<Reply, Status> {
        let exchange = async {
            let request = HttpRequest::try_from(request.map(SdkBody::from));
            let request = request.map_err(|error| unanswered(call, &error))?;
            let response = self.connector.call(request).await;
            let response = response.map_err(|error| unanswered(call, &error))?;
            let status = response.status().as_u16();
            let body = ByteStream::new(response.into_body()).collect().await;
            let body = body.map_err(|error| unanswered(call, &error))?.to_vec();
            let body = serde_json::from_slice(&body).unwrap_or_default();
            Ok(Reply { call, status, body })
        };
        let reply = tokio::time::timeout(TIMEOUT, exchange).await;
        reply.map_err(|elapsed| unanswered(call, &elapsed))?
    }
}

#[must_use]
pub struct Reply {
    call: &'static str,
    status: u16,
    /// Null if the body is not JSON.
    body: Value,
}

impl Reply {
    pub fn text(&self, field: &str) -> Option<&str> {
        self.body[field].as_str()
    }

    pub fn code(&self) -> Option<&str> {
        self.text("Code").or(self.text("code"))
    }

    pub fn error(&self) -> Status {
        answered(self.call, self.status, self.code())
    }

    pub fn succeeded(&self) -> Result<(), Status> {
        match self.status {
            200..300 => Ok(()),
            _ => Err(self.error()),
        }
    }

    /// Gives `None` for the error of this code.
    pub fn unless(self, code: &str) -> Result<Option<Self>, Status> {
        match self.code() == Some(code) {
            true => Ok(None),
            false => self.succeeded().map(|()| Some(self)),
        }
    }

    /// The error leaves out serde's own, which would quote the reply.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Status> {
        self.succeeded()?;
        let unexpected = Some("not the expected JSON");
        serde_json::from_value(self.body).map_err(|_| answered(self.call, self.status, unexpected))
    }
}
