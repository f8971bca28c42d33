//! Users, their policies and their keys, through IAM.

use aws_config::{SdkConfig, retry::RetryConfig};
use aws_sdk_iam::{
    error::ProvideErrorMetadata,
    types::{AccessKeyMetadata, StatusType},
};
use tokio::sync::OnceCell;
use tonic::Status;

use super::{
    Key,
    error::{failed, half_done, tolerating},
};
use crate::policy::{Dialect, Scope, Stored};

/// Fixed, because not every store can list a user's policies.
const INLINE_POLICY: &str = "cosi-bucket-access";
/// No grant can make this user, since account names have no dots.
const ABSENT_USER: &str = "ba-no.such.user";
const MISSING: &[&str] = &["NoSuchEntity"];
const EXISTS: &[&str] = &["EntityAlreadyExists"];

pub struct Accounts {
    iam: aws_sdk_iam::Client,
    dialect: OnceCell<Dialect>,
}

impl Accounts {
    pub fn new(config: &SdkConfig) -> Self {
        Self {
            iam: aws_sdk_iam::Client::new(config),
            dialect: OnceCell::new(),
        }
    }

    /// SeaweedFS names itself in a header. Since a proxy may replace that, it is also known by
    /// listing the keys of a user that does not exist, which standard IAM refuses.
    pub async fn dialect(&self) -> Result<Dialect, Status> {
        let detect = async || {
            let listing = self.iam.list_access_keys().user_name(ABSENT_USER);
            match listing.send().await {
                Ok(_) => Ok(Dialect::SeaweedFs),
                Err(error) if error.code() == Some("NoSuchEntity") => {
                    let reply = error.raw_response();
                    Ok(
                        match reply.and_then(|reply| reply.headers().get("server")) {
                            Some(server) if server.starts_with("SeaweedFS") => Dialect::SeaweedFs,
                            _ => Dialect::Standard,
                        },
                    )
                }
                Err(error) => Err(failed("ListAccessKeys")(error)),
            }
        };
        self.dialect.get_or_try_init(detect).await.copied()
    }

    /// The names of all the store's users.
    pub async fn names(&self) -> Result<Vec<String>, Status> {
        let users = self.iam.list_users().into_paginator().items().send();
        let users = users.try_collect().await.map_err(failed("ListUsers"))?;
        Ok(users.into_iter().map(|user| user.user_name).collect())
    }

    /// Makes a user who has neither a policy nor a key, unless the user exists.
    pub async fn create(&self, user: &str) -> Result<(), Status> {
        let created = self.iam.create_user().user_name(user).send().await;
        tolerating(EXISTS, created)
            .map(drop)
            .map_err(failed("CreateUser"))
    }

    /// Returns `known` if that key still works, and otherwise adds a key.
    ///
    /// Any key that the user has may be in a Secret, so none is ended and none changes its scope.
    pub async fn grant(
        &self,
        user: &str,
        scope: &Scope,
        known: Option<Key>,
    ) -> Result<Key, Status> {
        let (stored, keys) = (self.policy(user).await?, self.keys(user).await?);
        if stored.as_ref().is_some_and(|it| it.scope() != Some(scope)) {
            // Not ALREADY_EXISTS, which crashes upstream's sidecar.
            if !keys.is_empty() {
                return Err(Status::failed_precondition(format!(
                    "account {user} has a key for another bucket or accessPolicy: revoke it first"
                )));
            }
            self.remove(user).await?;
        }
        self.create(user).await?;
        // The policy comes before the key: on some stores a user without one may do anything.
        let equip = async {
            match stored {
                Some(Stored::Outdated(_)) => self.replace_policy(user, scope).await?,
                _ => self.set_policy(user, scope).await?,
            }
            let works = |key: &Key| {
                keys.iter().any(|listed| {
                    listed.access_key_id() == Some(&key.id)
                        && listed.status() != Some(&StatusType::Inactive)
                })
            };
            match known.filter(works) {
                Some(key) => Ok(key),
                None => self.add_key(user).await,
            }
        };
        equip.await.map_err(half_done)
    }

    async fn add_key(&self, user: &str) -> Result<Key, Status> {
        // A retry could make a second key that nobody is told of.
        let once = aws_sdk_iam::Config::builder().retry_config(RetryConfig::disabled());
        let request = self.iam.create_access_key().user_name(user).customize();
        let made = request.config_override(once).send().await;
        let made = tolerating(&["LimitExceeded"], made).map_err(failed("CreateAccessKey"))?;
        let made = made.ok_or_else(|| {
            Status::resource_exhausted(format!(
                "account {user} has as many keys as the store allows (LimitExceeded), and any of them may be in use: delete its BucketAccess and make a new one"
            ))
        })?;
        let key = made.access_key.map(|key| Key {
            id: key.access_key_id,
            secret: key.secret_access_key,
        });
        key.ok_or_else(|| Status::internal("CreateAccessKey returned no key"))
    }

