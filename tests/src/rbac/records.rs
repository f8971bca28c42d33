//! Writing and reading the audit log of ServiceAccounts' requests.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::Scratch;

/// Names a folder in which every control plane records its ServiceAccounts' requests.
pub const RECORDS_VARIABLE: &str = "FLOTILLA_REQUEST_RECORDS";

/// No bodies, so no token or key reaches the log.
const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, nonResourceURLs: ['*']}
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
";

pub(crate) fn records_folder() -> Option<PathBuf> {
    std::env::var_os(RECORDS_VARIABLE)
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
}

/// The flags that make an API server log to a new file in `records`.
pub(crate) fn recording_flags(records: &Path, scratch: &Scratch) -> Result<[String; 2]> {
    fs::create_dir_all(records)
        .with_context(|| format!("could not create {}", records.display()))?;
    let log = records.join(format!("{:016x}.log", fastrand::u64(..)));
    let policy = scratch.write("audit-policy.yaml", POLICY)?;
    Ok([
        format!("--audit-policy-file={}", policy.display()),
        format!("--audit-log-path={}", log.display()),
    ])
}

/// A request that RBAC allowed.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub user: String,
    pub program: String,
    pub verb: String,
    pub object: Object,
}

#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Object {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    verb: String,
    user: User,
    user_agent: String,
    object_ref: Object,
    annotations: Annotations,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: String,
}

pub(super) fn read(folder: &Path) -> Result<HashSet<Request>> {
    let unreadable = || format!("could not read the records in {}", folder.display());
    let mut requests = HashSet::new();
    for entry in fs::read_dir(folder).with_context(unreadable)? {
        let log = File::open(entry?.path()).with_context(unreadable)?;
        for line in BufReader::new(log).split(b'\n') {
            // A killed server leaves half a line, and some clients send no user agent.
            let Ok(event) = serde_json::from_slice::<Event>(&line?) else {
                continue;
            };
            if event.annotations.decision == "allow" {
                let program = event.user_agent.split('/').next().unwrap_or_default();
                requests.insert(Request {
                    user: event.user.username,
                    program: program.to_owned(),
                    verb: event.verb,
                    object: event.object_ref,
                });
            }
        }
    }
    Ok(requests)
}
