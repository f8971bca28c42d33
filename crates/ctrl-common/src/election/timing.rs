//! The three durations of an election.

use std::time::Duration;

use anyhow::ensure;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(super) lease_seconds: i32,
    pub(super) renew_deadline: Duration,
    pub(super) retry_period: Duration,
}

impl Timing {
    pub(crate) fn new(
        lease: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> anyhow::Result<Self> {
        ensure!(
            !retry_period.is_zero(),
            "--leader-elect-retry-period must be more than zero"
        );
        ensure!(
            renew_deadline > retry_period * 6 / 5,
            "--leader-elect-renew-deadline must be more than 1.2 times --leader-elect-retry-period"
        );
        ensure!(
            lease > renew_deadline,
            "--leader-elect-lease-duration must be more than --leader-elect-renew-deadline"
        );
        // The field holds whole seconds. Rounding down could end the Lease before the deadline.
        let lease_seconds = lease.as_secs_f64().ceil() as i32;
        Ok(Self {
            lease_seconds,
            renew_deadline,
            retry_period,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timings_that_would_allow_two_leaders_are_refused() {
        let cases = [
            (15_000, 10_000, 2_000, Some(15)),
            (1_500, 1_200, 100, Some(2)),
            (10_000, 10_000, 2_000, None),
            (15_000, 2_400, 2_000, None),
            (15_000, 10_000, 0, None),
        ];
        for (lease, renew, retry, expected) in cases {
            let [lease, renew, retry] = [lease, renew, retry].map(Duration::from_millis);
            let timing = Timing::new(lease, renew, retry);
            assert_eq!(
                timing.ok().map(|timing| timing.lease_seconds),
                expected,
                "{lease:?} {renew:?} {retry:?}"
            );
        }
    }
}
