//! The object store: its buckets, its accounts, and the grant that needs both.

mod accounts;
mod buckets;
pub mod error;

use aws_config::SdkConfig;
use tonic::Status;

use self::{accounts::Accounts, buckets::Buckets};
use crate::policy::{Dialect, Mode, Scope};

/// An access key. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Key {
    pub id: String,
    pub secret: String,
}

pub struct Store {
    pub buckets: Buckets,
    pub accounts: Accounts,
    pub public_url: String,
}

impl Store {
    pub fn new(config: &SdkConfig, owner: &str, public_url: Option<String>) -> Self {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let for_s3 = std::env::var("AWS_ENDPOINT_URL_S3")
            .ok()
            .filter(|url| !url.is_empty());
        let custom_url = for_s3.or(config.endpoint_url().map(str::to_owned));
        let s3 = aws_sdk_s3::config::Builder::from(config).force_path_style(custom_url.is_some());
        Self {
            accounts: Accounts::new(config),
            public_url: public_url
                .or(custom_url)
                .unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")),
            buckets: Buckets {
                s3: aws_sdk_s3::Client::from_conf(s3.build()),
                owner: owner.into(),
                region,
            },
        }
    }

    /// Gives `user` a key. `known` is the key that an earlier grant to this user returned.
    pub async fn grant(
        &self,
        user: &str,
        scope: &Scope,
        known: Option<Key>,
    ) -> Result<Key, Status> {
        if !self.buckets.exists(&scope.bucket).await? {
            return Err(Status::not_found(format!(
                "the store has no bucket {}",
                scope.bucket
            )));
        }
        self.protect_settings(scope).await?;
        self.accounts.grant(user, scope, known).await
    }

    /// Keeps keys of this scope from the bucket's settings, where their own policy is not enough.
    pub async fn protect_settings(&self, scope: &Scope) -> Result<(), Status> {
        if scope.mode == Mode::ReadWrite && self.accounts.dialect().await? == Dialect::SeaweedFs {
            self.buckets.add_prefix_guard(&scope.bucket).await?;
        }
        Ok(())
    }
}
