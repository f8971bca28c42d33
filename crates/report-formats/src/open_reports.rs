//! What the audit's and the scans' reports for Policy Reporter have in common.

use serde::{Deserialize, Serialize};

/// The label that names the program which writes a report.
pub const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";
/// The annotation of a report that lacks results, for want of room.
pub const TRUNCATED_ANNOTATION: &str = "flotilla/truncated";

/// When a result was first reported.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Timestamp {
    seconds: i64,
    nanos: i32,
}

impl Timestamp {
    /// The time that is this many seconds after the Unix epoch.
    pub fn at(seconds: i64) -> Self {
        Self { seconds, nanos: 0 }
    }
}

/// At least a text's size in the API server's JSON, which escapes more than ours.
pub fn json_bytes(text: &str) -> usize {
    let escaped = |byte| match byte {
        ..0x20 | b'<' | b'>' | b'&' => 6,
        b'"' | b'\\' | 0x80.. => 2,
        _ => 1,
    };
    text.bytes().map(escaped).sum()
}
