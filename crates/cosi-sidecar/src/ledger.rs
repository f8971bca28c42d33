//! What a revoke needs and users must not edit. It lives on the Bucket, which only admins can write.

use std::collections::BTreeMap;

use cosi_api::{Bucket, BucketAccessClass, Meta, Parameters, reconcile::Problem};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::sidecar::Sidecar;

const REVOKES: &str = "flotilla/pending-revokes";
const PARAMETERS: &str = "flotilla/grant-parameters";

/// An account that no status names: one that was rotated out, or one on its way into a Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRevoke {
    pub access: String,
    pub uid: String,
    pub account: String,
    /// A key of [`Ledger::parameters`].
    pub class: String,
    pub due: Timestamp,
    /// The attempt that is putting it into a Secret. Empty once it has been rotated out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attempt: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub revokes: Vec<PendingRevoke>,
    /// What was sent with grants, by [`class_version`]. The class may change or go before the revoke.
    pub parameters: BTreeMap<String, Parameters>,
}

pub fn class_version(class: &BucketAccessClass) -> String {
    format!(
        "{}/{}",
        class.id(),
        class.metadata.generation.unwrap_or_default()
    )
}

impl Ledger {
    pub fn of(bucket: &Bucket) -> Self {
        Self::read(bucket).unwrap_or_default()
    }

    /// Fails if it is damaged: writing over it would forget live accounts.
    pub fn read(bucket: &Bucket) -> Result<Self, Problem> {
        fn part<T: DeserializeOwned + Default>(
            bucket: &Bucket,
            key: &'static str,
        ) -> Result<T, Problem> {
            let parsed = bucket.annotation(key).map(serde_json::from_str).transpose();
            let damaged = |error| {
                Problem::invalid(
                    key,
                    format_args!("is damaged on Bucket {}: {error}", bucket.name_any()),
                )
            };
            Ok(parsed.map_err(damaged)?.unwrap_or_default())
        }
        Ok(Self {
            revokes: part(bucket, REVOKES)?,
            parameters: part(bucket, PARAMETERS)?,
        })
    }

    pub fn write(&self, bucket: &mut Bucket) {
        fn json(value: &impl Serialize, is_empty: bool) -> String {
            if is_empty {
                String::new()
            } else {
                serde_json::to_string(value).unwrap_or_default()
            }
        }
        bucket.annotate(REVOKES, &json(&self.revokes, self.revokes.is_empty()));
        bucket.annotate(
            PARAMETERS,
            &json(&self.parameters, self.parameters.is_empty()),
        );
    }

    pub fn of_access<'a>(&'a self, uid: &'a str) -> impl Iterator<Item = &'a PendingRevoke> {
        self.revokes.iter().filter(move |revoke| revoke.uid == uid)
    }

    pub fn forget(&mut self, uid: &str, account: &str) {
        self.revokes
            .retain(|revoke| revoke.uid != uid || revoke.account != account);
    }

    pub fn add(&mut self, revoke: PendingRevoke) {
        self.forget(&revoke.uid, &revoke.account);
        self.revokes.push(revoke);
    }
}

impl Sidecar {
    /// Edits the newest version of a Bucket and its ledger, and leaves the result in `bucket`.
    pub async fn edit_ledger(
        &self,
        bucket: &mut Bucket,
        edit: impl Fn(&mut Bucket, &mut Ledger),
    ) -> Result<(), Problem> {
        let _turn = self.bucket_writes.lock(&bucket.name_any()).await;
        let mut tries_left = 3;
        loop {
            self.cluster.refresh(bucket).await?;
            let mut ledger = Ledger::read(bucket)?;
            let written = self
                .cluster
                .update(bucket, |bucket| {
                    edit(bucket, &mut ledger);
                    ledger.write(bucket);
                })
                .await;
            tries_left -= 1;
            if written.is_ok() || tries_left == 0 {
                return written;
            }
        }
    }
}
