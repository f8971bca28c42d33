//! An account in Garage is one key, which has the account's name.

use serde::Deserialize;
use serde_json::json;
use tonic::{Status, async_trait};

use super::{Garage, Rights};
use crate::{
    policy::{Dialect, Mode, Scope},
    store::{
        Accounts, Key,
        error::{half_done, has_other_scope, untouched},
    },
};

const NO_KEY: &str = "NoSuchAccessKey";
/// ListKeys has no pages, and stops here.
const LONGEST_LIST: usize = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct KeyInfo {
    name: String,
    access_key_id: String,
    secret_access_key: String,
    buckets: Vec<KeyBucket>,
}

#[derive(Deserialize)]
struct KeyBucket {
    id: String,
    permissions: Rights,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
    name: String,
}

impl From<KeyInfo> for Key {
    fn from(info: KeyInfo) -> Self {
        let (id, secret) = (info.access_key_id, info.secret_access_key);
        Self { id, secret }
    }
}

impl Garage {
    /// The keys of this name. There are several only if two replicas made one at the same time.
    pub(super) async fn keys(&self, name: &str) -> Result<Vec<KeyInfo>, Status> {
        const SECRET: (&str, &str) = ("showSecretKey", "true");
        let reply = self.get("GetKeyInfo", &[("search", name), SECRET]).await?;
        // A search tells the number of matches only in the text of an error.
        let message = reply.text("message").unwrap_or_default();
        let replies = match message.strip_suffix(" matching keys") {
            None => vec![reply],
            Some(count) if count.ends_with(" 0") => Vec::new(),
            Some(_) => {
                let listed: Vec<Listed> = self.get("ListKeys", &[]).await?.read()?;
                if listed.len() >= LONGEST_LIST {
                    return Err(Status::failed_precondition(format!(
                        "several keys are named {name}, and Garage has too many to list: delete them by hand"
                    )));
                }
                let mut replies = Vec::new();
                for key in listed.iter().filter(|key| key.name == name) {
                    replies.push(self.get("GetKeyInfo", &[("id", &key.id), SECRET]).await?);
                }
                replies
            }
        };
        let mut keys: Vec<KeyInfo> = Vec::new();
        for reply in replies {
            keys.extend(reply.unless(NO_KEY)?.map(|it| it.read()).transpose()?);
        }
        // A search ignores case, and also matches the start of an ID.
        keys.retain(|key| key.name == name);
        Ok(keys)
    }

    /// Returns one of `existing`, or else a new key that has no rights.
    pub(super) async fn key_or_new(
        &self,
        name: &str,
        mut existing: Vec<KeyInfo>,
    ) -> Result<Key, Status> {
        let key = match existing.pop() {
            Some(key) => key,
            None => (self.post("CreateKey", &[], json!({"name": name})).await?).read()?,
        };
        Ok(key.into())
    }
}

#[async_trait]
impl Accounts for Garage {
    /// Garage names its region in every error, and refuses S3 requests for any other.
    async fn verify(&self) -> Result<(), Status> {
        // No bucket can have this name.
        let reply = self.get("GetBucketInfo", &[("globalAlias", "_")]).await?;
        let ours = self.s3.config().region().map_or("", AsRef::as_ref);
        match (reply.code(), reply.text("region")) {
            (Some("NoSuchBucket"), Some(region)) if region != ours => {
                Err(Status::failed_precondition(format!(
                    "AWS_REGION is {ours}, but Garage's region is {region:.80}"
                )))
            }
            (Some("NoSuchBucket"), _) => Ok(()),
            _ => Err(reply.error()),
        }
    }

    async fn dialect(&self) -> Result<Dialect, Status> {
        Ok(Dialect::Garage)
    }

    async fn names(&self) -> Result<Vec<String>, Status> {
        let listed: Vec<Listed> = self.get("ListKeys", &[]).await?.read()?;
        Ok(listed.into_iter().map(|key| key.name).collect())
    }

    async fn reserve(&self, name: &str) -> Result<(), Status> {
        let existing = self.keys(name).await?;
        self.key_or_new(name, existing).await.map(drop)
    }

    /// Garage tells a secret key again, so a repeat always gets the same key.
    async fn grant(&self, name: &str, scope: &Scope, _: Option<Key>) -> Result<Key, Status> {
        let bucket = self.existing(&scope.bucket).await.map_err(untouched)?;
        let existing = self.keys(name).await.map_err(untouched)?;
        let rights = Rights {
            read: true,
            write: scope.mode == Mode::ReadWrite,
            owner: false,
        };
        let differs = |it: &KeyBucket| it.id != bucket.id || it.permissions != rights;
        if existing.iter().any(|key| key.buckets.iter().any(differs)) {
            return Err(has_other_scope(name));
        }
        if rights.write {
            let noted = self.note_rules(&scope.bucket, &bucket).await;
            noted.map_err(untouched)?;
        }
        let key = self.key_or_new(name, existing).await?;
        let allowed = self.allow(&bucket.id, &key.id, rights).await;
        allowed.map(|()| key).map_err(half_done)
    }

    async fn remove(&self, name: &str) -> Result<bool, Status> {
        let keys = self.keys(name).await?;
        for key in &keys {
            let query = [("id", key.access_key_id.as_str())];
            let reply = self.post("DeleteKey", &query, json!({})).await?;
            reply.unless(NO_KEY)?;
        }
        Ok(!keys.is_empty())
    }

    async fn undo_settings(&self, bucket: &str) -> Result<(), Status> {
        self.disable_new_rules(bucket).await
    }
}
