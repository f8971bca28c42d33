//! Reads a Scan's findings one at a time, and tells which of them are the same in two runs.
//!
//! A [`Reader`] takes a file in pieces and shows each [`Finding`] to a closure, so that memory does
//! not grow with the file. [`stream`] does that for a file in the operator's store.

mod diff;
mod finding;
mod fingerprint;
mod known;
mod reader;
mod secrets;
#[cfg(test)]
mod tests;
mod trivy;

use std::time::Duration;

use ctrl_common::Failure;

pub use self::{
    diff::{Mark, Places, pair},
    finding::{Finding, Severity, Summary},
    fingerprint::{Numbering, identity_in},
    known::{Known, Remembered},
    reader::Reader,
};
use crate::s3::{self, Bucket};

/// The operator holds one finding at a time, and tenants' parsers decide how large that is.
const LARGEST_FINDING: usize = 8 << 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// Shows `visit` each finding in the object at `key`, and returns how many there are.
///
/// A store that fails gives a retry, and a file that is not a whole list of findings gives a stall.
/// Either can come after some findings have been shown, which the caller must then discard.
pub async fn stream(
    bucket: &Bucket,
    key: &str,
    mut visit: impl FnMut(&Finding),
) -> Result<usize, Failure> {
    let invalid = |problem| Failure::stall("findings.json", problem);
    let (mut body, mut reader) = (bucket.open(key).await?, Reader::new(LARGEST_FINDING));
    loop {
        let piece = tokio::time::timeout(LONGEST_PAUSE, body.try_next()).await;
        let piece = piece.map_err(Failure::during(s3::USE))?;
        match piece.map_err(Failure::during(s3::USE))? {
            Some(piece) => reader.push(&piece, &mut visit).map_err(invalid)?,
            None => return reader.finish(&mut visit).map_err(invalid),
        }
        // The operator has one thread, which a fast store would otherwise keep busy.
        tokio::task::yield_now().await;
    }
}
