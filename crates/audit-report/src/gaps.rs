//! Which policies an audit's gaps leave in doubt.

use std::collections::HashSet;

use audit_core::{Coverage, Gap};
use flotilla_policy::PolicyId;

/// Answers for one policy without going through every gap.
pub struct GapIndex<'a> {
    named: HashSet<&'a PolicyId>,
    /// A gap that names no policy, such as an unreadable file, may concern any.
    has_general_gap: bool,
}

impl<'a> GapIndex<'a> {
    pub fn of(coverage: &'a Coverage) -> Self {
        let gaps = &coverage.gaps;
        Self {
            named: gaps.iter().flat_map(|gap| &gap.constraints).collect(),
            has_general_gap: gaps.iter().any(Gap::is_general),
        }
    }

    /// Whether some gap names this policy.
    pub fn names(&self, policy: &PolicyId) -> bool {
        self.named.contains(policy)
    }

    /// Whether nothing that was missed can have hidden a violation of this policy.
    pub fn vouches_for(&self, policy: &PolicyId) -> bool {
        !self.has_general_gap && !self.names(policy)
    }
}
