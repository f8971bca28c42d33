//! AuditExceptions, which excuse some violations of the policies of any source.
//!
//! An [`ExceptedPolicy`] wraps a policy, and notes in each verdict which exceptions cover which
//! message. It reads no clock: an [`Exception`] is loaded for a moment, and is loaded again once
//! it has expired.

mod document;
mod wrapper;

pub use document::{EXCEPTION_API_VERSION, EXCEPTION_KIND, Exception};
pub use wrapper::ExceptedPolicy;
