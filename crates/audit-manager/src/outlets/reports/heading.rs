//! Names a report, and holds what all of its results have in common.

use std::num::Wrapping;

use audit_report::Rating;
use audit_report::text::cut;
use flotilla_policy::PolicyId;
use report_formats::open_reports::json_bytes;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::result::{Digest, ReportResult, hash};
use crate::policies::Policies;

pub const MANAGER: &str = "flotilla-audit-manager";
/// The most that a label's value may have.
const LABEL_BYTES: usize = 63;
const CATEGORY_BYTES: usize = 256;

/// One report, which may have several parts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReportId {
    /// Empty for a report on cluster-scoped objects.
    pub namespace: String,
    pub policy: PolicyId,
}

impl ReportId {
    pub fn part_name(&self, prefix: &str) -> String {
        // Both halves may have dashes, so the hash is what makes the name unique.
        let hash = Sha256::digest(self.policy.to_string());
        let hash = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        let (kind, name) = (self.policy.kind.to_lowercase(), as_label(&self.policy.name));
        let name = format!("{kind}-{name}-{hash:08x}-{prefix}");
        name.trim_end_matches('-').to_owned()
    }
}

/// As much of an object's name as a label can hold.
pub fn as_label(name: &str) -> &str {
    let start = &name[..name.floor_char_boundary(LABEL_BYTES)];
    start.trim_end_matches(|last: char| !last.is_ascii_alphanumeric())
}

pub struct Heading {
    /// The fields that each result has.
    pub fields: Value,
    /// The policy's document, if that can own the report.
    pub owner: Option<Value>,
    /// At least what those fields add to a result's size.
    pub bytes: usize,
    hash: u64,
}

impl Heading {
    pub fn of(id: &ReportId, policies: &Policies) -> Self {
        let (policy, loaded) = (&id.policy, policies.loaded.get(&id.policy));
        let rating = loaded.map_or_else(Rating::default, |it| Rating {
            severity: it.about.rating.severity,
            category: cut(&it.about.rating.category, CATEGORY_BYTES).into_owned(),
        });
        let mut fields = json!(rating);
        fields["source"] = MANAGER.into();
        fields["policy"] = policy.kind.as_str().into();
        fields["rule"] = policy.name.as_str().into();
        fields["scored"] = true.into();
        // The garbage collector deletes what an object in another namespace owns.
        let can_own = ["", &id.namespace].contains(&&*policy.namespace);
        let owner = loaded.filter(|it| can_own && !it.uid.is_empty()).map(|it| {
            json!({"apiVersion": it.gvk.api_version(), "kind": it.gvk.kind, "name": policy.name, "uid": it.uid})
        });
        Self {
            bytes: [&policy.kind, &policy.name, &rating.category]
                .map(|it| json_bytes(it))
                .iter()
                .sum(),
            hash: hash((&rating, loaded.map(|it| &it.uid))),
            fields,
            owner,
        }
    }

    pub fn digest(&self, result: &ReportResult) -> Digest {
        Wrapping(hash((result, self.hash)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_the_released_one_and_fits_whatever_the_policy() {
        let name = |policy| {
            ReportId {
                namespace: "shop".into(),
                policy,
            }
            .part_name("")
        };
        assert_eq!(
            name(PolicyId::new("PinnedImages", "pinned-images")),
            "pinnedimages-pinned-images-4e66fb51"
        );
        let long = PolicyId::new("Kind", format!("{}.{}", "a".repeat(62), "b".repeat(190)));
        let bound = PolicyId {
            binding: "one".into(),
            ..long.clone()
        };
        assert!(name(long.clone()).starts_with(&format!("kind-{}-", "a".repeat(62))));
        assert_ne!(name(long), name(bound));
    }
}
