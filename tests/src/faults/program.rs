//! The shipped binaries that a scenario can run.

use std::fmt;

use serde::Deserialize;

/// One of the shipped binaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each is the binary of that name")]
pub enum Program {
    AuditManager,
    TokenRequestor,
    ScanOperator,
    CosiController,
    CosiSidecar,
    CosiDriver,
}

impl Program {
    /// The name of its executable, and of its ServiceAccount.
    pub fn name(self) -> &'static str {
        match self {
            Self::AuditManager => "audit-manager",
            Self::TokenRequestor => "token-requestor",
            Self::ScanOperator => "scan-operator",
            Self::CosiController => "cosi-controller",
            Self::CosiSidecar => "cosi-sidecar",
            Self::CosiDriver => "cosi-driver",
        }
    }

    /// The namespace of its ServiceAccount. The driver has none.
    pub(super) fn namespace(self) -> Option<&'static str> {
        match self {
            Self::AuditManager => Some("gatekeeper-system"),
            Self::TokenRequestor => Some("flotilla-system"),
            Self::ScanOperator => Some(crate::scan::NAMESPACE),
            Self::CosiController | Self::CosiSidecar => Some("cosi-system"),
            Self::CosiDriver => None,
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
