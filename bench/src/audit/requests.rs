//! The controller's lists and watches, from the API server's own audit log.

use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{ControlPlaneBuilder, Scratch};
use xtask::audit::{ACCOUNT, NAMESPACE};

#[derive(Deserialize)]
pub struct Request {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    #[serde(rename = "requestReceivedTimestamp")]
    pub time: jiff::Timestamp,
    #[serde(rename = "responseStatus", default)]
    response: Value,
}

impl Request {
    pub fn path(&self) -> &str {
        self.uri.split_once('?').map_or(&self.uri, |(path, _)| path)
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        parameter(self.uri.split_once('?')?.1, name)
    }

    pub fn succeeded(&self) -> bool {
        self.response["code"] == 200
    }

    /// A watch that starts from no particular version sends every object first, as a list does.
    pub fn reads_whole_collection(&self) -> bool {
        self.verb == "list"
            || matches!(self.query("resourceVersion"), None | Some("0"))
            || self.query("sendInitialEvents") == Some("true")
    }
}

/// A value in a URL's query, unless it is empty.
pub fn parameter<'a>(query: &'a str, name: &str) -> Option<&'a str> {
    let mut values = query
        .split('&')
        .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    values.find(|value| !value.is_empty())
}

pub struct RequestLog {
    policy: PathBuf,
    log: PathBuf,
    _folder: Scratch,
}

impl RequestLog {
    pub fn new() -> Result<Self> {
        let user = format!("system:serviceaccount:{NAMESPACE}:{ACCOUNT}");
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [
                {"level": "Metadata", "users": [user], "verbs": ["list"]},
                {"level": "Metadata", "users": [user], "verbs": ["watch"], "omitStages": ["ResponseComplete"]},
            ],
        });
        let folder = Scratch::new()?;
        Ok(Self {
            policy: folder.write("policy.json", policy.to_string())?,
            log: folder.path().join("requests.jsonl"),
            _folder: folder,
        })
    }

    pub fn attach(&self, builder: ControlPlaneBuilder) -> ControlPlaneBuilder {
        builder
            .api_server_flag(format!("--audit-policy-file={}", self.policy.display()))
            .api_server_flag(format!("--audit-log-path={}", self.log.display()))
    }

    /// Those that arrived in `period`, in order.
    pub fn during(&self, period: Range<SystemTime>) -> Result<Vec<Request>> {
        let log = std::fs::read_to_string(&self.log).context("the API server's audit log")?;
        let whole_lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let mut requests: Vec<Request> = whole_lines
            .map(serde_json::from_str)
            .collect::<Result<_, _>>()?;
        requests.retain(|request| period.contains(&SystemTime::from(request.time)));
        requests.sort_by_key(|request| request.time);
        Ok(requests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Request {
        pub fn example(verb: &str, uri: &str, code: u16) -> Self {
            Self {
                verb: verb.to_owned(),
                uri: uri.to_owned(),
                time: jiff::Timestamp::UNIX_EPOCH,
                response: json!({"code": code}),
            }
        }
    }

    #[test]
    fn only_a_watch_that_resumes_is_no_list() {
        for (verb, query, expected) in [
            ("list", "resourceVersion=7", true),
            ("watch", "watch=true", true),
            ("watch", "watch=true&resourceVersion=", true),
            ("watch", "watch=true&resourceVersion=0", true),
            ("watch", "resourceVersion=7&sendInitialEvents=true", true),
            ("watch", "watch=true&resourceVersion=7", false),
        ] {
            let request = Request::example(verb, &format!("/pods?{query}"), 200);
            assert_eq!(request.reads_whole_collection(), expected, "{verb} {query}");
        }
    }
}
