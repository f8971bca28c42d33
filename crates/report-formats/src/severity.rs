//! How much a violation or a finding matters.

use clap::ValueEnum;
use serde::Serialize;

/// The severities that a PolicyReport allows, from the least to the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Severity {
    // secureCodeBox writes the word in full.
    #[value(alias = "informational")]
    Info,
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    /// Reads a name in upper or lower case.
    pub fn parse(text: &str) -> Option<Self> {
        Self::from_str(text, true).ok()
    }

    /// The name, as annotations and reports write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }
}
