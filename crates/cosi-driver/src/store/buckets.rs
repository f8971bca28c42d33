//! Buckets, through S3.

use aws_sdk_s3::{
    config::{Credentials, IdentityCache},
    error::ProvideErrorMetadata,
    operation::list_object_versions::ListObjectVersionsOutput,
    types::{BucketLocationConstraint, CreateBucketConfiguration, Tag, Tagging},
};
use tonic::Status;

use super::{
    Key,
    error::{failed, half_done, tolerating},
};
use crate::policy;

/// Tells a repeated create from a bucket that someone else made.
const OWNER_TAG: &str = "flotilla/driver";

pub struct Buckets {
    pub s3: aws_sdk_s3::Client,
    /// The driver's name.
    pub owner: String,
    pub region: String,
}

impl Buckets {
    /// A client that signs with a granted key in place of the administrator's.
    pub fn client_for(&self, key: &Key) -> aws_sdk_s3::Client {
        let credentials = Credentials::new(&key.id, &key.secret, None, None, "granted");
        let config = self.s3.config().to_builder();
        let config = config
            .credentials_provider(credentials)
            .identity_cache(IdentityCache::no_cache());
        aws_sdk_s3::Client::from_conf(config.build())
    }

    pub async fn create(&self, name: &str) -> Result<(), Status> {
        // Some stores answer OK to creating a bucket that the caller already has.
        if self.exists(name).await? {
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

    /// The driver looks for objects itself, because SeaweedFS deletes a full bucket by default.
    pub async fn delete(&self, name: &str) -> Result<(), Status> {
        if !self.is_empty(name).await? {
            return Err(Status::failed_precondition(format!(
                "bucket {name} holds objects or versions of objects (BucketNotEmpty)"
            )));
        }
        let deleted = self.s3.delete_bucket().bucket(name).send().await;
        tolerating(&["NoSuchBucket"], deleted)
            .map(drop)
            .map_err(failed("DeleteBucket"))
    }

    /// Adds [`policy::with_prefix_guard`]'s statement to the bucket's policy, unless it is there.
    pub async fn add_prefix_guard(&self, name: &str) -> Result<(), Status> {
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

    pub async fn exists(&self, name: &str) -> Result<bool, Status> {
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

    /// A bucket that does not exist counts as empty.
    async fn is_empty(&self, name: &str) -> Result<bool, Status> {
        let listing = self.s3.list_objects_v2().bucket(name);
        let mut pages = listing.into_paginator().send();
        // A page may be empty although more follow.
        while let Some(page) = pages.next().await {
            match tolerating(&["NoSuchBucket"], page).map_err(failed("ListObjectsV2"))? {
                Some(page) if page.contents().is_empty() => {}
                Some(_) => return Ok(false),
                None => return Ok(true),
            }
        }
        Ok(self.first_versions(name).await?.is_none())
    }

    /// The first page that lists a version or a delete marker, if there is one.
    pub async fn first_versions(
        &self,
        name: &str,
    ) -> Result<Option<ListObjectVersionsOutput>, Status> {
        let mut marker = (None, None);
        loop {
            let listing = self.s3.list_object_versions().bucket(name);
            let listing = listing
                .set_key_marker(marker.0.clone())
                .set_version_id_marker(marker.1.clone());
            let page = tolerating(&["NoSuchBucket", "NotImplemented"], listing.send().await);
            let Some(page) = page.map_err(failed("ListObjectVersions"))? else {
                return Ok(None);
            };
            if !page.versions().is_empty() || !page.delete_markers().is_empty() {
                return Ok(Some(page));
            }
            if page.is_truncated != Some(true) {
                return Ok(None);
            }
            let next = (page.next_key_marker, page.next_version_id_marker);
            if next == marker || next.0.is_none() {
                return Err(Status::unavailable(
                    "ListObjectVersions: the store names no next page",
                ));
            }
            marker = next;
        }
    }
}

fn ends_in_uid(name: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let shape = |c: u8| if c.is_ascii_hexdigit() { b'x' } else { c };
    let start = name.len().saturating_sub(SHAPE.len());
    let end = &name.as_bytes()[start..];
    !end.contains(&b'x') && end.iter().copied().map(shape).eq(SHAPE.iter().copied())
}
