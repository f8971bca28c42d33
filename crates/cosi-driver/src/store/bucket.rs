//! The contents and the settings of one bucket, through S3.

use std::time::Duration;

use aws_sdk_s3::{
    Client,
    config::{Credentials, IdentityCache, Region, http::HttpRequest},
    types::{
        AbortIncompleteMultipartUpload, BucketLifecycleConfiguration, BucketVersioningStatus,
        Delete, EncodingType, ExpirationStatus, LifecycleExpiration, LifecycleRule,
        LifecycleRuleFilter, NoncurrentVersionExpiration, ObjectIdentifier,
        VersioningConfiguration,
    },
};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;
use tonic::{Code, Status};

use super::{
    Key,
    error::{failed, invalid, tolerating},
};

const KEY_PAUSE: Duration = Duration::from_millis(250);
/// The most that one DeleteObjects takes.
const BATCH: usize = 1000;

/// An object's key, and the ID of a version or of a delete marker.
type Entry = (Option<String>, Option<String>);

#[derive(Clone)]
pub struct Bucket {
    pub name: String,
    /// Signs for the bucket's region.
    pub s3: Client,
}

impl Bucket {
    pub fn new(name: &str, s3: &Client) -> Self {
        let (name, s3) = (name.into(), s3.clone());
        Self { name, s3 }
    }

    pub fn region(&self) -> &str {
        self.s3.config().region().map_or("", Region::as_ref)
    }

    pub fn in_region(&self, region: &str) -> Self {
        let config = self.s3.config().to_builder();
        let config = config.region(Region::new(region.to_owned()));
        Self::new(&self.name, &Client::from_conf(config.build()))
    }

    /// Signs with this key in place of the administrator's.
    pub fn with_key(&self, key: &Key) -> Self {
        let credentials = Credentials::new(&key.id, &key.secret, None, None, "granted");
        let config = self.s3.config().to_builder();
        let config = config
            .credentials_provider(credentials)
            .identity_cache(IdentityCache::no_cache());
        Self::new(&self.name, &Client::from_conf(config.build()))
    }

    /// Returns once the store no longer refuses the key.
    pub async fn wait_for(&self, key: &Key) {
        let listing = self.with_key(key).s3.list_objects_v2();
        let listing = listing.bucket(&self.name).max_keys(1);
        while let Err(error) = listing.clone().send().await {
            if failed("ListObjectsV2")(error).code() != Code::PermissionDenied {
                break;
            }
            tokio::time::sleep(KEY_PAUSE).await;
        }
    }

