//! Buckets in Garage. One that S3 creates is visible only to its creator, so the admin API does it.
//!
//! Keys take the place of tags: a bucket has the mark `flotilla/driver` if the key named
//! `flotilla/driver=<the driver's name>` owns it. The driver also uses that key for S3.

use serde::Deserialize;
use serde_json::json;
use tonic::{Status, async_trait};

use super::{Garage, Rights};
use crate::{
    settings::Quota,
    store::{
        Bucket, Buckets, Created, Key, Quotas,
        error::{half_done, is_missing, is_not_empty, is_not_ours, untouched},
        marks::{Marks, OWNER, ends_in_uid},
    },
};

#[derive(Deserialize)]
pub(super) struct BucketInfo {
    pub id: String,
    objects: i64,
    keys: Vec<BucketKey>,
}

#[derive(Deserialize)]
struct BucketKey {
    name: String,
    permissions: Rights,
}

impl Garage {
    pub(super) async fn info(&self, name: &str) -> Result<Option<BucketInfo>, Status> {
        let reply = self.get("GetBucketInfo", &[("globalAlias", name)]).await?;
        reply
            .unless("NoSuchBucket")?
            .map(|it| it.read())
            .transpose()
    }

    pub(super) async fn existing(&self, name: &str) -> Result<BucketInfo, Status> {
        self.info(name).await?.ok_or_else(|| is_missing(name))
    }

    fn key_name(&self, mark: &str) -> String {
        format!("{mark}={}", self.driver)
    }

    pub(super) fn marks_of(&self, bucket: &BucketInfo) -> Marks {
        let suffix = self.key_name("");
        let owners = bucket.keys.iter().filter(|key| key.permissions.owner);
        let marks = owners.filter_map(|key| key.name.strip_suffix(&suffix));
        marks.map(str::to_owned).collect()
    }

    /// Returns the key that is the mark.
    pub(super) async fn mark(&self, bucket: &BucketInfo, mark: &str) -> Result<Key, Status> {
        let name = self.key_name(mark);
        let key = {
            let _turn = self.own_keys.lock().await;
            self.key_or_new(&name, self.keys(&name).await?).await?
        };
        let rights = Rights {
            read: true,
            write: true,
            owner: true,
        };
        self.allow(&bucket.id, &key.id, rights).await.map(|()| key)
    }
}

#[async_trait]
impl Buckets for Garage {
    async fn find(&self, name: &str) -> Result<Option<Bucket>, Status> {
        Ok(self.info(name).await?.map(|_| Bucket::new(name, &self.s3)))
    }

    async fn create(&self, name: &str, marks: &Marks) -> Result<Created, Status> {
        let bucket = Bucket::new(name, &self.s3);
        let is_unfinished = |info: &BucketInfo| {
            let is_ours = |key: &BucketKey| marks.iter().any(|it| key.name == self.key_name(it));
            ends_in_uid(name) && info.objects == 0 && info.keys.iter().all(is_ours)
        };
        let info = match self.info(name).await.map_err(untouched)? {
            Some(info) if self.marks_of(&info).contains(OWNER) => {
                let earlier = Some(self.marks_of(&info));
                return Ok(Created { bucket, earlier });
            }
            Some(info) if is_unfinished(&info) => info,
            Some(_) => return Err(is_not_ours(name)),
            None => {
                let body = json!({"globalAlias": name});
                self.post("CreateBucket", &[], body).await?.read()?
            }
        };
        // The owner's mark comes last, so that a bucket with it has all the others.
        for mark in marks {
            self.mark(&info, mark).await.map_err(half_done)?;
        }
        self.mark(&info, OWNER).await.map_err(half_done)?;
        let earlier = None;
        Ok(Created { bucket, earlier })
    }

    async fn marks(&self, bucket: &Bucket) -> Result<Marks, Status> {
        Ok(self.marks_of(&self.existing(&bucket.name).await?))
    }

    async fn add_marks(&self, bucket: &Bucket, marks: &Marks) -> Result<(), Status> {
        let info = self.existing(&bucket.name).await?;
        for mark in marks - &self.marks_of(&info) {
            self.mark(&info, &mark).await?;
        }
        Ok(())
    }

    async fn open(&self, bucket: &Bucket) -> Result<Bucket, Status> {
        let info = self.existing(&bucket.name).await?;
        Ok(bucket.with_key(&self.mark(&info, OWNER).await?))
    }

    async fn delete(&self, bucket: &Bucket) -> Result<(), Status> {
        let Some(info) = self.info(&bucket.name).await? else {
            return Ok(());
        };
        let query = [("id", info.id.as_str())];
        let reply = self.post("DeleteBucket", &query, json!({})).await?;
        match reply.code() {
            Some("BucketNotEmpty") => Err(is_not_empty(&bucket.name)),
            _ => reply.unless("NoSuchBucket").map(drop),
        }
    }
}

#[async_trait]
impl Quotas for Garage {
    async fn set(&self, bucket: &str, quota: &Quota) -> Result<(), Status> {
        let id = self.existing(bucket).await?.id;
        let body = json!({"quotas": {"maxSize": quota.bytes, "maxObjects": quota.objects}});
        let reply = self.post("UpdateBucket", &[("id", &id)], body).await?;
        reply.succeeded()
    }
}
