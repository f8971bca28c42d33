//! Users, their policies and their keys, through IAM.

use aws_config::{SdkConfig, retry::RetryConfig};
use aws_sdk_iam::{
    error::ProvideErrorMetadata,
    types::{AccessKeyMetadata, StatusType, User},
};
use tokio::sync::OnceCell;
use tonic::{Status, async_trait};

use super::{
    Accounts, Key,
    error::{failed, half_done, has_other_scope, tolerating, untouched},
};
use crate::policy::{self, DEFAULT_PARTITION, Dialect, Mode, Scope, Stored};

/// Fixed, because not every store can list a user's policies.
const INLINE_POLICY: &str = "cosi-bucket-access";
/// No grant can make this user, since account names have no dots.
const ABSENT_USER: &str = "ba-no.such.user";
const MISSING: &[&str] = &["NoSuchEntity"];
const EXISTS: &[&str] = &["EntityAlreadyExists"];

pub struct Iam {
    iam: aws_sdk_iam::Client,
    s3: aws_sdk_s3::Client,
    user_path: Option<String>,
    /// The ARN of the users' permissions boundary.
    boundary: Option<String>,
    dialect: OnceCell<Dialect>,
    partition: OnceCell<String>,
}

impl Iam {
    pub fn new(
        config: &SdkConfig,
        s3: aws_sdk_s3::Client,
        user_path: Option<String>,
        boundary: Option<String>,
    ) -> Self {
        Self {
            iam: aws_sdk_iam::Client::new(config),
            s3,
            user_path,
            boundary,
            dialect: OnceCell::new(),
            partition: OnceCell::new(),
        }
    }

    /// Makes a user who has neither a policy nor a key, unless the user exists.
    async fn create(&self, user: &str) -> Result<(), Status> {
        let request = self.iam.create_user().user_name(user);
        let request = request.set_path(self.user_path.clone());
        let created = request.set_permissions_boundary(self.boundary.clone());
        let created = tolerating(EXISTS, created.send().await).map_err(failed("CreateUser"))?;
        if let Some(created) = created {
            let partition = async || partition_of(created.user);
            self.partition.get_or_init(partition).await;
        }
        Ok(())
    }

