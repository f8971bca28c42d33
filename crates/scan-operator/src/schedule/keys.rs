//! Finds a mistyped `flotilla/` label or annotation, which would otherwise be ignored in silence.

use kube::ResourceExt;

use crate::api::ScheduledScan;

/// Those that the operator reads or writes on a schedule, and those that matter on its Scans.
const KNOWN: &[&str] = &[
    "digest",
    "discovered-as",
    "discovered-by",
    "health",
    "pod-annotations",
    "pool",
    "priority",
    "reported",
    "spread",
    "suspended-because",
    "target",
    "time-zone",
    "unchecked-because",
];

/// The first such key.
pub fn unknown(schedule: &ScheduledScan) -> Option<&String> {
    let mut keys = schedule
        .labels()
        .keys()
        .chain(schedule.annotations().keys());
    keys.find(|key| {
        key.strip_prefix("flotilla/")
            .is_some_and(|name| !KNOWN.contains(&name))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::changed;

    #[test]
    fn only_our_own_prefix_is_checked() {
        let spec = json!({"spec": {"scanSpec": {"scanType": "nmap", "parameters": []}}});
        for (key, is_unknown) in [
            ("flotilla/timezone", true),
            ("flotilla/time-zone", false),
            ("timezone", false),
        ] {
            for field in ["labels", "annotations"] {
                let schedule = changed(spec.clone(), json!({"metadata": {field: {key: "UTC"}}}));
                assert_eq!(unknown(&schedule).is_some(), is_unknown, "{key}");
            }
        }
    }
}
