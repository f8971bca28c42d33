//! What the audit says about exceptions.

use std::sync::Arc;

use flotilla_policy::ExceptionRef;

use crate::violation::Violation;

/// A violation that an exception covers, or covered until it expired.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Covered {
    /// The violation.
    pub violation: Violation,
    /// Of the exceptions that cover it, the one that lasts longest.
    pub exception: Arc<ExceptionRef>,
}

/// One exception, and how many violations it covers.
#[derive(Debug, Clone, PartialEq)]
pub struct ExceptionUse {
    /// The exception.
    pub exception: Arc<ExceptionRef>,
    /// How many violations it covers. Once it has expired, how many of those stand again.
    pub violations: u64,
}
