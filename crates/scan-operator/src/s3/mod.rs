//! The S3 bucket that holds each Scan's result and findings.

mod credentials;
mod endpoint;
mod keys;
mod link;
mod region;
mod template;

use std::time::Duration;

use aws_sdk_s3::{
    Client,
    config::{
        BehaviorVersion, IdentityCache, Region, RequestChecksumCalculation,
        ResponseChecksumValidation, SharedHttpClient, retry::RetryConfig, timeout::TimeoutConfig,
    },
    error::{ProvideErrorMetadata, SdkError},
    presigning::PresigningConfig,
    primitives::ByteStream,
};
use aws_smithy_http_client::{
    Builder, Connector,
    proxy::ProxyConfig,
    tls::{Provider, rustls_provider::CryptoMode},
};
use ctrl_common::Failure;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::OnceCell;

use self::credentials::Session;
pub use self::{
    credentials::Auth,
    endpoint::Endpoint,
    keys::{Keys, file_name, leads_to, new_raw_key},
    link::Validity,
    template::Template,
};
use crate::text;

/// The longest life that a signature allows a URL.
pub const LONGEST_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The step that every failure of the store names.
pub const USE: &str = "use the S3 store";

pub struct Settings {
    pub endpoint: Endpoint,
    pub bucket: String,
    pub auth: Auth,
    pub template: Template,
}

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Get,
    Head,
    Put,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Present,
    Absent,
    /// S3 also answers this about a missing object, to a caller who may not list the bucket.
    Denied,
}

pub struct Bucket {
    settings: &'static Settings,
    http: SharedHttpClient,
    session: Session,
    /// Made on first use, since finding the region may need the store to be up.
    client: OnceCell<Client>,
}

