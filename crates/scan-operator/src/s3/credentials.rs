//! The keys that sign, and how long they last.

use std::{
    env,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use aws_config::{
    BehaviorVersion, Region, default_provider::credentials::DefaultCredentialsChain,
    provider_config::ProviderConfig,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError, future},
};
use aws_sdk_s3::config::SharedHttpClient;
use tokio::sync::Mutex;

pub enum Auth {
    Keys {
        id: String,
        secret: String,
    },
    /// Web identity, pod identity or the instance's role.
    Role {
        sts_endpoint: Option<String>,
    },
}

/// Renews a session halfway through, where the SDK's cache would use it to its last seconds:
/// a URL expires with the session that signed it.
#[derive(Clone, Debug)]
pub struct Session(Arc<(Source, Mutex<Option<Cached>>)>);

/// Credentials, and when to renew them.
type Cached = (Credentials, Option<SystemTime>);

#[derive(Debug)]
enum Source {
    Keys(Credentials),
    Chain(Box<DefaultCredentialsChain>),
    /// The SDK's chain cannot be given an endpoint.
    WebIdentity {
        sts: aws_sdk_sts::Client,
        role: String,
        token_file: String,
    },
}

impl Session {
    pub async fn new(auth: &Auth, region: Option<&str>, http: &SharedHttpClient) -> Self {
        let region = env::var("AWS_REGION").ok().or(region.map(str::to_owned));
        let region = Region::new(region.unwrap_or(super::region::DEFAULT.into()));
        let web_identity = env::var("AWS_ROLE_ARN")
            .ok()
            .zip(env::var("AWS_WEB_IDENTITY_TOKEN_FILE").ok());
        let source = match (auth, web_identity) {
            (Auth::Keys { id, secret }, _) => {
                Source::Keys(Credentials::new(id, secret, None, None, "environment"))
            }
            (
                Auth::Role {
                    sts_endpoint: Some(endpoint),
                },
                Some((role, token_file)),
            ) => {
                let config = aws_sdk_sts::Config::builder()
                    .behavior_version(BehaviorVersion::latest())
                    .http_client(http.clone())
                    .endpoint_url(endpoint)
                    .region(region)
                    .timeout_config(super::timeouts());
                Source::WebIdentity {
                    sts: aws_sdk_sts::Client::from_conf(config.build()),
                    role,
                    token_file,
                }
            }
            (Auth::Role { .. }, _) => {
                let config = ProviderConfig::without_region()
                    .with_behavior_version(Some(BehaviorVersion::latest()))
                    .with_http_client(http.clone());
                let chain = DefaultCredentialsChain::builder()
                    .configure(config)
                    .region(region);
                Source::Chain(Box::new(chain.build().await))
            }
        };
        Self(Arc::new((source, Mutex::new(None))))
    }

    pub async fn current(&self) -> Result<Credentials> {
        let (source, cached) = &*self.0;
        let mut cached = cached.lock().await;
        let now = SystemTime::now();
        let credentials = match cached.clone() {
            Some((credentials, renew)) if renew.is_none_or(|at| now < at) => {
                return Ok(credentials);
            }
            old => match (source.fetch().await, old) {
                (Ok(new), _) => new,
                (Err(_), Some((old, _))) if time_left(&old) > Some(Duration::from_secs(60)) => old,
                (Err(error), _) => return Err(error.context("no credentials for the store")),
            },
        };
        *cached = Some((
            credentials.clone(),
            time_left(&credentials).map(|left| now + left / 2),
        ));
        Ok(credentials)
    }
}

/// `None` for keys that never expire.
pub fn time_left(credentials: &Credentials) -> Option<Duration> {
    Some(
        credentials
            .expiry()?
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    )
}

impl Source {
    async fn fetch(&self) -> Result<Credentials> {
        match self {
            Self::Keys(keys) => Ok(keys.clone()),
            Self::Chain(chain) => Ok(chain.provide_credentials().await?),
            Self::WebIdentity {
                sts,
                role,
                token_file,
            } => {
                let token = tokio::fs::read_to_string(token_file).await;
                let token = token.with_context(|| format!("cannot read {token_file}"))?;
                let reply = sts
                    .assume_role_with_web_identity()
                    .role_arn(role)
                    .role_session_name(
                        env::var("AWS_ROLE_SESSION_NAME").unwrap_or("scan-operator".into()),
                    )
                    .web_identity_token(token.trim())
                    .send()
                    .await
                    .map_err(|error| anyhow!("STS: {}", super::describe(&error)))?;
                let issued = reply.credentials.context("STS sent no credentials")?;
                Ok(Credentials::new(
                    issued.access_key_id,
                    issued.secret_access_key,
                    Some(issued.session_token),
                    Some(issued.expiration.try_into()?),
                    "web identity",
                ))
            }
        }
    }
}

impl ProvideCredentials for Session {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.current()
                .await
                .map_err(CredentialsError::provider_error)
        })
    }
}
