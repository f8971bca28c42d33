//! Numbers that tell versions of policies and objects apart.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number above 0 that no other call gives.
pub(crate) fn next_serial() -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(1);
    SERIAL.fetch_add(1, Relaxed)
}
