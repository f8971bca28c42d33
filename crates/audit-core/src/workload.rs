//! The workload that a replica belongs to.

use std::collections::BTreeMap;

use flotilla_policy::Gvk;
use serde::{Deserialize, Serialize};

use crate::header::Header;

/// A ReplicaSet is named after its parent and the value of this label, which its pods carry.
const HASH_LABELS: [(&str, &str); 2] = [
    ("pod-template-hash", "Deployment"),
    ("rollouts-pod-template-hash", "Rollout"),
];

/// The top owner of a replica, such as a Pod's Deployment. It is in the replica's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
}

#[derive(Deserialize)]
struct OwnerReference {
    kind: String,
    name: String,
    controller: Option<bool>,
}

impl Workload {
    /// Whether objects of this kind come and go as interchangeable copies.
    pub fn is_replica(gvk: &Gvk) -> bool {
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

    /// Tells the workload from the object alone, as the audit may have read nothing in between.
    pub(crate) fn of(gvk: &Gvk, header: &Header) -> Option<Self> {
        let owners = header.owners().filter(|_| Self::is_replica(gvk))?;
        let owners: Vec<OwnerReference> = serde_json::from_str(owners).ok()?;
        // A Node owns its static pods, which are no copies of each other.
        let owners = owners.iter().filter(|owner| owner.kind != "Node");
        let owner = owners.min_by_key(|owner| owner.controller != Some(true))?;
        let parent = || {
            let (name, suffix) = owner.name.rsplit_once('-')?;
            match owner.kind.as_str() {
                "ReplicaSet" => {
                    let labels: BTreeMap<String, Option<String>> =
                        serde_json::from_str(header.labels()).ok()?;
                    let is_suffix = |label: &str| {
                        labels
                            .get(label)
                            .is_some_and(|hash| hash.as_deref() == Some(suffix))
                    };
                    let (_, kind) = HASH_LABELS.iter().find(|(label, _)| is_suffix(label))?;
                    Some((*kind, name))
                }
                "Job" if Self::is_schedule_time(suffix) => Some(("CronJob", name)),
                _ => None,
            }
        };
        let (kind, name) = parent().unwrap_or((&owner.kind, &owner.name));
        Some(Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(text: &str) -> Workload {
        let (kind, name) = text.split_once('/').unwrap();
        Workload {
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }

    #[test]
    fn a_replica_belongs_to_the_top_of_its_owners() {
        let cases = [
            (
                "v1",
                "Pod",
                "ReplicaSet/web-5d4f8c7b9",
                Some("Deployment/web"),
            ),
            (
                "v1",
                "Pod",
                "ReplicaSet/web-blue",
                Some("ReplicaSet/web-blue"),
            ),
            ("v1", "Pod", "StatefulSet/db", Some("StatefulSet/db")),
            ("v1", "Pod", "Job/backup-29012345", Some("CronJob/backup")),
            (
                "v1",
                "Pod",
                "Job/migrate-20250131",
                Some("Job/migrate-20250131"),
            ),
            ("v1", "Pod", "Node/worker", None),
            (
                "apps/v1",
                "ReplicaSet",
                "Deployment/web",
                Some("Deployment/web"),
            ),
            ("v1", "Secret", "Certificate/web", None),
        ];
        for (api_version, kind, owner, expected) in cases {
            let object = json!({"metadata": {
                "labels": {"pod-template-hash": "5d4f8c7b9"},
                "ownerReferences": [workload(owner)],
            }});
            let json = object.to_string();
            let header = Header::of(json.as_bytes()).unwrap();
            let found = Workload::of(&Gvk::new(api_version, kind), &header);
            assert_eq!(found, expected.map(workload), "{kind} of {owner}");
        }
    }
}
