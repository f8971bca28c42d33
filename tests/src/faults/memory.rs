//! Whether a process's memory is flat.

use std::fmt;

const ALLOWED_BYTES: u64 = 512 << 10;
const ALLOWED_PERCENT: u64 = 5;

/// The median of a process's memory in each quarter of a soak, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trend(pub [u64; 4]);

impl Trend {
    /// `None` for fewer than four samples.
    pub(super) fn of(samples: &[u64]) -> Option<Self> {
        let median = |quarter: usize| {
            let bound = |quarter| samples.len() * quarter / 4;
            let mut part = samples[bound(quarter)..bound(quarter + 1)].to_vec();
            part.sort_unstable();
            part.get(part.len() / 2).copied()
        };
        Some(Self([median(0)?, median(1)?, median(2)?, median(3)?]))
    }

    /// The last quarter is at most 5% or 512 KiB above the second. The first is for warming up.
    pub fn is_flat(&self) -> bool {
        let [_, settled, _, last] = self.0;
        last <= settled + ALLOWED_BYTES.max(settled * ALLOWED_PERCENT / 100)
    }
}

impl fmt::Display for Trend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = self
            .0
            .map(|it| format!("{:.2}", it as f64 / f64::from(1 << 20)));
        write!(f, "{} MiB", mebibytes.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leak_fails_but_warming_up_and_spikes_do_not() {
        const MIB: u64 = 1 << 20;
        let is_flat = |at: fn(u64) -> u64| {
            let samples = Vec::from_iter((0..1200).map(at));
            Trend::of(&samples).unwrap().is_flat()
        };
        assert!(is_flat(|second| 4 * MIB + second.min(300) * 10_000));
        assert!(is_flat(|second| 4 * MIB + second % 10 / 9 * 50 * MIB));
        assert!(is_flat(|second| 100 * MIB + second * 5_000));
        assert!(!is_flat(|second| 4 * MIB + second * 1_000));
        assert!(!is_flat(|second| 100 * MIB + second * 10_000));
        assert_eq!(Trend::of(&[1, 2, 3]), None);
    }
}
