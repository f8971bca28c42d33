//! The API server's version, which decides what `latest` means to Pod Security.

use audit_core::Warning;
use flotilla_policy::pod_security::Version;
use serde_json::Value;

use super::Api;
use crate::policies::{Documents, PolicySources};

/// Adds the version to the documents, if a source needs it.
pub async fn add_version(api: &Api, sources: &PolicySources, documents: &mut Documents) {
    if !sources.need_server_version(documents) {
        return;
    }
    let version = server_version(api).await.unwrap_or_else(|problem| {
        documents.warnings.push(Warning::general(format!(
            "cannot read the API server's version, so Pod Security takes latest for the newest that it knows: {problem}"
        )));
        Version::LATEST
    });
    documents.server_version = Some(version);
}

pub async fn server_version(api: &Api) -> Result<Version, String> {
    let reply = api.get::<Value>("/version").await;
    let reply = reply.map_err(|error| error.to_string())?;
    version_in(&reply).ok_or_else(|| "its reply has no minor version".to_owned())
}

/// A server may emulate an earlier version, and vendors add marks such as `+`.
fn version_in(reply: &Value) -> Option<Version> {
    ["emulationMinor", "minor"].into_iter().find_map(|key| {
        let mut numbers = reply[key].as_str()?.split(|it: char| !it.is_ascii_digit());
        numbers.next()?.parse().ok().map(Version)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_emulated_version_counts_without_a_vendors_mark() {
        let cases = [
            (json!({"minor": "33+"}), Some(33)),
            (json!({"minor": "34", "emulationMinor": "33"}), Some(33)),
            (json!({"minor": "34", "emulationMinor": ""}), Some(34)),
            (json!({"minor": ""}), None),
        ];
        for (reply, expected) in cases {
            assert_eq!(version_in(&reply), expected.map(Version), "{reply}");
        }
    }
}
