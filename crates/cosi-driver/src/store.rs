//! The calls to S3 and IAM.

use std::error::Error;

use aws_config::SdkConfig;
use aws_sdk_iam::types::AccessKey;
use aws_sdk_s3::{
    error::{ProvideErrorMetadata, SdkError},
    types::{BucketLocationConstraint, CreateBucketConfiguration, Tag, Tagging},
};
use tonic::{Code, Status};

/// Tells a repeated create from a bucket that someone else made.
const OWNER_TAG: &str = "flotilla/driver";
/// Fixed, because not every store can list a user's policies.
const POLICY: &str = "cosi-bucket-access";

pub struct Store {
    s3: aws_sdk_s3::Client,
    iam: aws_sdk_iam::Client,
    owner: String,
    pub region: String,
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
            s3: aws_sdk_s3::Client::from_conf(s3.build()),
            iam: aws_sdk_iam::Client::new(config),
            owner: owner.into(),
            public_url: public_url
                .or(custom_url)
                .unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")),
            region,
        }
    }

    pub async fn create_bucket(&self, name: &str) -> Result<(), Status> {
        // Some stores answer OK to creating a bucket that the caller already has.
        if self.has_bucket(name).await? {
            return self.ensure_ours(name).await;
        }
        let location = (self.region != "us-east-1").then(|| {
            CreateBucketConfiguration::builder()
                .location_constraint(BucketLocationConstraint::from(self.region.as_str()))
                .build()
        });
        // After the SDK's own retry, a conflict may be with our first try: its outcome is unknown.
        let created = self
            .s3
            .create_bucket()
            .bucket(name)
            .set_create_bucket_configuration(location)
            .send()
            .await;
        created.map_err(failed("CreateBucket"))?;
        self.tag(name).await
    }

    async fn tag(&self, name: &str) -> Result<(), Status> {
        let tag = Tag::builder().key(OWNER_TAG).value(&self.owner).build();
        let tagging = tag
            .and_then(|tag| Tagging::builder().tag_set(tag).build())
            .map_err(|error| Status::internal(error.to_string()))?;
        let tagged = self
            .s3
            .put_bucket_tagging()
            .bucket(name)
            .tagging(tagging)
            .send()
            .await;
        tolerating(&["NotImplemented"], tagged)
            .map(drop)
            .map_err(failed("PutBucketTagging"))
            .map_err(half_done)
    }

    pub async fn delete_bucket(&self, name: &str) -> Result<(), Status> {
        let deleted = self.s3.delete_bucket().bucket(name).send().await;
        tolerating(&["NoSuchBucket"], deleted)
            .map(drop)
            .map_err(failed("DeleteBucket"))
    }

    /// The policy comes before the key: on some stores a user without one may do anything.
    pub async fn grant(&self, bucket: &str, user: &str, policy: &str) -> Result<AccessKey, Status> {
        if !self.has_bucket(bucket).await? {
            return Err(Status::not_found(format!(
                "the store has no bucket {bucket}"
            )));
        }
        let created = self.iam.create_user().user_name(user).send().await;
        tolerating(&["EntityAlreadyExists"], created).map_err(failed("CreateUser"))?;
        let equip = async {
            let limited = self
                .iam
                .put_user_policy()
                .user_name(user)
                .policy_name(POLICY)
                .policy_document(policy)
                .send()
                .await;
            limited.map_err(failed("PutUserPolicy"))?;
            self.delete_keys(user).await?;
            // A retry could make a second key that nobody is told of.
            let once = aws_sdk_iam::Config::builder()
                .retry_config(aws_config::retry::RetryConfig::disabled());
            let made = self
                .iam
                .create_access_key()
                .user_name(user)
                .customize()
                .config_override(once)
                .send()
                .await;
            made.map_err(failed("CreateAccessKey"))?
                .access_key
                .ok_or_else(|| Status::internal("CreateAccessKey returned no key"))
        };
        equip.await.map_err(half_done)
    }

    /// Keys, policy, user: in any other order some stores leave the key working.
    pub async fn revoke(&self, user: &str) -> Result<(), Status> {
        self.delete_keys(user).await?;
        let deleted = self
            .iam
            .delete_user_policy()
            .user_name(user)
            .policy_name(POLICY)
            .send()
            .await;
        tolerating(&["NoSuchEntity"], deleted).map_err(failed("DeleteUserPolicy"))?;
        let deleted = self.iam.delete_user().user_name(user).send().await;
        tolerating(&["NoSuchEntity"], deleted)
            .map(drop)
            .map_err(failed("DeleteUser"))
    }

    async fn delete_keys(&self, user: &str) -> Result<(), Status> {
        let listed = self
            .iam
            .list_access_keys()
            .user_name(user)
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await;
        let keys = tolerating(&["NoSuchEntity"], listed).map_err(failed("ListAccessKeys"))?;
        for key in keys.into_iter().flatten() {
            let deleted = self
                .iam
                .delete_access_key()
                .user_name(user)
                .set_access_key_id(key.access_key_id)
                .send()
                .await;
            tolerating(&["NoSuchEntity"], deleted).map_err(failed("DeleteAccessKey"))?;
        }
        Ok(())
    }

    async fn has_bucket(&self, name: &str) -> Result<bool, Status> {
        let head = self.s3.head_bucket().bucket(name).send().await;
        Ok(tolerating(&["NotFound", "NoSuchBucket"], head)
            .map_err(failed("HeadBucket"))?
            .is_some())
    }

    async fn ensure_ours(&self, name: &str) -> Result<(), Status> {
        let tags = self.s3.get_bucket_tagging().bucket(name).send().await;
        let tags = tolerating(&["NoSuchTagSet", "NotImplemented"], tags)
            .map_err(failed("GetBucketTagging"))?;
        let tags = tags.as_ref().map_or(&[][..], |tags| tags.tag_set());
        let is_ours = |tag: &Tag| tag.key() == OWNER_TAG && tag.value() == self.owner;
        if tags.iter().any(is_ours) {
            return Ok(());
        }
        // What a create leaves that stops before the tag. Nobody else would pick a claim's UID.
        if tags.is_empty() && ends_in_uid(name) && self.is_empty(name).await? {
            return self.tag(name).await;
        }
        Err(Status::already_exists(format!(
            "bucket {name} exists and lacks this driver's tag"
        )))
    }

    async fn is_empty(&self, name: &str) -> Result<bool, Status> {
        let listed = self.s3.list_objects_v2().bucket(name).max_keys(1).send();
        let listed = listed.await.map_err(failed("ListObjectsV2"))?;
        Ok(listed.contents().is_empty())
    }
}

