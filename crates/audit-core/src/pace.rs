//! Tells a slow policy from a quick one, by the times that its verdicts give.

use std::time::Duration;

/// A policy is slow once it has taken this much longer than it is allowed.
const GRACE: Duration = Duration::from_millis(200);
/// What it is allowed for each object within one job, which may have hundreds.
const TIME_WITHIN_JOB: Duration = Duration::from_millis(1);
/// What it is allowed for each object over several jobs, between which others get their turn.
const TIME_ACROSS_JOBS: Duration = Duration::from_millis(20);
/// A slow policy counts as quick again after this many quick verdicts in a row.
const QUICK_VERDICTS: u32 = 100;

/// How long a policy takes, which decides where its jobs should run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pace {
    /// Changed objects are evaluated at once, and nothing else may happen during one of its jobs.
    #[default]
    Quick,
    /// It is new, or was slow once. Its next jobs, which may run beside other calls, will tell.
    Untried,
    /// Its jobs may run beside other calls, and no audit waits for it.
    Slow,
}

/// Whether a policy that took `time` for this many verdicts of one job should leave the rest.
pub fn is_slow(time: Duration, verdicts: u32) -> bool {
    time > GRACE && time > GRACE + TIME_WITHIN_JOB * verdicts
}

/// A policy's pace, and the record that it rests on.
#[derive(Default)]
pub struct PaceRecord {
    pub pace: Pace,
    /// How much longer its latest jobs took than they were allowed.
    excess: Duration,
    quick_verdicts: u32,
}

impl PaceRecord {
    pub fn untried() -> Self {
        Self {
            pace: Pace::Untried,
            ..Self::default()
        }
    }

    /// Takes note of a job. `verdicts` leaves out those that cost nothing.
    pub fn observe(&mut self, time: Duration, verdicts: u32) {
        if verdicts == 0 {
            return;
        }
        let allowed = TIME_ACROSS_JOBS * verdicts;
        let excess = (self.excess + time).saturating_sub(allowed);
        let was_slow = is_slow(time, verdicts) || (excess > GRACE && time > allowed);
        self.excess = excess.min(GRACE);
        self.quick_verdicts = match was_slow || time > allowed {
            true => 0,
            false => self.quick_verdicts.saturating_add(verdicts),
        };
        self.pace = match (self.pace, was_slow, self.quick_verdicts) {
            (Pace::Quick, true, _) => Pace::Untried,
            (_, true, _) => Pace::Slow,
            (Pace::Untried, _, 1..) | (Pace::Slow, _, QUICK_VERDICTS..) => Pace::Quick,
            (pace, ..) => pace,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::{Pace::*, *};

    #[test]
    fn the_pace_follows_the_jobs() {
        // Each job is its milliseconds and its verdicts.
        let cases: [(&[(u64, u32)], Pace); 9] = [
            (&[(600, 500)], Quick),
            (&[(15, 1); 50], Quick),
            (&[(1400, 1), (0, 0)], Untried),
            (&[(1400, 1), (1, 1)], Quick),
            (&[(1400, 1); 2], Slow),
            (&[(150, 1); 3], Slow),
            (&[(250, 40); 2], Slow),
            (&[(1400, 1), (1400, 1), (9, 99)], Slow),
            (&[(1400, 1), (1400, 1), (9, 99), (1, 1)], Quick),
        ];
        for (jobs, expected) in cases {
            let mut record = PaceRecord::default();
            for (milliseconds, verdicts) in jobs {
                record.observe(Duration::from_millis(*milliseconds), *verdicts);
            }
            assert_eq!(record.pace, expected, "{jobs:?}");
        }
    }
}