impl Bucket {
    pub async fn new(settings: &'static Settings) -> Self {
        let http = Builder::new().build_with_connector_fn(|timeouts, components| {
            let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
            connector.set_connector_settings(timeouts.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector
                .tls_provider(Provider::Rustls(CryptoMode::Ring))
                .build()
        });
        let session = Session::new(&settings.auth, settings.endpoint.region(), &http).await;
        Self {
            settings,
            http,
            session,
            client: OnceCell::new(),
        }
    }

    /// Signs a URL that lasts for `life`, or until the credentials expire if that is sooner.
    pub async fn sign(&self, method: Method, key: &str, life: Duration) -> Result<String, Failure> {
        let credentials = self.session.current().await.map_err(Failure::during(USE))?;
        let left = credentials::time_left(&credentials);
        let life = life.min(left.unwrap_or(life)).max(Duration::from_secs(1));
        let config = PresigningConfig::expires_in(life).map_err(Failure::during(USE))?;
        let (client, bucket) = (self.client().await?, &self.settings.bucket);
        let request = match method {
            Method::Get => {
                let request = client.get_object().bucket(bucket).key(key);
                Box::pin(request.presigned(config)).await.map_err(failed)?
            }
            Method::Head => {
                let request = client.head_object().bucket(bucket).key(key);
                Box::pin(request.presigned(config)).await.map_err(failed)?
            }
            Method::Put => {
                let request = client.put_object().bucket(bucket).key(key);
                Box::pin(request.presigned(config)).await.map_err(failed)?
            }
        };
        Ok(request.uri().to_owned())
    }

    /// Asks for one byte: the answer to a HEAD would not tell a missing object from a missing bucket.
    pub async fn presence(&self, key: &str) -> Result<Presence, Failure> {
        let client = self.client().await?;
        let request = client.get_object().bucket(&self.settings.bucket);
        match Box::pin(request.key(key).range("bytes=0-0").send()).await {
            Ok(mut reply) => {
                // Reading the body lets the connection be used again.
                let _ = tokio::time::timeout(Duration::from_secs(1), reply.body.next()).await;
                Ok(Presence::Present)
            }
            Err(error) => match (error.code(), status(&error)) {
                (Some("NoSuchKey"), _) => Ok(Presence::Absent),
                (Some("AccessDenied"), _) => Ok(Presence::Denied),
                // An empty object has no first byte.
                (_, Some(416)) => Ok(Presence::Present),
                _ => Err(failed(error)),
            },
        }
    }

    /// The object's bytes, as they arrive. An object that is missing gives a stall.
    pub async fn open(&self, key: &str) -> Result<ByteStream, Failure> {
        let client = self.client().await?;
        let request = client.get_object().bucket(&self.settings.bucket).key(key);
        match Box::pin(request.send()).await {
            Err(error) if error.code() == Some("NoSuchKey") => {
                let name = key.rsplit('/').next().unwrap_or_default();
                Err(Failure::stall(name, "the store does not have it"))
            }
            reply => Ok(reply.map_err(failed)?.body),
        }
    }

    pub async fn put(&self, key: &str, body: Vec<u8>) -> Result<(), Failure> {
        let client = self.client().await?;
        let request = client.put_object().bucket(&self.settings.bucket);
        let request = request.key(key).body(ByteStream::from(body));
        Box::pin(request.send()).await.map(drop).map_err(failed)
    }

    /// The inner error says why the store refuses to copy, which another try would not change.
    pub async fn copy(&self, from: &str, to: &str) -> Result<Result<(), Failure>, Failure> {
        let bucket = &self.settings.bucket;
        let segments = from
            .split('/')
            .map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
        let source = segments.fold(bucket.clone(), |path, it| format!("{path}/{it}"));
        let request = self.client().await?.copy_object().bucket(bucket);
        let request = request.copy_source(source).key(to);
        match Box::pin(request.send()).await {
            Err(error) if matches!(status(&error), Some(400 | 403 | 405 | 501)) => {
                Ok(Err(failed(error)))
            }
            reply => reply.map(|_| Ok(())).map_err(failed),
        }
    }

    pub async fn delete(&self, key: &str) -> Result<(), Failure> {
        let client = self.client().await?;
        let request = client.delete_object().bucket(&self.settings.bucket);
        match Box::pin(request.key(key).send()).await {
            Err(error) if !matches!(error.code(), Some("NoSuchKey" | "NoSuchBucket")) => {
                Err(failed(error))
            }
            _ => Ok(()),
        }
    }

    async fn client(&self) -> Result<&Client, Failure> {
        let connect = async || Ok(self.client_for(&Box::pin(self.region()).await?));
        self.client.get_or_try_init(connect).await
    }

    async fn region(&self) -> Result<String, Failure> {
        if let Some(region) = self.settings.endpoint.region() {
            return Ok(region.to_owned());
        }
        let Settings {
            endpoint, bucket, ..
        } = self.settings;
        region::of(&self.client_for(region::DEFAULT), endpoint, bucket).await
    }

    fn client_for(&self, region: &str) -> Client {
        let Settings {
            endpoint, bucket, ..
        } = self.settings;
        let config = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(self.http.clone())
            .endpoint_url(endpoint.url(region))
            .force_path_style(endpoint.uses_path_style(bucket))
            .region(Region::new(region.to_owned()))
            .credentials_provider(self.session.clone())
            .identity_cache(IdentityCache::no_cache())
            // Parsers and hooks upload with a plain HTTP client.
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            // The reconcile loop retries, and tells the user.
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts());
        Client::from_conf(config.build())
    }
}

fn timeouts() -> TimeoutConfig {
    TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(20))
        .build()
}

fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|reply| reply.status().as_u16())
}

fn failed<E: ProvideErrorMetadata + std::error::Error + 'static>(error: SdkError<E>) -> Failure {
    let description = describe(&error);
    let hint = match error.code() {
        Some("NoSuchBucket") => "; check S3_BUCKET",
        Some("InvalidAccessKeyId" | "SignatureDoesNotMatch") => "; check the operator's S3 key",
        None if description.contains("InvalidContentType") => {
            "; a store without TLS needs S3_USE_SSL=false"
        }
        _ => "",
    };
    Failure::retry(USE, description + hint)
}

/// Gives the code of a refusal but not its message, which can quote a key.
fn describe<E: ProvideErrorMetadata + std::error::Error + 'static>(error: &SdkError<E>) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    });
    text::quotable(&match status(error) {
        Some(status) => format!("it answered {status} {}", error.code().unwrap_or_default()),
        None => causes
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": "),
    })
}
