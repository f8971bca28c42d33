//! Notices another auditor writing the same statuses.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
};

use audit_report::text::count;
use flotilla_policy::PolicyId;
use serde_json::Value;

use crate::cluster::FIELD_MANAGER;

/// A timestamp that changed between two audits, and not to one of ours, was someone else's write.
#[derive(Default)]
pub struct OtherAuditor {
    seen_by_uid: HashMap<String, Value>,
    /// Two, as a write that timed out may land after the next audit has read.
    own_timestamps: [String; 2],
}

pub struct ForeignWrites<'a> {
    pub count: usize,
    id: &'a PolicyId,
    /// One of the constraints.
    pub example: &'a Value,
}

impl fmt::Display for ForeignWrites<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manager = manager_of_timestamp(self.example);
        let constraints = count(self.count, "constraint");
        write!(
            f,
            "another auditor ({manager}) wrote the status of {constraints}, such as {}; ",
            self.id
        )?;
        f.write_str("turn its audit off, or the two will overwrite each other's results")
    }
}

impl OtherAuditor {
    /// To be called once an audit, before its writes.
    pub fn find<'a>(
        &mut self,
        constraints: &'a BTreeMap<PolicyId, Arc<Value>>,
        audit_id: &str,
    ) -> Option<ForeignWrites<'a>> {
        let previous = std::mem::take(&mut self.seen_by_uid);
        let mut writes = Vec::new();
        for (id, document) in constraints {
            let uid = document["metadata"]["uid"].to_string();
            let timestamp = &document["status"]["auditTimestamp"];
            let changed = previous.get(&uid).is_some_and(|seen| {
                // A restore of etcd brings back one of our own earlier writes.
                let is_restored = timestamp.as_str() < seen.as_str()
                    && manager_of_timestamp(document) == FIELD_MANAGER;
                seen != timestamp && !is_restored
            });
            if changed
                && timestamp.is_string()
                && !self.own_timestamps.iter().any(|own| timestamp == own)
            {
                writes.push((id, document));
            }
            self.seen_by_uid.insert(uid, timestamp.clone());
        }
        self.own_timestamps.swap(0, 1);
        self.own_timestamps[0] = audit_id.to_owned();
        writes.first().map(|(id, example)| ForeignWrites {
            count: writes.len(),
            id,
            example,
        })
    }
}

fn manager_of_timestamp(document: &Value) -> &str {
    let owns_timestamp = |fields: &&Value| {
        let status = &fields["fieldsV1"]["f:status"];
        status.get("f:auditTimestamp").is_some()
    };
    let managed = document["metadata"]["managedFields"].as_array();
    let owner = managed.into_iter().flatten().find(owns_timestamp);
    let manager = owner.and_then(|fields| fields["manager"].as_str());
    manager.unwrap_or("unknown")
}
