//! Which violations make `check` exit with 1.

use std::fmt;

use clap::{ValueEnum, builder::PossibleValue};
use flotilla_policy::Enforcement;
use report_formats::Severity;
use serde::Serialize;

/// What admission would do about a violation, from the mildest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Action {
    Dryrun,
    Audit,
    Warn,
    Deny,
}

impl Action {
    /// The strictest of its actions. An unknown one counts as a dry run.
    pub fn of(enforcement: &Enforcement) -> Self {
        if enforcement.has_action("deny") {
            Self::Deny
        } else if enforcement.has_action("warn") {
            Self::Warn
        } else if enforcement.has_action("audit") {
            Self::Audit
        } else {
            Self::Dryrun
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Dryrun => "dryrun",
            Self::Audit => "audit",
            Self::Warn => "warn",
            Self::Deny => "deny",
        }
    }
}

/// The value of `--fail-on`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    /// Violations of this action or a stricter one fail.
    Action(Action),
    /// Violations of this severity or a greater one fail, and so do those without a severity.
    Severity(Severity),
    /// No violation fails.
    Never,
}

impl Default for Gate {
    fn default() -> Self {
        Self::Action(Action::Deny)
    }
}

impl Gate {
    pub(crate) fn stops(self, enforcement: &Enforcement, severity: Option<Severity>) -> bool {
        match self {
            Self::Action(least) => Action::of(enforcement) >= least,
            Self::Severity(least) => severity.is_none_or(|it| it >= least),
            Self::Never => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Action(action) => action.name(),
            Self::Severity(severity) => severity.name(),
            Self::Never => "never",
        }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ValueEnum for Gate {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::Action(Action::Deny),
            Self::Action(Action::Warn),
            Self::Action(Action::Audit),
            Self::Action(Action::Dryrun),
            Self::Severity(Severity::Critical),
            Self::Severity(Severity::High),
            Self::Severity(Severity::Medium),
            Self::Severity(Severity::Low),
            Self::Severity(Severity::Info),
            Self::Never,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_stops_its_own_level_and_those_above() {
        let cases = [
            ("deny", "deny", Some(Severity::Info), true),
            ("deny", "warn", Some(Severity::Critical), false),
            ("warn", "deny", None, true),
            ("warn", "warn", None, true),
            ("warn", "audit", None, false),
            ("audit", "audit", None, true),
            ("audit", "dryrun", None, false),
            ("dryrun", "other", None, true),
            ("high", "dryrun", Some(Severity::High), true),
            ("high", "dryrun", Some(Severity::Critical), true),
            ("high", "deny", Some(Severity::Medium), false),
            ("critical", "dryrun", None, true),
            ("never", "deny", None, false),
        ];
        for (gate, action, severity, expected) in cases {
            let stops = Gate::from_str(gate, false)
                .unwrap()
                .stops(&Enforcement::of(action), severity);
            assert_eq!(stops, expected, "{gate} {action} {severity:?}");
        }
    }
}
