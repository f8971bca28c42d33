//! Keeps the status of each AuditException in line with the audit.

use std::{collections::HashMap, sync::Arc};

use audit_core::Summary;
use flotilla_policy::{EXCEPTION_API_VERSION, EXCEPTION_KIND};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::{
    cluster::{Api, Resource},
    policies::{ExceptionStatus, Policies, name_of, uid_of},
};

const CONCURRENT_WRITES: usize = 8;

/// The statuses of one term as the leader.
#[derive(Default)]
pub struct ExceptionStatuses {
    /// By UID. A watch shows a write only after a while, and a periodic audit not at all.
    written: HashMap<String, Written>,
}

struct Written {
    /// The `resourceVersion` that the exception had before.
    over: Value,
    /// Null after a write that failed, which may have been made all the same.
    status: Value,
}

impl ExceptionStatuses {
    /// Goes by the cluster's statuses again, apart from those that do not show the last write yet.
    /// That mends a status which someone else has changed.
    pub fn recheck(&mut self, latest: &[Arc<Value>]) {
        let versions = latest.iter().map(|it| (uid_of(it), version_of(it)));
        let versions: HashMap<_, _> = versions.collect();
        (self.written).retain(|uid, written| versions.get(uid.as_str()) == Some(&&written.over));
    }

    /// Writes the statuses of `latest` that would say something new. Returns the numbers of
    /// writes, and of those that failed.
    pub async fn publish(
        &mut self,
        api: &Api,
        latest: &[Arc<Value>],
        policies: &Policies,
        summary: &Summary,
    ) -> (usize, usize) {
        let mut writes = Vec::new();
        for document in latest {
            let written = self.written.get(uid_of(document));
            let current = written.map_or(&document["status"], |it| &it.status);
            let wanted = status_of(document, policies, summary);
            if let Some(wanted) = wanted.filter(|wanted| !says(current, wanted)) {
                writes.push(async move { (document, write(api, document, wanted).await) });
            }
        }
        let (count, mut failures) = (writes.len(), 0);
        let mut writes = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
        while let Some((document, status)) = writes.next().await {
            failures += usize::from(status.is_none());
            let written = Written {
                over: version_of(document).clone(),
                status: status.unwrap_or_default(),
            };
            self.written.insert(uid_of(document).to_owned(), written);
        }
        (count, failures)
    }
}

fn version_of(document: &Value) -> &Value {
    &document["metadata"]["resourceVersion"]
}

/// A null in `wanted` stands for a field that is left out.
fn says(current: &Value, wanted: &Value) -> bool {
    let mut fields = wanted.as_object().into_iter().flatten();
    fields.all(|(key, value)| current[key] == *value)
}

/// `None` while a policy that the exception names is still being evaluated.
fn status_of(document: &Value, policies: &Policies, summary: &Summary) -> Option<Value> {
    let (state, covered, message) = match policies.exceptions.get(name_of(document))? {
        Err(error) => ("Invalid", Some(0), Some(error.to_string())),
        Ok(exception) => {
            let mut totals = summary.totals.iter();
            if totals.any(|(id, total)| total.is_pending && exception.names(id)) {
                return None;
            }
            let ExceptionStatus { covered, message } =
                ExceptionStatus::of(exception, &summary.coverage);
            match exception.reference().is_expired {
                true => ("Expired", covered, message),
                false => ("Active", covered, message),
            }
        }
    };
    Some(json!({
        "observedGeneration": document["metadata"]["generation"],
        "state": state,
        "coveredViolations": covered,
        "message": message,
    }))
}

/// Gives the status back, unless the write must be tried again.
async fn write(api: &Api, document: &Value, status: Value) -> Option<Value> {
    let name = name_of(document);
    let path =
        Resource::known(EXCEPTION_API_VERSION, EXCEPTION_KIND, "auditexceptions").path("", name);
    let patch = json!({"metadata": {"uid": uid_of(document)}, "status": status});
    match api.merge(&format!("{path}/status"), &patch).await {
        // One that was deleted or replaced meanwhile needs this status no more.
        Err(error) if !error.is_not_found() && !error.is_conflict() => {
            tracing::error!(target: "controller", process = "audit", "cannot write the status of {EXCEPTION_KIND}/{name}: {error}");
            None
        }
        _ => Some(status),
    }
}
