//! Notices another auditor writing the same statuses.

use std::collections::HashMap;

use serde_json::Value;

use crate::policies::{ConstraintId, Documents};

/// A timestamp that changed between two audits, and not to one of ours, was someone else's write.
#[derive(Default)]
pub struct Rivals {
    seen_by_uid: HashMap<String, Value>,
    /// Two, as a write that timed out may land after the next audit has read.
    own_timestamps: [String; 2],
}

pub struct RivalWrite<'a> {
    pub id: &'a ConstraintId,
    pub document: &'a Value,
    pub manager: &'a str,
}

impl Rivals {
    pub fn find<'a>(&mut self, documents: &'a Documents, audit_id: &str) -> Vec<RivalWrite<'a>> {
        let previous = std::mem::take(&mut self.seen_by_uid);
        let mut writes = Vec::new();
        for (id, document) in documents
            .constraints
            .iter()
            .map(|(id, document)| (id, &document.value))
        {
            let (uid, timestamp) = (
                document["metadata"]["uid"].to_string(),
                &document["status"]["auditTimestamp"],
            );
            let changed = previous.get(&uid).is_some_and(|seen| seen != timestamp);
            if changed
                && timestamp.is_string()
                && !self.own_timestamps.iter().any(|own| timestamp == own)
            {
                writes.push(RivalWrite {
                    id,
                    document,
                    manager: manager_of_timestamp(document),
                });
            }
            self.seen_by_uid.insert(uid, timestamp.clone());
        }
        self.own_timestamps.swap(0, 1);
        self.own_timestamps[0] = audit_id.to_owned();
        writes
    }
}

fn manager_of_timestamp(document: &Value) -> &str {
    let mut entries = document["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let entry = entries.find(|entry| {
        entry["fieldsV1"]["f:status"]
            .get("f:auditTimestamp")
            .is_some()
    });
    entry
        .and_then(|entry| entry["manager"].as_str())
        .unwrap_or("unknown")
}
