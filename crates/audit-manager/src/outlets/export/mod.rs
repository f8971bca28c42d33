//! Gatekeeper's export of violations, to the Connection that the flags name.

mod dapr;
mod disk;
mod messages;

use std::sync::Arc;

use anyhow::ensure;
use dapr::Dapr;
use disk::Disk;
use serde_json::Value;

use super::result::AuditResult;
use crate::{cli::OutletArgs, policies::Role};

/// Why an export failed, as a Connection's status says it.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// `UpsertConnection` or `Publish`.
    pub kind: &'static str,
    pub message: String,
}

pub fn check_channel(name: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        !name.split('/').any(|part| ["", ".", ".."].contains(&part)),
        "--audit-channel {name:?} must be a name, or a relative path without `..`"
    );
    Ok(())
}

enum Driver {
    Disk(Disk),
    Dapr(Dapr),
}

impl Driver {
    fn load(spec: &Value, channel: &str) -> Result<Self, String> {
        match spec["driver"].as_str().unwrap_or_default() {
            "disk" => Disk::load(&spec["config"], channel).map(Self::Disk),
            "dapr" => Dapr::load(&spec["config"], channel).map(Self::Dapr),
            other => Err(format!("spec.driver: {other:?} is not disk or dapr")),
        }
    }

    fn send(
        &self,
        audit_id: &str,
        audit: &AuditResult,
        is_wanted: impl Fn() -> bool,
    ) -> anyhow::Result<()> {
        let send_all = |send: &mut dyn FnMut(&[u8]) -> anyhow::Result<()>| {
            messages::for_each(audit_id, audit, |message| {
                ensure!(is_wanted(), "it was abandoned");
                send(message)
            })
        };
        match self {
            Self::Disk(disk) => {
                let mut file = disk.begin(audit_id)?;
                send_all(&mut |message| file.write_line(message))?;
                file.finish()
            }
            Self::Dapr(dapr) => send_all(&mut |message| dapr.publish(message)),
        }
    }
}

pub struct Exporter {
    connection: String,
    channel: String,
}

impl Exporter {
    pub fn new(args: &OutletArgs) -> Self {
        Self {
            connection: args.audit_connection.clone(),
            channel: args.audit_channel.clone(),
        }
    }

    pub async fn export(&self, audit_id: &str, audit: Arc<AuditResult>) -> Result<(), Problem> {
        let problem = |kind, cause: String| Problem {
            kind,
            message: format!("Connection {}: {cause}", self.connection),
        };
        let documents = &audit.policies.documents;
        let connection = documents.connections.get(&self.connection);
        let driver = match (connection, documents.unreadable.get(&Role::Connection)) {
            (Some(connection), _) => Driver::load(&connection.value["spec"], &self.channel),
            (None, Some(gap)) => Err(gap.message.clone()),
            (None, None) => Err("there is none of that name in --gatekeeper-namespace".to_owned()),
        };
        let driver = driver.map_err(|cause| problem("UpsertConnection", cause))?;
        // A blocking task cannot be aborted, so it looks whether this future still exists.
        let waiting = Arc::new(());
        let (waiter, audit_id) = (Arc::downgrade(&waiting), audit_id.to_owned());
        let send = move || driver.send(&audit_id, &audit, || waiter.strong_count() > 0);
        let sent = tokio::task::spawn_blocking(send).await;
        sent.unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| problem("Publish", format!("{error:#}")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_connection_names_its_field() {
        let disk = |config| json!({"driver": "disk", "config": config});
        let cases = [
            (json!({"driver": "kafka"}), "spec.driver"),
            (json!({"driver": "dapr"}), "spec.config.component"),
            (disk(json!({"maxAuditResults": 1})), "spec.config.path"),
            (
                disk(json!({"path": "/a/../b", "maxAuditResults": 1})),
                "spec.config.path",
            ),
            (disk(json!({"path": "/a"})), "spec.config.maxAuditResults"),
            (
                disk(json!({"path": "/a", "maxAuditResults": 0})),
                "spec.config.maxAuditResults",
            ),
            (
                disk(json!({"path": "/a", "maxAuditResults": 6})),
                "spec.config.maxAuditResults",
            ),
            (
                disk(json!({"path": "/a", "maxAuditResults": 5, "closedConnectionTTL": "59s"})),
                "spec.config.closedConnectionTTL",
            ),
            (
                disk(json!({"path": "/a", "maxAuditResults": 5, "closedConnectionTTL": "10m"})),
                "",
            ),
        ];
        for (spec, field) in cases {
            let problem = Driver::load(&spec, "channel").err().unwrap_or_default();
            assert_eq!(problem.split(':').next(), Some(field), "{spec}");
        }
    }

    #[test]
    fn a_channel_stays_below_the_path() {
        let accepted =
            ["a", "a/b", "", "/a", "..", "a/../.."].map(|name| check_channel(name).is_ok());
        assert_eq!(accepted, [true, true, false, false, false, false]);
    }
}
