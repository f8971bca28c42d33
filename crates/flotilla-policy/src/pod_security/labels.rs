//! What a Namespace's labels ask for.

use std::{fmt, str::FromStr};

use serde_json::Value;

use super::standard::{Level, Standard, Version};

/// What the key of every Pod Security label starts with.
pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";

/// The standard of each of a namespace's three modes. A mode without a label is `privileged`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels {
    /// The API server refuses a Pod that breaks it.
    pub enforce: Standard,
    /// The API server warns the client.
    pub warn: Standard,
    /// The API server notes it in its audit log.
    pub audit: Standard,
    /// The labels whose values are invalid.
    pub bad: Vec<BadLabel>,
}

/// A label with an invalid value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadLabel {
    key: String,
    problem: String,
    /// What the API server takes in its place.
    fallback: String,
}

impl fmt::Display for BadLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, problem, fallback) = (&self.key, &self.problem, &self.fallback);
        write!(
            f,
            "metadata.labels[{key}]: {problem}, so it counts as {fallback}"
        )
    }
}

impl Labels {
    /// Reads a Namespace. An invalid `enforce` level counts as `restricted`, any other invalid level
    /// as `privileged`, and an invalid version as `latest`.
    pub fn of(namespace: &Value) -> Self {
        let mut reader = Reader {
            labels: &namespace["metadata"]["labels"],
            bad: Vec::new(),
        };
        let enforce = reader.read("enforce", Level::Restricted);
        let implied_warn = enforce.filter(|it| reader.bad.is_empty() && *it != Level::Privileged);
        let enforce = Standard {
            level: enforce.unwrap_or_default(),
            version: reader.version("enforce-version").unwrap_or_default(),
        };
        // Without a level of its own, `warn` follows a valid `enforce`.
        let inherited = implied_warn.map_or_else(Standard::default, |_| enforce);
        let version = reader.version("warn-version");
        let warn = match reader.read("warn", Level::Privileged) {
            Some(level) => Standard {
                level,
                version: version.unwrap_or_default(),
            },
            None => Standard {
                level: inherited.level,
                version: version.unwrap_or(inherited.version),
            },
        };
        let audit = Standard {
            level: reader.read("audit", Level::Privileged).unwrap_or_default(),
            version: reader.version("audit-version").unwrap_or_default(),
        };
        Self {
            enforce,
            warn,
            audit,
            bad: reader.bad,
        }
    }

    /// Each mode's standard with the action of its violations, the gravest first.
    pub fn modes(&self) -> [(&'static str, Standard); 3] {
        [
            ("deny", self.enforce),
            ("warn", self.warn),
            ("audit", self.audit),
        ]
    }

    /// Whether any mode has this level.
    pub fn asks_for(&self, level: Level) -> bool {
        self.modes().iter().any(|(_, it)| it.level == level)
    }
}

struct Reader<'a> {
    labels: &'a Value,
    bad: Vec<BadLabel>,
}

impl Reader<'_> {
    fn version(&mut self, name: &str) -> Option<Version> {
        self.read(name, Version::LATEST)
    }

    /// `None` if there is no such label.
    fn read<T>(&mut self, name: &str, fallback: T) -> Option<T>
    where
        T: FromStr<Err = String> + fmt::Display,
    {
        let mut labels = self.labels.as_object()?.iter();
        let (key, value) = labels.find(|(key, _)| key.strip_prefix(LABEL_PREFIX) == Some(name))?;
        let parsed = match value {
            Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        };
        Some(parsed.unwrap_or_else(|problem| {
            self.bad.push(BadLabel {
                key: key.clone(),
                problem,
                fallback: fallback.to_string(),
            });
            fallback
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_are_read_as_the_api_server_reads_them() {
        #[rustfmt::skip]
        let cases = [
            ("", "privileged privileged privileged", 0),
            ("enforce=baseline enforce-version=v1.25", "baseline:v1.25 baseline:v1.25 privileged", 0),
            ("enforce=baseline enforce-version=v1.25 warn-version=v1.30", "baseline:v1.25 baseline:v1.30 privileged", 0),
            ("enforce=baseline enforce-version=v1.25 warn=restricted", "baseline:v1.25 restricted privileged", 0),
            ("enforce=restricted warn=privileged", "restricted privileged privileged", 0),
            ("audit=restricted audit-version=v1.9", "privileged privileged restricted:v1.9", 0),
            ("enforce=strict", "restricted privileged privileged", 1),
            ("enforce= enforce-version=v1.25", "restricted:v1.25 privileged privileged", 1),
            ("enforce=baseline enforce-version=1.25", "baseline baseline privileged", 1),
            ("enforce=baseline warn=strict audit=strict", "baseline privileged privileged", 2),
        ];
        for (written, expected, bad) in cases {
            let pairs = written.split(' ').filter_map(|it| it.split_once('='));
            let labels =
                Value::from_iter(pairs.map(|(key, it)| (format!("{LABEL_PREFIX}{key}"), it)));
            let labels = Labels::of(&json!({"metadata": {"labels": labels}}));
            let found = labels.modes().map(|(_, it)| it.to_string()).join(" ");
            assert_eq!(found.replace(":latest", ""), expected, "{written}");
            assert_eq!(labels.bad.len(), bad, "{written}");
        }
    }
}
