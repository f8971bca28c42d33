//! What the lurker reads from its own pod.

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub enum Scanner {
    /// The scanner runs, has yet to start, or has failed and will be started again.
    Unfinished,
    Succeeded,
    Failed(i64),
    /// The pod is being deleted. A scanner that is told to stop may exit with 0 and half a result.
    Interrupted,
    Unknown,
}

impl Scanner {
    pub fn of(pod: &Value, container: &str, success_codes: &[i64]) -> Self {
        let named = |list: &str| {
            pod.pointer(list)?
                .as_array()?
                .iter()
                .find(|item| item["name"] == container)
        };
        let Some(spec) = named("/spec/containers") else {
            return Self::Unknown;
        };
        if pod["metadata"]["deletionTimestamp"].is_string() {
            return Self::Interrupted;
        }
        let policy = spec["restartPolicy"]
            .as_str()
            .or(pod["spec"]["restartPolicy"].as_str());
        match named("/status/containerStatuses")
            .and_then(|status| status["state"]["terminated"]["exitCode"].as_i64())
        {
            Some(code) if code == 0 || success_codes.contains(&code) => Self::Succeeded,
            Some(code) if policy == Some("Never") => Self::Failed(code),
            _ => Self::Unfinished,
        }
    }
}

/// The name of the Job that made the pod.
pub fn job(pod: &Value) -> Option<&str> {
    let mut owners = pod["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|owner| owner["kind"] == "Job")?["name"].as_str()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_exit_0_or_a_listed_code_is_a_result() {
        let exited = |code: i32| json!({"terminated": {"exitCode": code}});
        for (policy, state, container, expected) in [
            ("Never", json!({"running": {}}), "nmap", Scanner::Unfinished),
            ("Never", exited(0), "nmap", Scanner::Succeeded),
            ("Never", exited(2), "nmap", Scanner::Succeeded),
            ("Never", exited(3), "nmap", Scanner::Failed(3)),
            ("OnFailure", exited(3), "nmap", Scanner::Unfinished),
            ("OnFailure", exited(0), "nmap", Scanner::Succeeded),
            ("Never", exited(0), "primary", Scanner::Unknown),
        ] {
            let mut pod = json!({
                "spec": {"restartPolicy": policy, "containers": [{"name": "nmap"}, {"name": "proxy"}]},
                "status": {"containerStatuses": [{"name": "proxy", "state": {"running": {}}}, {"name": "nmap", "state": state}]},
            });
            assert_eq!(
                Scanner::of(&pod, container, &[2]),
                expected,
                "{policy} {state}"
            );
            pod["metadata"] = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
            assert_eq!(Scanner::of(&pod, "nmap", &[2]), Scanner::Interrupted);
        }
    }
}
