//! A real store that speaks S3 and IAM: SeaweedFS.

use std::net::Ipv4Addr;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::{Launch, Process, Scratch, eventually, free_port, programs};

const REGION: &str = "us-east-1";
const SERVERS: [&str; 4] = ["s3", "master", "volume", "filer"];

/// A fresh SeaweedFS on loopback, stopped and erased on drop.
///
/// The first object that is written can stall until it is 15 seconds old.
pub struct ObjectStore {
    admin: S3Key,
    grpc_ports: Vec<u16>,
    // Dropped in this order.
    weed: Process,
    _folder: Scratch,
}

impl ObjectStore {
    /// Starts one and waits until it answers.
    pub async fn start() -> Result<Self> {
        Self::launch(true).await
    }

    /// Starts one with SeaweedFS's own defaults: it deletes full buckets, and a user without a
    /// policy may do anything.
    pub async fn start_with_defaults() -> Result<Self> {
        Self::launch(false).await
    }

    async fn launch(is_strict: bool) -> Result<Self> {
        let folder = Scratch::new()?;
        let secret = std::iter::repeat_with(fastrand::alphanumeric)
            .take(40)
            .collect();
        let admin = S3Key {
            port: free_port()?,
            id: "admin".into(),
            secret,
        };
        let mut weed = Process::command(programs::find(programs::WEED)?)
            .current_dir(folder.path())
            .args([
                "-logtostderr",
                "server",
                "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1",
                "-dir=.",
            ])
            .args(["-master.peers=none", "-master.telemetry=false"])
            // Each bucket with data takes a volume of its own.
            .args([
                "-master.volumeSizeLimitMB=64",
                "-volume.max=1000",
                "-volume.minFreeSpace=0",
            ])
            .env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1")
            .args([
                "-s3",
                "-s3.ip.bind=127.0.0.1",
                "-s3.port.iceberg=0",
                "-s3.iam.readOnly=false",
            ])
            .flag("-s3.localSocket", folder.path().join("s3.sock"))
            .flag("-filer.localSocket", folder.path().join("filer.sock"));
        if is_strict {
            let iam = folder.write("iam.json", r#"{"policy": {"defaultEffect": "Deny"}}"#)?;
            weed = weed
                .arg("-s3.allowDeleteBucketNotEmpty=false")
                .flag("-s3.iam.config", iam);
        }
        let mut grpc_ports = Vec::new();
        for server in SERVERS {
            let (port, grpc_port) = (
                if server == "s3" {
                    admin.port
                } else {
                    free_port()?
                },
                free_port()?,
            );
            weed = weed
                .arg(format!("-{server}.port={port}"))
                .arg(format!("-{server}.port.grpc={grpc_port}"));
            grpc_ports.push(grpc_port);
        }
        let weed = admin.configure(weed).quiet().spawn()?;
        let store = Self {
            admin,
            grpc_ports,
            weed,
            _folder: folder,
        };
        // The outer result is "not yet", the inner one "never".
        eventually("the object store answers", async || {
            if let Err(exit) = store.weed.ensure_running() {
                return Ok(Err(exit));
            }
            let (status, body) = store.admin.send("GET", "/", "").await?;
            ensure!(status == 200, "listing buckets answers {status}: {body}");
            Ok(Ok(()))
        })
        .await
        .map_err(|error| anyhow!("{error:#}\n{}", store.weed.tail()))??;
        Ok(store)
    }

    /// The key that may do everything.
    pub fn admin(&self) -> &S3Key {
        &self.admin
    }

    /// Its process, to read its log or to freeze it.
    pub fn process(&self) -> &Process {
        &self.weed
    }
}

impl Drop for ObjectStore {
    fn drop(&mut self) {
        // No flag moves these sockets. Their ports are reserved for us, so they are ours.
        for (server, port) in SERVERS.iter().zip(&self.grpc_ports) {
            let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{server}-grpc-{port}.sock"));
        }
    }
}

/// A key to an [`ObjectStore`], and the least of an S3 client.
#[derive(Clone, PartialEq)]
pub struct S3Key {
    port: u16,
    /// The access key ID.
    pub id: String,
    /// The secret access key.
    pub secret: String,
}

impl S3Key {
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
        let key = Self {
            port: port.parse()?,
            id: entry("AWS_ACCESS_KEY_ID")?,
            secret: entry("AWS_SECRET_ACCESS_KEY")?,
        };
        Ok((key, entry("BUCKET_NAME")?))
    }

    /// Points a program's AWS SDK at this store and key, and at nothing of the developer's.
    ///
    /// It also has cosi-driver trust its tenants, because SeaweedFS 4.18 does not isolate them.
    pub fn configure(&self, launch: Launch) -> Launch {
        let url = format!("http://127.0.0.1:{}", self.port);
        [
            ("AWS_ENDPOINT_URL", url.as_str()),
            ("AWS_ENDPOINT_URL_S3", &url),
            ("AWS_ENDPOINT_URL_IAM", &url),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false"),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", &self.id),
            ("AWS_SECRET_ACCESS_KEY", &self.secret),
            ("AWS_SESSION_TOKEN", ""),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("FLOTILLA_TRUSTED_TENANTS", "true"),
        ]
        .into_iter()
        .fold(launch, |launch, (name, value)| launch.env(name, value))
    }

    /// Sends one signed request for `/bucket` or `/bucket/object`. Returns the status and the body.
    pub async fn send(&self, method: &str, path: &str, body: &str) -> Result<(u16, String)> {
        self.send_to("s3", method, path, body).await
    }

    /// Sends one IAM request, such as `Action=ListUsers`. Returns the status and the body.
    pub async fn iam(&self, form: &str) -> Result<(u16, String)> {
        self.send_to("iam", "POST", "/", &format!("{form}&Version=2010-05-08"))
            .await
    }

    async fn send_to(
        &self,
        service: &str,
        method: &str,
        path: &str,
        body: &str,
    ) -> Result<(u16, String)> {
        let host = format!("127.0.0.1:{}", self.port);
        let identity = Credentials::new(&self.id, &self.secret, None, None, "testbed").into();
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let params = v4::SigningParams::builder()
            .identity(&identity)
            .region(REGION)
            .name(service)
            .time(SystemTime::now());
        let signable = SignableRequest::new(
            method,
            format!("http://{host}{path}"),
            std::iter::empty(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signature, _) =
            sign(signable, &params.settings(settings).build()?.into())?.into_parts();
        let mut request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("host", host)
            .body(Full::new(Bytes::from(body.to_owned())))?;
        if service == "iam" {
            let form = http::HeaderValue::from_static("application/x-www-form-urlencoded");
            request.headers_mut().insert("content-type", form);
        }
        signature.apply_to_request_http1x(&mut request);

        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let response = sender.send_request(request).await?;
        let status = response.status().as_u16();
        let body = response.into_body().collect().await?.to_bytes();
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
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