    pub async fn keep_versions(&self) -> Result<(), Status> {
        let enabled = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled);
        let request = self.s3.put_bucket_versioning().bucket(&self.name);
        let put = request.versioning_configuration(enabled.build()).send();
        put.await.map(drop).map_err(failed("PutBucketVersioning"))
    }

    pub async fn set_expiry(&self, days: i32, has_versions: bool) -> Result<(), Status> {
        let old_versions = NoncurrentVersionExpiration::builder().noncurrent_days(days);
        let uploads = AbortIncompleteMultipartUpload::builder().days_after_initiation(days);
        let rule = LifecycleRule::builder()
            .id("flotilla-expiry")
            .status(ExpirationStatus::Enabled)
            .filter(LifecycleRuleFilter::builder().prefix("").build())
            .expiration(LifecycleExpiration::builder().days(days).build())
            .set_noncurrent_version_expiration(has_versions.then(|| old_versions.build()))
            .abort_incomplete_multipart_upload(uploads.build());
        self.set_rules(vec![rule.build().map_err(invalid)?]).await
    }

    pub async fn rules(&self) -> Result<Vec<LifecycleRule>, Status> {
        let request = self.s3.get_bucket_lifecycle_configuration();
        let found = request.bucket(&self.name).send().await;
        // Garage's answer for a bucket without rules has no error code.
        let reply = found.as_ref().err().and_then(|error| error.raw_response());
        if reply.is_some_and(|reply| matches!(reply.status().as_u16(), 204 | 404)) {
            return Ok(Vec::new());
        }
        let found = found.map_err(failed("GetBucketLifecycleConfiguration"))?;
        Ok(found.rules.unwrap_or_default())
    }

    pub async fn set_rules(&self, rules: Vec<LifecycleRule>) -> Result<(), Status> {
        let rules = BucketLifecycleConfiguration::builder().set_rules(Some(rules));
        let request = self.s3.put_bucket_lifecycle_configuration();
        let request = request.lifecycle_configuration(rules.build().map_err(invalid)?);
        let request = request.bucket(&self.name).customize();
        let put = request.mutate_request(add_md5).send().await;
        put.map(drop)
            .map_err(failed("PutBucketLifecycleConfiguration"))
    }

    pub async fn remove_expiry(&self) -> Result<(), Status> {
        let request = self.s3.delete_bucket_lifecycle().bucket(&self.name);
        let deleted = request.send().await;
        deleted.map(drop).map_err(failed("DeleteBucketLifecycle"))
    }

    /// Unfinished uploads do not count. A bucket that does not exist is empty.
    pub async fn is_empty(&self) -> Result<bool, Status> {
        Ok(self.first_objects().await?.is_empty() && self.first_versions().await?.is_empty())
    }

    /// Deletes every unfinished upload, object, version and delete marker.
    pub async fn empty(&self) -> Result<(), Status> {
        self.abort_uploads().await?;
        let (mut last, mut last_versions) = (Vec::new(), Vec::new());
        loop {
            // Deleting an object of a versioned bucket would only add a marker, so versions go
            // first. But SeaweedFS garbles control characters when it lists those.
            let versions = self.first_versions().await?;
            let entries = match versions.is_empty() || versions == last_versions {
                true => self.first_objects().await?,
                false => versions.clone(),
            };
            if entries.is_empty() && versions.is_empty() {
                return self.delete_folders().await;
            }
            if entries.is_empty() || entries == last {
                return Err(Status::failed_precondition(format!(
                    "cannot empty bucket {}: the store lists objects that it claims to have deleted",
                    self.name
                )));
            }
            for batch in entries.chunks(BATCH) {
                self.delete_entries(batch).await?;
            }
            (last, last_versions) = (entries, versions);
        }
    }

    /// SeaweedFS keeps the folders of deleted objects, and may refuse to delete a bucket with one.
    async fn delete_folders(&self) -> Result<(), Status> {
        let (mut unlisted, mut folders) = (vec![String::new()], Vec::new());
        while let Some(parent) = unlisted.pop() {
            let listing = self.s3.list_objects_v2().bucket(&self.name);
            let listing = listing.encoding_type(EncodingType::Url);
            let pages = listing.prefix(&parent).delimiter("/").into_paginator();
            let pages = pages.send().try_collect().await;
            let pages = pages.map_err(failed("ListObjectsV2"))?.into_iter();
            let children = pages.flat_map(|page| {
                let children = page.common_prefixes.into_iter().flatten();
                children.filter_map(move |child| decoded(child.prefix, &page.encoding_type))
            });
            for child in children.filter(|child| child.len() > parent.len()) {
                // Without a version, a versioned bucket would get a delete marker.
                folders.push((Some(child.clone()), Some("null".into())));
                unlisted.push(child);
            }
        }
        folders.reverse();
        for batch in folders.chunks(BATCH) {
            self.delete_entries(batch).await?;
        }
        Ok(())
    }

    async fn delete_entries(&self, entries: &[Entry]) -> Result<(), Status> {
        let is_single = |(key, _): &Entry| key.as_deref().is_some_and(needs_url);
        let (singles, batch): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_single);
        for (key, version) in singles {
            let request = self.s3.delete_object().bucket(&self.name).set_key(key);
            let deleted = request.set_version_id(version).send().await;
            deleted.map_err(failed("DeleteObject"))?;
        }
        if batch.is_empty() {
            return Ok(());
        }
        // The keys are a tenant's text. In the body of a request, no `../` makes them another path.
        let objects = batch.into_iter().map(|(key, version)| {
            let object = ObjectIdentifier::builder().set_key(key);
            object.set_version_id(version).build()
        });
        let objects = objects.collect::<Result<_, _>>().map_err(invalid)?;
        let delete = Delete::builder().set_objects(Some(objects)).quiet(true);
        let request = self.s3.delete_objects().bucket(&self.name);
        let request = request.delete(delete.build().map_err(invalid)?).customize();
        let reply = request.mutate_request(add_md5).send().await;
        match reply.map_err(failed("DeleteObjects"))?.errors() {
            [] => Ok(()),
            [first, ..] => Err(Status::failed_precondition(format!(
                "cannot empty bucket {}: the store keeps an object ({:.80})",
                self.name,
                first.code().unwrap_or("no error code")
            ))),
        }
    }

    /// Goes through the listing once, because some releases of MinIO list every bucket's uploads.
    async fn abort_uploads(&self) -> Result<(), Status> {
        let mut marker = (None, None);
        loop {
            let listing = self.s3.list_multipart_uploads().bucket(&self.name);
            let listing = listing
                .encoding_type(EncodingType::Url)
                .set_key_marker(marker.0.clone())
                .set_upload_id_marker(marker.1.clone());
            let page = listing.send().await;
            let page = page.map_err(failed("ListMultipartUploads"))?;
            for upload in page.uploads.into_iter().flatten() {
                let abort = self.s3.abort_multipart_upload().bucket(&self.name);
                let abort = abort.set_key(decoded(upload.key, &page.encoding_type));
                let aborted = abort.set_upload_id(upload.upload_id).send().await;
                tolerating(&["NoSuchUpload"], aborted).map_err(failed("AbortMultipartUpload"))?;
            }
            let next_key = decoded(page.next_key_marker, &page.encoding_type);
            let next = (next_key, page.next_upload_id_marker);
            if page.is_truncated != Some(true) || next == marker {
                return Ok(());
            }
            marker = next;
        }
    }

    /// The first page that lists an object. A page may be empty although more follow.
    async fn first_objects(&self) -> Result<Vec<Entry>, Status> {
        let listing = self.s3.list_objects_v2().bucket(&self.name);
        let mut pages = listing
            .encoding_type(EncodingType::Url)
            .into_paginator()
            .send();
        while let Some(page) = pages.next().await {
            let page = tolerating(&["NoSuchBucket"], page).map_err(failed("ListObjectsV2"))?;
            let Some(page) = page else { break };
            let objects = page.contents.into_iter().flatten();
            let entries = objects.map(|it| (decoded(it.key, &page.encoding_type), None));
            let entries = Vec::from_iter(entries);
            if !entries.is_empty() {
                return Ok(entries);
            }
        }
        Ok(Vec::new())
    }

    /// The first page that lists a version or a delete marker.
    async fn first_versions(&self) -> Result<Vec<Entry>, Status> {
        let mut marker = (None, None);
        loop {
            let listing = self.s3.list_object_versions().bucket(&self.name);
            let listing = listing
                .encoding_type(EncodingType::Url)
                .set_key_marker(marker.0.clone())
                .set_version_id_marker(marker.1.clone());
            let page = tolerating(&["NoSuchBucket", "NotImplemented"], listing.send().await);
            let Some(page) = page.map_err(failed("ListObjectVersions"))? else {
                return Ok(Vec::new());
            };
            let name = |key| decoded(key, &page.encoding_type);
            let versions = page.versions.into_iter().flatten();
            let markers = page.delete_markers.into_iter().flatten();
            let mut entries = Vec::from_iter(versions.map(|it| (name(it.key), it.version_id)));
            entries.extend(markers.map(|it| (name(it.key), it.version_id)));
            if !entries.is_empty() || page.is_truncated != Some(true) {
                return Ok(entries);
            }
            let next = (name(page.next_key_marker), page.next_version_id_marker);
            if next == marker || next.0.is_none() {
                return Err(Status::unavailable(
                    "ListObjectVersions: the store names no next page",
                ));
            }
            marker = next;
        }
    }
}

/// The SDK sends a CRC32, but stores from before 2025 demand an MD5 for these calls.
fn add_md5(request: &mut HttpRequest) {
    let digest = Md5::digest(request.body().bytes().unwrap_or_default());
    let digest = BASE64_STANDARD.encode(digest);
    request.headers_mut().insert("content-md5", digest);
}

/// Listings are asked to encode names, since XML cannot carry every character. Not every store does.
fn decoded(name: Option<String>, encoding: &Option<EncodingType>) -> Option<String> {
    match encoding {
        Some(EncodingType::Url) => {
            let name = name?.replace('+', " ");
            Some(percent_decode_str(&name).decode_utf8_lossy().into_owned())
        }
        _ => name,
    }
}

/// Whether only a URL can carry this name, and no `..` in it could lead to another bucket.
fn needs_url(name: &str) -> bool {
    let is_beyond_xml = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    name.contains(is_beyond_xml) && !name.split(['/', '\\']).any(|part| part == "..")
}
