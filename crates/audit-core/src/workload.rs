//! The workload that a replica belongs to.

use flotilla_policy::{Gvk, Owner};
use serde::{Deserialize, Serialize};

use crate::header::Header;

/// The top owner of a replica, such as a Pod's Deployment. It is in the replica's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
}

impl Workload {
    /// Tells the workload from the object alone, as the audit may have read nothing in between.
    pub(crate) fn of(gvk: &Gvk, header: &Header) -> Option<Self> {
        let owners = header.owners().filter(|_| Owner::is_replica_kind(gvk))?;
        let owner = Owner::controller(serde_json::from_str(owners).ok()?)?;
        let labels = || serde_json::from_str(header.labels()).unwrap_or_default();
        let Owner { kind, name, .. } = owner.parent(labels).unwrap_or(owner);
        Some(Self { kind, name })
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
