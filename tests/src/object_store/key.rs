//! A key to a store, and the requests that it signs.

use std::net::Ipv4Addr;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use super::StoreKind;
use crate::{Launch, eventually};

pub(super) const REGION: &str = "us-east-1";

/// A key to an [`super::ObjectStore`], and the least of an S3 client.
#[derive(Clone, PartialEq)]
pub struct S3Key {
    port: u16,
    /// The access key ID.
    pub id: String,
    /// The secret access key.
    pub secret: String,
    /// The region that it signs for.
    pub region: &'static str,
    pub(super) kind: StoreKind,
    /// The port of Garage's admin API.
    pub admin_port: u16,
    /// The token of Garage's admin API.
    pub admin_token: String,
}

impl S3Key {
    pub(super) fn new(port: u16, id: String, secret: String) -> Self {
        Self {
            port,
            id,
            secret,
            region: REGION,
            kind: StoreKind::default(),
            admin_port: 0,
            admin_token: String::new(),
        }
    }

    /// The kind of its store.
    pub fn kind(&self) -> StoreKind {
        self.kind
    }

    /// The store's port on loopback.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The same key, for a proxy to the store on another loopback port.
    pub fn via(&self, port: u16) -> Self {
        Self {
            port,
            ..self.clone()
        }
    }

    /// The key in the `AWS_*` entries of a Secret, with its `BUCKET_NAME`.
    pub fn from_secret(secret: &Value) -> Result<(Self, String)> {
        let entry = |name: &str| {
            let encoded = secret["data"][name]
                .as_str()
                .with_context(|| format!("the Secret has no {name}"))?;
            anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
        };
        let url = entry("AWS_ENDPOINT_URL")?;
        let port = url
            .strip_prefix("http://127.0.0.1:")
            .with_context(|| format!("{url} is not on loopback"))?;
        let key = Self::new(
            port.parse()?,
            entry("AWS_ACCESS_KEY_ID")?,
            entry("AWS_SECRET_ACCESS_KEY")?,
        );
        Ok((key, entry("BUCKET_NAME")?))
    }

    /// The variables that point cosi-driver, or any AWS SDK, at this store and key and at nothing
    /// of the developer's.
    ///
    /// They have cosi-driver trust its tenants only on a store that does not isolate them.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let [url, admin_url] =
            [self.port, self.admin_port].map(|port| format!("http://127.0.0.1:{port}"));
        let (backend, is_trusted) = match self.kind {
            StoreKind::SeaweedFs | StoreKind::Moto => ("iam", "true"),
            StoreKind::Minio => ("minio", "true"),
            StoreKind::Garage => ("garage", "false"),
        };
        let mut variables = vec![
            ("AWS_ENDPOINT_URL", url.as_str()),
            ("AWS_ENDPOINT_URL_S3", &url),
            ("AWS_ENDPOINT_URL_IAM", &url),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"),
            ("AWS_REGION", self.region),
            ("AWS_ACCESS_KEY_ID", &self.id),
            ("AWS_SECRET_ACCESS_KEY", &self.secret),
            ("AWS_SESSION_TOKEN", ""),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("NO_PROXY", "127.0.0.1"),
            ("COSI_DRIVER_BACKEND", backend),
            ("FLOTILLA_TRUSTED_TENANTS", is_trusted),
        ];
        if self.kind == StoreKind::Garage {
            variables.push(("GARAGE_ADMIN_URL", &admin_url));
            variables.push(("GARAGE_ADMIN_TOKEN", &self.admin_token));
        }
        let variables = variables.into_iter();
        variables
            .map(|(name, value)| (name, value.into()))
            .collect()
    }

    /// Gives a program [`Self::variables`].
    pub fn configure(&self, launch: Launch) -> Launch {
        let variables = self.variables().into_iter();
        variables.fold(launch, |launch, (name, value)| launch.env(name, value))
    }

    /// Sends one signed request for `/bucket` or `/bucket/object`. Returns the status and the body.
    pub async fn send(&self, method: &str, path: &str, body: &str) -> Result<(u16, String)> {
        self.send_to("s3", method, path, &[], body).await
    }

    /// Like [`Self::send`], with further headers or a body that is not text.
    pub async fn send_with(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<(u16, String)> {
        self.send_to("s3", method, path, headers, body).await
    }

    /// Sends one IAM request, such as `Action=ListUsers`. Returns the status and the body.
    pub async fn iam(&self, form: &str) -> Result<(u16, String)> {
        self.send_to(
            "iam",
            "POST",
            "/",
            &[],
            &format!("{form}&Version=2010-05-08"),
        )
        .await
    }

    async fn send_to(
        &self,
        service: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<(u16, String)> {
        let host = format!("127.0.0.1:{}", self.port);
        let identity = Credentials::new(&self.id, &self.secret, None, None, "testbed").into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let params = v4::SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(service)
            .time(SystemTime::now());
        let signable = SignableRequest::new(
            method,
            format!("http://{host}{path}"),
            headers.iter().copied(),
            SignableBody::Bytes(body.as_ref()),
        )?;
        let (signature, _) =
            sign(signable, &params.settings(settings).build()?.into())?.into_parts();
        let request = http::Request::builder().method(method).uri(path);
        let request = (headers.iter()).fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        let mut request = request.body(body.as_ref().to_vec())?;
        if service == "iam" {
            let form = http::HeaderValue::from_static("application/x-www-form-urlencoded");
            request.headers_mut().insert("content-type", form);
        }
        signature.apply_to_request_http1x(&mut request);
        exchange(self.port, request).await
    }

    /// Repeats a request until the store gives a verdict: a young or busy one can answer 500.
    pub async fn request(&self, method: &str, path: &str, body: &str) -> Result<(u16, String)> {
        eventually(&format!("the store answers {method} {path}"), async || {
            let (status, body) = self.send(method, path, body).await?;
            ensure!(status < 500, "{status}: {body}");
            Ok((status, body))
        })
        .await
    }
}

/// Sends a request to a loopback port. Returns the status and the body.
pub(super) async fn exchange(
    port: u16,
    mut request: http::Request<Vec<u8>>,
) -> Result<(u16, String)> {
    let host = format!("127.0.0.1:{port}").parse()?;
    request.headers_mut().insert(http::header::HOST, host);
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender
        .send_request(request.map(Full::<Bytes>::from))
        .await?;
    let status = response.status().as_u16();
    let body = response.into_body().collect().await?.to_bytes();
    Ok((status, String::from_utf8_lossy(&body).into_owned()))
}
