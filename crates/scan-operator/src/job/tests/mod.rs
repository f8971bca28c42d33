//! What the tests of Jobs share.

mod guard;
mod shape;
mod verdict;

use serde_json::{Value, json};

use super::shape::Builder;
use crate::{
    api::{Definition, ScanTypeSpec},
    config::Config,
    fixtures::{changed, scan},
    settings::tests::settings,
};

const CA: &[(&str, &str)] = &[
    ("CUSTOM_CA_CERTIFICATE_EXISTING_CERTIFICATE", "trust"),
    ("CUSTOM_CA_CERTIFICATE_NAME", "ca.crt"),
];

fn scan_type(pod: Value) -> Definition<ScanTypeSpec> {
    let base = json!({
        "metadata": {"name": "nmap"},
        "spec": {
            "extractResults": {"type": "nmap-xml", "location": "/home/securecodebox/out.xml"},
            "jobTemplate": {"spec": {"ttlSecondsAfterFinished": 5, "template": {"spec": {
                "restartPolicy": "OnFailure",
                "containers": [{"name": "nmap", "command": ["nmap"], "args": ["dropped"], "env": [{"name": "A"}]}],
            }}}},
        },
    });
    changed(
        base,
        json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}}),
    )
}

fn built(
    changes: Value,
    config: &str,
    build: impl FnOnce(&Builder) -> Result<k8s_openapi::api::batch::v1::Job, String>,
) -> Result<Value, String> {
    let config: Config = serde_saphyr::from_str(config).unwrap();
    build(&Builder {
        scan: &scan(changes),
        settings: &settings(CA).unwrap(),
        config: &config,
    })
    .map(|job| json!(job))
}
