//! Exponential backoff with jitter.

use std::time::Duration;

/// Delays that double from `first` up to `cap`. The caller counts the failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    /// A backoff that starts at `first` and never exceeds `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The pause after `failures` failures in a row, counted from 1.
    ///
    /// Jitter takes up to a quarter off, so that objects that failed together drift apart.
    pub fn delay(&self, failures: u32) -> Duration {
        let full = self
            .first
            .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
            .min(self.cap);
        full - (full / 4).mul_f64(fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_and_vary() {
        fastrand::seed(1);
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
        for (failures, full) in [(0, 1), (1, 1), (2, 2), (6, 32), (7, 60), (u32::MAX, 60)] {
            let full = Duration::from_secs(full);
            let delays = [(); 50].map(|()| backoff.delay(failures));
            assert!(
                delays
                    .iter()
                    .all(|delay| (full * 3 / 4..=full).contains(delay)),
                "{failures}"
            );
            assert_ne!(delays[0], delays[1]);
        }
    }
}
