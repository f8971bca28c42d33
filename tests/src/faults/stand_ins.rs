//! What the Job controller and the garbage collector would do next.

use serde_json::{Value, json};

use super::history::{History, is_deleted, owner, uid};
use crate::scan;

/// A label of a Scan. A type of Job keeps those running, `empty` ends Jobs without an upload, and
/// `failing-hooks` fails the Jobs of hooks.
const JOBS: &str = "testbed/jobs";

pub(super) struct Chore {
    /// A Job whose result is uploaded first.
    pub upload: Option<Value>,
    pub method: &'static str,
    pub path: String,
    pub body: Value,
}

pub(super) fn next_chore(history: &History) -> Option<Chore> {
    let orphan = ["scans", "jobs", "customresourcedefinitions"]
        .into_iter()
        .find_map(|resource| {
            let mut entries = history.entries(resource);
            entries.find(|(_, object)| history.gone.contains(owner(object)) && !is_deleted(object))
        });
    if let Some((path, _)) = orphan {
        return Some(Chore {
            upload: None,
            method: "DELETE",
            path: path.to_owned(),
            body: json!({"propagationPolicy": "Background"}),
        });
    }
    history.entries("jobs").find_map(|(path, job)| {
        let patch = |path, body, upload| Chore {
            upload,
            method: "PATCH",
            path,
            body,
        };
        if is_deleted(job) {
            // It has no pods to wait for.
            let mut finalizers = super::items(&job["metadata"]["finalizers"]).to_vec();
            finalizers.remove(
                finalizers
                    .iter()
                    .position(|it| it == "foregroundDeletion")?,
            );
            let version = &job["metadata"]["resourceVersion"];
            let body = json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}});
            return Some(patch(path.to_owned(), body, None));
        }
        let scan = history.all("scans").find(|scan| uid(scan) == owner(job))?;
        let upload = match super::text(&scan["metadata"]["labels"][JOBS]) {
            _ if job["status"]["conditions"].is_array() => return None,
            held if job["metadata"]["labels"]["securecodebox.io/job-type"] == held => return None,
            "empty" => None,
            "failing-hooks"
                if job["metadata"]["labels"]["securecodebox.io/hook-name"].is_string() =>
            {
                let failed = scan::ending(Some("BackoffLimitExceeded"));
                return Some(patch(format!("{path}/status"), failed, None));
            }
            _ => Some(job.clone()),
        };
        Some(patch(format!("{path}/status"), scan::ending(None), upload))
    })
}