    /// The partition in the ARNs of the store's users. A region's name would not tell it, since a
    /// store other than AWS can have any.
    async fn partition(&self, user: &str) -> Result<&str, Status> {
        let ask = async || {
            let found = self.iam.get_user().user_name(user).send().await;
            found.map(|found| partition_of(found.user))
        };
        // An admin whose rights were cut to fit an earlier version lacks this one.
        let found = tolerating(&["AccessDenied"], self.partition.get_or_try_init(ask).await);
        let found = found.map_err(failed("GetUser"))?;
        Ok(found.map_or(DEFAULT_PARTITION, String::as_str))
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

    async fn keys(&self, user: &str) -> Result<Vec<AccessKeyMetadata>, Status> {
        let listing = self.iam.list_access_keys().user_name(user);
        let listed = listing.into_paginator().items().send().try_collect().await;
        let keys = tolerating(MISSING, listed).map_err(failed("ListAccessKeys"))?;
        Ok(keys.unwrap_or_default())
    }

    /// The policy that the store holds for this user, if it has one.
    async fn policy(&self, user: &str) -> Result<Option<Stored>, Status> {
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
    async fn replace_policy(&self, user: &str, scope: &Scope) -> Result<(), Status> {
        self.set_policy(user, scope).await?;
        match self.dialect().await? {
            Dialect::SeaweedFs => self.delete_inline_policy(user).await,
            _ => Ok(()),
        }
    }

    /// Ceph has only inline policies, and SeaweedFS applies only managed ones as they are written.
    async fn set_policy(&self, user: &str, scope: &Scope) -> Result<(), Status> {
        let dialect = self.dialect().await?;
        if dialect == Dialect::Standard {
            let document = scope.document(dialect, self.partition(user).await?);
            let request = self.iam.put_user_policy().user_name(user);
            let request = request.policy_name(INLINE_POLICY).policy_document(document);
            let put = request.send().await;
            return put.map(drop).map_err(failed("PutUserPolicy"));
        }
        let document = scope.document(dialect, DEFAULT_PARTITION);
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

    /// Keeps keys of this scope from the bucket's settings, where their own policy is not enough.
    async fn protect_settings(&self, scope: &Scope) -> Result<(), Status> {
        if scope.mode == Mode::ReadWrite && self.dialect().await? == Dialect::SeaweedFs {
            self.add_prefix_guard(&scope.bucket).await?;
        }
        Ok(())
    }

    /// Adds [`policy::with_prefix_guard`]'s statement to the bucket's policy, unless it is there.
    async fn add_prefix_guard(&self, name: &str) -> Result<(), Status> {
        let found = self.s3.get_bucket_policy().bucket(name).send().await;
        let found = match found {
            Ok(found) => found.policy,
            Err(error) => match error.code() {
                Some("NoSuchBucketPolicy") => None,
                Some("NoSuchBucket") => return Ok(()),
                _ => return Err(failed("GetBucketPolicy")(error)),
            },
        };
        let guarded = policy::with_prefix_guard(name, found.as_deref()).map_err(|error| {
            Status::failed_precondition(format!("cannot read the policy of bucket {name}: {error}"))
        })?;
        let Some(guarded) = guarded else {
            return Ok(());
        };
        let put = self.s3.put_bucket_policy().bucket(name).policy(guarded);
        put.send().await.map_err(failed("PutBucketPolicy"))?;
        if found.is_some() {
            tracing::warn!(
                bucket = name,
                "the bucket has a policy that the driver did not write: make sure that no tenant did"
            );
        }
        Ok(())
    }
}

#[async_trait]
impl Accounts for Iam {
    async fn verify(&self) -> Result<(), Status> {
        self.dialect().await.map(drop)
    }

    /// SeaweedFS names itself in a header. Since a proxy may replace that, it is also known by
    /// listing the keys of a user that does not exist, which standard IAM refuses.
    async fn dialect(&self) -> Result<Dialect, Status> {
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

    async fn names(&self) -> Result<Vec<String>, Status> {
        let users = self.iam.list_users().into_paginator().items().send();
        let users = users.try_collect().await.map_err(failed("ListUsers"))?;
        Ok(users.into_iter().map(|user| user.user_name).collect())
    }

    async fn reserve(&self, user: &str) -> Result<(), Status> {
        self.create(user).await
    }

    async fn grant(&self, user: &str, scope: &Scope, known: Option<Key>) -> Result<Key, Status> {
        self.protect_settings(scope).await.map_err(untouched)?;
        let stored = self.policy(user).await.map_err(untouched)?;
        let keys = self.keys(user).await.map_err(untouched)?;
        if stored.as_ref().is_some_and(|it| it.scope() != Some(scope)) {
            if !keys.is_empty() {
                return Err(has_other_scope(user));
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

    /// The keys go first, because on some stores they outlive their user. The managed policy goes
    /// last: SeaweedFS lets a key make more keys for its user, and one that is made meanwhile
    /// must be left with a policy that allows nothing, not with no policy.
    async fn remove(&self, user: &str) -> Result<bool, Status> {
        for key in self.keys(user).await? {
            let request = self.iam.delete_access_key().user_name(user);
            let deleted = request.set_access_key_id(key.access_key_id).send().await;
            tolerating(MISSING, deleted).map_err(failed("DeleteAccessKey"))?;
        }
        self.delete_inline_policy(user).await?;
        let deleted = self.iam.delete_user().user_name(user).send().await;
        let deleted = tolerating(MISSING, deleted).map_err(failed("DeleteUser"))?;
        if self.dialect().await? == Dialect::SeaweedFs {
            let request = self.iam.delete_policy().policy_arn(managed_arn(user));
            tolerating(MISSING, request.send().await).map_err(failed("DeletePolicy"))?;
        }
        Ok(deleted.is_some())
    }

    async fn update(&self, user: &str) -> Result<(), Status> {
        match self.policy(user).await? {
            // The user's policy comes first, because a tenant may have made the bucket's unreadable.
            Some(Stored::Outdated(scope)) => {
                self.replace_policy(user, &scope).await?;
                tracing::info!(user, "replaced an outdated policy");
                self.protect_settings(&scope).await
            }
            Some(Stored::Current(scope)) => self.protect_settings(&scope).await,
            Some(Stored::Foreign) => {
                tracing::warn!(user, "the driver did not write this policy, and leaves it");
                Ok(())
            }
            None => Ok(()),
        }
    }
}

fn partition_of(user: Option<User>) -> String {
    let partition = user.as_ref().and_then(|user| user.arn.split(':').nth(1));
    let partition = partition.filter(|it| it.starts_with(DEFAULT_PARTITION));
    partition.unwrap_or(DEFAULT_PARTITION).to_owned()
}

/// A managed policy has its user's name. SeaweedFS's ARNs have no account ID.
fn managed_arn(user: &str) -> String {
    format!("arn:aws:iam:::policy/{user}")
}
