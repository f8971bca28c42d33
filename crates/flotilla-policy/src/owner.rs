//! The workloads above a replica, told from the replica alone.

use serde::Deserialize;
use serde_json::Value;

use crate::identity::Gvk;

/// A ReplicaSet is named after its parent and the value of this label, which its pods carry.
const HASH_LABELS: [(&str, &str, &str); 2] = [
    ("pod-template-hash", "apps/v1", "Deployment"),
    (
        "rollouts-pod-template-hash",
        "argoproj.io/v1alpha1",
        "Rollout",
    ),
];

/// One of an object's `ownerReferences`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(default)]
    pub(crate) api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    controller: Option<bool>,
}

impl Owner {
    /// Whether objects of this kind come and go as interchangeable copies of their owner.
    pub fn is_replica_kind(gvk: &Gvk) -> bool {
        matches!(
            (gvk.group.as_str(), gvk.kind.as_str()),
            ("", "Pod") | ("apps", "ReplicaSet") | ("batch", "Job")
        )
    }

    /// Whether a CronJob could end its Job's name in this: the minutes since 1970. A date, such as
    /// 20250131, is a smaller number than any of those.
    pub fn is_schedule_time(text: &str) -> bool {
        text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) && text >= "25000000"
    }

    /// The one among a replica's owners that it is a replica of.
    pub fn controller(owners: Vec<Self>) -> Option<Self> {
        // A Node owns its static pods, which are no copies of each other.
        let owners = owners.into_iter().filter(|owner| owner.kind != "Node");
        owners.min_by_key(|owner| owner.controller != Some(true))
    }

    /// This owner's own owner, where its name and the replica's `labels` tell that.
    pub fn parent(&self, labels: impl FnOnce() -> Value) -> Option<Self> {
        let (name, suffix) = self.name.rsplit_once('-')?;
        let (api_version, kind) = match self.kind.as_str() {
            "ReplicaSet" => {
                let labels = labels();
                let mut known = HASH_LABELS.into_iter();
                let (_, api_version, kind) = known.find(|(label, ..)| labels[*label] == suffix)?;
                (api_version, kind)
            }
            "Job" if Self::is_schedule_time(suffix) => ("batch/v1", "CronJob"),
            _ => return None,
        };
        Some(Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            name: name.to_owned(),
            controller: Some(true),
        })
    }
}
