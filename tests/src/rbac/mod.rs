//! Which of the shipped permissions the binaries used, by the API server's own audit log.

mod grants;
mod records;

use std::path::Path;

use anyhow::Result;

pub use grants::{Grant, grants, shipped_grants};
pub use records::RECORDS_VARIABLE;
pub(crate) use records::{recording_flags, records_folder};

/// Those of `grants` that no request recorded in `folder` needed.
///
/// A request counts only if it was allowed, and came from the binary that the account is named
/// after. A test that borrows the account's token proves no need.
pub fn unused(mut grants: Vec<Grant>, folder: &Path) -> Result<Vec<Grant>> {
    let requests = records::read(folder)?;
    grants.retain(|grant| !requests.iter().any(|request| grant.covers(request)));
    Ok(grants)
}