fn ends_in_uid(name: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let shape = |c: u8| if c.is_ascii_hexdigit() { b'x' } else { c };
    let start = name.len().saturating_sub(SHAPE.len());
    let end = &name.as_bytes()[start..];
    !end.contains(&b'x') && end.iter().copied().map(shape).eq(SHAPE.iter().copied())
}

fn tolerating<T, E: ProvideErrorMetadata>(
    codes: &[&str],
    outcome: Result<T, E>,
) -> Result<Option<T>, E> {
    match outcome {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Never quotes the reply, which can hold a key or echo a signature.
fn failed<E: ProvideErrorMetadata + Error + 'static>(
    call: &'static str,
) -> impl FnOnce(SdkError<E>) -> Status {
    move |error| {
        let Some(status) = error
            .raw_response()
            .map(|response| response.status().as_u16())
        else {
            let root =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
            return Status::unavailable(format!(
                "{call}: {}",
                root.map(ToString::to_string).unwrap_or_default()
            ));
        };
        let name = error.code().unwrap_or("no error code");
        let code = match (name, status) {
            ("BucketNotEmpty", _) => Code::FailedPrecondition,
            ("InvalidBucketName", _) => Code::InvalidArgument,
            (_, 401) => Code::Unauthenticated,
            (_, 403) => Code::PermissionDenied,
            _ => Code::Unavailable,
        };
        Status::new(
            code,
            format!("{call}: the store answered {status} ({name})"),
        )
    }
}

/// Something exists by now, so the caller must not take this for a clean refusal.
fn half_done(status: Status) -> Status {
    Status::unavailable(status.message())
}
