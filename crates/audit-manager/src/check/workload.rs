//! The workload that a replica belongs to, and the names that Kubernetes gives its replicas.

use std::{collections::BTreeMap, sync::LazyLock};

use policy_engine::Gvk;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

/// The API server cuts `generateName` to this length, and adds [`RANDOM_LENGTH`] characters.
pub const PREFIX_LENGTH: usize = 58;
const RANDOM_LENGTH: usize = 5;
/// A ReplicaSet is named after its parent and the value of this label, which its pods carry.
const HASH_LABELS: [(&str, &str); 2] = [
    ("pod-template-hash", "Deployment"),
    ("rollouts-pod-template-hash", "Rollout"),
];

/// It is in its replicas' namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Workload {
    pub kind: String,
    pub name: String,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<OwnerReference>,
    labels: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize)]
struct OwnerReference {
    kind: String,
    name: String,
    controller: Option<bool>,
}

/// Whether objects of this kind come and go as interchangeable copies.
pub fn is_replica(gvk: &Gvk) -> bool {
    matches!(
        (gvk.group.as_str(), gvk.kind.as_str()),
        ("", "Pod") | ("apps", "ReplicaSet") | ("batch", "Job")
    )
}

impl Workload {
    /// Tells it from the object alone, as the audit may have read nothing in between.
    pub fn of(gvk: &Gvk, json: &[u8]) -> Option<Self> {
        if !is_replica(gvk) {
            return None;
        }
        let Object { metadata } = serde_json::from_slice(json).ok()?;
        let owners = metadata.owner_references.iter();
        // A Node owns its static pods, which are no copies of each other.
        let owners = owners.filter(|owner| owner.kind != "Node");
        let owner = owners.min_by_key(|owner| owner.controller != Some(true))?;
        let parent = || {
            let (name, suffix) = owner.name.rsplit_once('-')?;
            match owner.kind.as_str() {
                "ReplicaSet" => {
                    let labels = metadata.labels.as_ref()?;
                    let is_suffix = |label: &str| {
                        labels
                            .get(label)
                            .is_some_and(|hash| hash.as_deref() == Some(suffix))
                    };
                    let (_, kind) = HASH_LABELS.iter().find(|(label, _)| is_suffix(label))?;
                    Some((*kind, name))
                }
                "Job" if is_schedule_time(suffix) => Some(("CronJob", name)),
                _ => None,
            }
        };
        let (kind, name) = parent().unwrap_or((&owner.kind, &owner.name));
        Some(Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Whether Kubernetes could give this name to one of its pods.
    pub fn names_pod(&self, name: &str) -> bool {
        if self.kind == "StatefulSet" {
            return self.suffix_of(name).is_some_and(is_number);
        }
        let Some((prefix, random)) =
            name.split_at_checked(name.len().saturating_sub(RANDOM_LENGTH))
        else {
            return false;
        };
        let has_parent = matches!(self.kind.as_str(), "Deployment" | "Rollout" | "CronJob");
        let is_whole = prefix
            .strip_suffix('-')
            .is_some_and(|parent| match has_parent {
                true => self.names_parent(parent) && !random.contains('-'),
                false => parent == self.name && looks_generated(random),
            });
        let is_cut = prefix.len() == PREFIX_LENGTH
            && looks_generated(random)
            && match self.suffix_of(prefix) {
                Some(rest) => rest.is_empty() || (has_parent && looks_generated(rest)),
                None => self.name.starts_with(prefix),
            };
        is_whole || is_cut
    }

    /// Whether Kubernetes could give this name to one of its ReplicaSets or Jobs.
    pub fn names_parent(&self, name: &str) -> bool {
        self.suffix_of(name)
            .is_some_and(|suffix| match self.kind.as_str() {
                "Deployment" | "Rollout" => {
                    (RANDOM_LENGTH..=10).contains(&suffix.len()) && looks_generated(suffix)
                }
                "CronJob" => is_schedule_time(suffix),
                _ => false,
            })
    }

    fn suffix_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.name)?.strip_prefix('-')
    }

    /// A message about the replica `name`, without what differs between replicas.
    pub fn generalise(&self, message: &str, name: &str) -> String {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?").expect("it is valid"));
        let own_parts = self.suffix_of(name).unwrap_or_default().split('-');
        let own_parts = own_parts.filter(|part| part.len() >= RANDOM_LENGTH);
        let is_uid =
            |word: &str| word.len() == 36 && word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        let generalise = |word: &str| {
            let varies = word == name
                || self.names_pod(word)
                || self.names_parent(word)
                || own_parts.clone().any(|part| part == word)
                // The volume that each pod gets for its token.
                || word.starts_with("kube-api-access-")
                || is_uid(word);
            if varies { "*" } else { word }.to_owned()
        };
        WORD.replace_all(message, |word: &Captures| generalise(&word[0]))
            .into_owned()
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A CronJob's Job ends in the minutes since 1970. A date, such as 20250131, is earlier than any.
fn is_schedule_time(text: &str) -> bool {
    text.len() == 8 && is_number(text) && text >= "25000000"
}

/// Kubernetes leaves the vowels out of what it generates, so that it spells no word.
fn looks_generated(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !text.contains(['a', 'e', 'i', 'o', 'u', 'y'])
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
            let found = Workload::of(&Gvk::new(api_version, kind), object.to_string().as_bytes());
            assert_eq!(found, expected.map(workload), "{kind} of {owner}");
        }
    }

    #[test]
    fn a_pod_is_known_by_the_shape_of_its_name() {
        let cases = [
            ("Deployment/web", "web-5d4f8c7b9-x2x7k", true),
            ("Deployment/web", "web-agent-x2x7k", false),
            ("Deployment/web", "web-api-5d4f8c7b9-x2x7k", false),
            ("DaemonSet/web", "web-x2x7k", true),
            ("DaemonSet/web", "web-debug", false),
            ("StatefulSet/db", "db-12", true),
            ("StatefulSet/db", "db-2-0", false),
            ("CronJob/backup", "backup-29012345-x2x7k", true),
            ("DaemonSet/web", "ééé", false),
        ];
        for (owner, name, expected) in cases {
            assert_eq!(
                workload(owner).names_pod(name),
                expected,
                "{name} of {owner}"
            );
        }
        for length in 40..70 {
            let owner = workload(&format!("Deployment/{}", "a".repeat(length)));
            let name = format!("{:.58}x2x7k", format!("{}-5d4f8c7b9-", owner.name));
            assert!(owner.names_pod(&name), "{name}");
        }
    }

    #[test]
    fn a_message_loses_only_what_differs_between_replicas() {
        let message = "shop/web-5d4f8c7b9-x2x7k of web-5d4f8c7b9 (5d4f8c7b9) runs web:1.2 in web-proxy, \
                       mounts kube-api-access-q7w2z, and is beside web-66b6c48dd5-zzzzz.";
        assert_eq!(
            workload("Deployment/web").generalise(message, "web-5d4f8c7b9-x2x7k"),
            "shop/* of * (*) runs web:1.2 in web-proxy, mounts *, and is beside *."
        );
    }
}
