//! What the demo, the conformance run and the benchmark of audit-manager share.

mod findings;
mod installation;
pub mod library;
mod objects;
mod run;

use serde_json::Value;

pub use findings::{Finding, Findings, is_of_model};
pub use installation::{ACCOUNT, Installation, NAMESPACE};
pub use objects::create_objects;
pub use run::{Audit, Search, first_audit};

/// A JSON string, or `""` for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array, or an empty one for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
