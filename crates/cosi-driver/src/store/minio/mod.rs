//! Accounts and quotas, through MinIO's admin API.
//!
//! An account is a policy and a user, both with the account's name. Its keys are service accounts
//! of that user, because a user has only one key of its own and a repeated grant must not end it.
//! Nobody keeps the user's own secret key.

mod crypto;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use aws_config::SdkConfig;
use aws_sdk_s3::config::{Credentials, ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::{
    http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tonic::{Status, async_trait};

use super::{
    Accounts, Key, Quotas,
    error::{half_done, has_other_scope, unanswered, untouched},
    http::{Api, Query, Reply},
};
use crate::{
    policy::{self, Dialect, Scope, Stored},
    settings::Quota,
};

const NO_USER: &str = "XMinioAdminNoSuchUser";
const NO_POLICY: &str = "XMinioAdminNoSuchPolicy";
/// The day of the first release that lists only the unfinished uploads of the bucket that is named.
const SEPARATES_UPLOADS: &str = "2025-06-13";
/// Credentials are loaded again this long before they expire.
const RENEWAL: Duration = Duration::from_secs(60);

pub struct Minio {
    api: Api,
    credentials: SharedCredentialsProvider,
    /// The last credentials, if they were temporary.
    temporary: Mutex<Option<Credentials>>,
    region: String,
}

enum Body {
    None,
    Plain(String),
    /// MinIO takes a secret key only encrypted with the caller's own.
    Encrypted(Value),
}

impl Minio {
    pub fn new(config: &SdkConfig, url: &str) -> anyhow::Result<Self> {
        Ok(Self {
            api: Api::new(url, "/minio/admin/v3")?,
            credentials: config.credentials_provider().context("no credentials")?,
            temporary: Mutex::default(),
            region: config.region().map(ToString::to_string).unwrap_or_default(),
        })
    }

    async fn credentials(&self, call: &str) -> Result<Credentials, Status> {
        let mut temporary = self.temporary.lock().await;
        let lasts = |it: &Credentials| it.expiry() > Some(SystemTime::now() + RENEWAL);
        if let Some(credentials) = temporary.clone().filter(lasts) {
            return Ok(credentials);
        }
        let loaded = self.credentials.provide_credentials().await;
        let loaded = loaded.map_err(|error| unanswered(call, &error))?;
        *temporary = Some(loaded.clone()).filter(lasts);
        Ok(loaded)
    }

    async fn call(
        &self,
        method: Method,
        call: &'static str,
        query: Query<'_>,
        body: Body,
    ) -> Result<Reply, Status> {
        let credentials = self.credentials(call).await?;
        let body = match body {
            Body::None => Vec::new(),
            Body::Plain(text) => text.into_bytes(),
            Body::Encrypted(value) => {
                crypto::encrypt(credentials.secret_access_key(), value.to_string().into())?
            }
        };
        let mut request = self.api.request(method, call, query, body)?;
        let signature = || -> anyhow::Result<_> {
            let (identity, mut settings) = (credentials.into(), SigningSettings::default());
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            let params = v4::SigningParams::builder().identity(&identity);
            let params = params.region(&self.region).name("s3").settings(settings);
            let params = params.time(SystemTime::now()).build()?.into();
            let signable = SignableRequest::new(
                request.method().as_str(),
                request.uri().to_string(),
                std::iter::empty(),
                SignableBody::Bytes(request.body()),
            );
            Ok(sign(signable?, &params)?.into_parts().0)
        };
        let signature = signature().map_err(|error| unanswered(call, &*error))?;
        signature.apply_to_request_http1x(&mut request);
        self.api.send(call, request).await
    }

    async fn get(&self, call: &'static str, query: Query<'_>) -> Result<Reply, Status> {
        self.call(Method::GET, call, query, Body::None).await
    }

    async fn put(&self, call: &'static str, query: Query<'_>, body: Body) -> Result<(), Status> {
        self.call(Method::PUT, call, query, body).await?.succeeded()
    }

    async fn delete(&self, call: &'static str, query: Query<'_>) -> Result<Reply, Status> {
        self.call(Method::DELETE, call, query, Body::None).await
    }

    async fn put_policy(&self, name: &str, document: String) -> Result<(), Status> {
        let query = [("name", name)];
        self.put("add-canned-policy", &query, Body::Plain(document))
            .await
    }

    /// Whether a server may list every bucket's uploads. The probe could miss that, because each
    /// server lists only the uploads that it began.
    async fn mixes_uploads(&self) -> Result<bool, Status> {
        let info: Value = self.get("info", &[]).await?.read()?;
        let is_mended = |server: &Value| {
            let version = server["version"].as_str().unwrap_or_default();
            version.starts_with(|c: char| c.is_ascii_digit()) && version >= SEPARATES_UPLOADS
        };
        let servers = info["servers"].as_array().filter(|it| !it.is_empty());
        Ok(!servers.is_some_and(|servers| servers.iter().all(is_mended)))
    }

    /// Whether the user exists. Fails if it does, and its policy is not the one for `scope`.
    async fn has_user(&self, name: &str, scope: &Scope) -> Result<bool, Status> {
        let user = self.get("user-info", &[("accessKey", name)]).await?;
        if user.unless(NO_USER)?.is_none() {
            return Ok(false);
        }
        let policy = self.get("info-canned-policy", &[("name", name)]).await?;
        let policy: Option<Value> = policy.unless(NO_POLICY)?.map(Reply::read).transpose()?;
        let stored = policy.map(|policy| Stored::read(&policy.to_string(), Dialect::Minio));
        match stored.as_ref().and_then(Stored::scope) == Some(scope) {
            true => Ok(true),
            false => Err(has_other_scope(name)),
        }
    }

    async fn has_key(&self, key: &Key) -> Result<bool, Status> {
        let query = [("accessKey", key.id.as_str())];
        let reply = self.get("info-service-account", &query).await?;
        Ok(reply.unless("XMinioInvalidIAMCredentials")?.is_some())
    }

    async fn add_user(&self, name: &str) -> Result<(), Status> {
        let user = json!({"secretKey": crypto::random_text(40)?, "status": "enabled"});
        let query = [("accessKey", name)];
        self.put("add-user", &query, Body::Encrypted(user)).await
    }

    /// The driver chooses the key, because reading MinIO's reply would take Argon2 and 64 MiB.
    async fn add_key(&self, name: &str) -> Result<Key, Status> {
        let query = [
            ("isGroup", "false"),
            ("policyName", name),
            ("userOrGroup", name),
        ];
        self.put("set-user-or-group-policy", &query, Body::None)
            .await?;
        let (id, secret) = (crypto::random_text(20)?, crypto::random_text(40)?);
        let key = json!({"targetUser": name, "accessKey": id, "secretKey": secret});
        self.put("add-service-account", &[], Body::Encrypted(key))
            .await?;
        Ok(Key { id, secret })
    }
}

#[async_trait]
impl Accounts for Minio {
    async fn verify(&self) -> Result<(), Status> {
        self.names().await.map(drop)
    }

    async fn dialect(&self) -> Result<Dialect, Status> {
        Ok(Dialect::Minio)
    }

    /// The policy is made first and removed last, so every account has one.
    async fn names(&self) -> Result<Vec<String>, Status> {
        let policies = self.get("list-canned-policies", &[]).await?;
        let policies: BTreeMap<String, IgnoredAny> = policies.read()?;
        Ok(policies.into_keys().collect())
    }

    async fn reserve(&self, name: &str) -> Result<(), Status> {
        self.put_policy(name, policy::minio_without_rights()).await
    }

    async fn grant(&self, name: &str, scope: &Scope, known: Option<Key>) -> Result<Key, Status> {
        if !self.has_user(name, scope).await.map_err(untouched)? {
            let document = scope.minio_document(self.mixes_uploads().await.map_err(untouched)?);
            self.put_policy(name, document).await?;
            self.add_user(name).await.map_err(half_done)?;
        } else if let Some(key) = known
            && self.has_key(&key).await.map_err(untouched)?
        {
            return Ok(key);
        }
        self.add_key(name).await.map_err(half_done)
    }

    /// MinIO deletes a user's service accounts with the user.
    async fn remove(&self, name: &str) -> Result<bool, Status> {
        let user = self.delete("remove-user", &[("accessKey", name)]).await?;
        let existed = user.unless(NO_USER)?.is_some();
        let query = [("name", name)];
        let policy = self.delete("remove-canned-policy", &query).await?;
        policy.unless(NO_POLICY).map(|_| existed)
    }
}

#[async_trait]
impl Quotas for Minio {
    async fn set(&self, bucket: &str, quota: &Quota) -> Result<(), Status> {
        // Older releases read `quota`, and newer ones `size`.
        let quota = json!({"quota": quota.bytes, "size": quota.bytes, "quotatype": "hard"});
        let query = [("bucket", bucket)];
        self.put("set-bucket-quota", &query, Body::Plain(quota.to_string()))
            .await
    }
}