    /// Ends the user's keys, and removes the user and its policy.
    ///
    /// The keys go first, because on some stores they outlive their user. The managed policy goes
    /// last: SeaweedFS lets a key make more keys for its user, and one that is made meanwhile
    /// must be left with a policy that allows nothing, not with no policy.
    pub async fn remove(&self, user: &str) -> Result<(), Status> {
        for key in self.keys(user).await? {
            let request = self.iam.delete_access_key().user_name(user);
            let deleted = request.set_access_key_id(key.access_key_id).send().await;
            tolerating(MISSING, deleted).map_err(failed("DeleteAccessKey"))?;
        }
        self.delete_inline_policy(user).await?;
        let deleted = self.iam.delete_user().user_name(user).send().await;
        tolerating(MISSING, deleted).map_err(failed("DeleteUser"))?;
        if self.dialect().await? == Dialect::SeaweedFs {
            let request = self.iam.delete_policy().policy_arn(managed_arn(user));
            tolerating(MISSING, request.send().await).map_err(failed("DeletePolicy"))?;
        }
        Ok(())
    }

    async fn keys(&self, user: &str) -> Result<Vec<AccessKeyMetadata>, Status> {
        let listing = self.iam.list_access_keys().user_name(user);
        let listed = listing.into_paginator().items().send().try_collect().await;
        let keys = tolerating(MISSING, listed).map_err(failed("ListAccessKeys"))?;
        Ok(keys.unwrap_or_default())
    }

    /// The policy that the store holds for this user, if it has one.
    pub async fn policy(&self, user: &str) -> Result<Option<Stored>, Status> {
        let dialect = self.dialect().await?;
        let request = self.iam.get_user_policy().user_name(user);
        let inline = request.policy_name(INLINE_POLICY).send().await;
        let inline = tolerating(MISSING, inline).map_err(failed("GetUserPolicy"))?;
        let inline = inline.map(|found| Stored::read(&found.policy_document, dialect));
        // On SeaweedFS an inline policy is deleted last, so it also shows an unfinished update.
        if inline.is_some() || dialect == Dialect::Standard {
            return Ok(inline);
        }
        let request = self.iam.get_policy_version().policy_arn(managed_arn(user));
        let managed = tolerating(MISSING, request.version_id("v1").send().await);
        let managed = managed.map_err(failed("GetPolicyVersion"))?;
        let document = managed.and_then(|found| found.policy_version?.document);
        Ok(document.map(|document| Stored::read(&document, dialect)))
    }

    /// Replaces an outdated policy. The user's keys work throughout.
    pub async fn replace_policy(&self, user: &str, scope: &Scope) -> Result<(), Status> {
        self.set_policy(user, scope).await?;
        match self.dialect().await? {
            Dialect::SeaweedFs => self.delete_inline_policy(user).await,
            Dialect::Standard => Ok(()),
        }
    }

    /// Ceph has only inline policies, and SeaweedFS applies only managed ones as they are written.
    async fn set_policy(&self, user: &str, scope: &Scope) -> Result<(), Status> {
        let dialect = self.dialect().await?;
        let document = scope.document(dialect);
        if dialect == Dialect::Standard {
            let request = self.iam.put_user_policy().user_name(user);
            let request = request.policy_name(INLINE_POLICY).policy_document(document);
            let put = request.send().await;
            return put.map(drop).map_err(failed("PutUserPolicy"));
        }
        let request = self.iam.create_policy().policy_name(user);
        let created = request.policy_document(document).send().await;
        tolerating(EXISTS, created).map_err(failed("CreatePolicy"))?;
        let request = self.iam.attach_user_policy().user_name(user);
        let attached = request.policy_arn(managed_arn(user)).send().await;
        attached.map(drop).map_err(failed("AttachUserPolicy"))
    }

    async fn delete_inline_policy(&self, user: &str) -> Result<(), Status> {
        let request = self.iam.delete_user_policy().user_name(user);
        let deleted = request.policy_name(INLINE_POLICY).send().await;
        tolerating(MISSING, deleted)
            .map(drop)
            .map_err(failed("DeleteUserPolicy"))
    }
}

/// A managed policy has its user's name. SeaweedFS's ARNs have no account ID.
fn managed_arn(user: &str) -> String {
    format!("arn:aws:iam:::policy/{user}")
}
