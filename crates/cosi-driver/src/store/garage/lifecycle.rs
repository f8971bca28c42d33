//! Keeps a revoked key from deleting objects through a lifecycle rule.
//!
//! Garage lets every key that may write set its bucket's lifecycle, and does not say who set a rule.
//! So the driver marks the rules that a bucket has before its first such key, and a revoke disables
//! all others.

use aws_sdk_s3::types::{ExpirationStatus, LifecycleRule};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};
use serde_json::json;
use tonic::Status;

use super::{Garage, buckets::BucketInfo};
use crate::store::Bucket;

/// The key of this mark reads and writes the rules, also in a bucket that the driver does not own.
const ACCESS: &str = "flotilla/lifecycle";
/// Each rule that is older than the bucket's keys has its mark.
const NOTED: &str = "flotilla/rules-noted";

/// The mark of a rule that deletes objects. It leaves out the rule's ID, which a key can reuse.
fn mark_of(rule: &LifecycleRule) -> Option<String> {
    let is_enabled = rule.status == ExpirationStatus::Enabled;
    let expiry = rule.expiration().filter(|_| is_enabled)?;
    let filter = rule.filter();
    let and = filter.and_then(|it| it.and());
    let content = json!([
        expiry.days,
        expiry.date.map(|date| date.secs()),
        filter.map(|it| (
            &it.prefix,
            it.object_size_greater_than,
            it.object_size_less_than
        )),
        and.map(|it| (
            &it.prefix,
            it.object_size_greater_than,
            it.object_size_less_than
        )),
    ]);
    let digest = digest(&SHA256, content.to_string().as_bytes());
    let digest = BASE64_URL_SAFE_NO_PAD.encode(&digest.as_ref()[..18]);
    Some(format!("flotilla/rule/{digest}"))
}

impl Garage {
    async fn for_rules(&self, name: &str, info: &BucketInfo) -> Result<Bucket, Status> {
        let key = self.mark(info, ACCESS).await?;
        Ok(Bucket::new(name, &self.s3).with_key(&key))
    }

    pub(super) async fn note_rules(&self, name: &str, info: &BucketInfo) -> Result<(), Status> {
        if self.marks_of(info).contains(NOTED) {
            return Ok(());
        }
        for rule in self.for_rules(name, info).await?.rules().await? {
            if let Some(mark) = mark_of(&rule) {
                self.mark(info, &mark).await?;
            }
        }
        self.mark(info, NOTED).await.map(drop)
    }

    pub(super) async fn disable_new_rules(&self, name: &str) -> Result<(), Status> {
        let Some(info) = self.info(name).await? else {
            return Ok(());
        };
        let marks = self.marks_of(&info);
        if !marks.contains(NOTED) {
            return Ok(());
        }
        let bucket = self.for_rules(name, &info).await?;
        let (mut rules, mut disabled) = (bucket.rules().await?, 0);
        for rule in &mut rules {
            if mark_of(rule).is_some_and(|mark| !marks.contains(&mark)) {
                rule.status = ExpirationStatus::Disabled;
                disabled += 1;
            }
        }
        if disabled > 0 {
            bucket.set_rules(rules).await?;
            tracing::warn!(
                bucket = name,
                disabled,
                "disabled lifecycle rules that a revoked key may have set"
            );
        }
        Ok(())
    }
}
