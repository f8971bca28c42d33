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
        Bucket, Buckets, EMPTY_MARK, Key, OWNER_MARK, Quotas, ends_in_uid,
        error::{half_done, untouched},
        is_not_empty, is_not_ours,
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
    async fn info(&self, name: &str) -> Result<Option<BucketInfo>, Status> {
        let reply = self.get("GetBucketInfo", &[("globalAlias", name)]).await?;
        reply
            .unless("NoSuchBucket")?
            .map(|it| it.read())
            .transpose()
    }

    pub(super) async fn existing(&self, name: &str) -> Result<BucketInfo, Status> {
        let missing = || Status::not_found(format!("the store has no bucket {name}"));
        self.info(name).await?.ok_or_else(missing)
    }

    fn key_name(&self, mark: &str) -> String {
        format!("{mark}={}", self.driver)
    }

    fn has_mark(&self, bucket: &BucketInfo, mark: &str) -> bool {
        let name = self.key_name(mark);
        let is_it = |key: &BucketKey| key.name == name && key.permissions.owner;
        bucket.keys.iter().any(is_it)
    }

    async fn mark(&self, bucket: &BucketInfo, mark: &str) -> Result<Key, Status> {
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

    async fn create(&self, name: &str, may_be_emptied: bool) -> Result<Bucket, Status> {
        let bucket = Bucket::new(name, &self.s3);
        let is_unfinished = |info: &BucketInfo| {
            let is_ours = |key: &BucketKey| key.name == self.key_name(EMPTY_MARK);
            ends_in_uid(name) && info.objects == 0 && info.keys.iter().all(is_ours)
        };
        let info = match self.info(name).await.map_err(untouched)? {
            Some(info) if self.has_mark(&info, OWNER_MARK) => return Ok(bucket),
            Some(info) if is_unfinished(&info) => info,
            Some(_) => return Err(is_not_ours(name)),
            None => {
                let body = json!({"globalAlias": name});
                self.post("CreateBucket", &[], body).await?.read()?
            }
        };
        // The owner's mark comes last, so that it stands for a finished bucket.
        if may_be_emptied {
            self.mark(&info, EMPTY_MARK).await.map_err(half_done)?;
        }
        self.mark(&info, OWNER_MARK).await.map_err(half_done)?;
        Ok(bucket)
    }

    async fn may_be_emptied(&self, bucket: &Bucket) -> Result<bool, Status> {
        Ok(self.has_mark(&self.existing(&bucket.name).await?, EMPTY_MARK))
    }

    async fn open(&self, bucket: &Bucket) -> Result<Bucket, Status> {
        let info = self.existing(&bucket.name).await?;
        Ok(bucket.with_key(&self.mark(&info, OWNER_MARK).await?))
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
