//! What the audit keeps for one policy.

use std::{sync::Arc, time::Duration};

use policy_engine::Policy;

use crate::{
    backlog::Backlog,
    coverage::{Gap, Reason},
    totals::Totals,
};

/// A policy that has wasted this many time limits is stopped. One that loops on every object would
/// otherwise cost the limit for each of them.
const TIME_LIMITS_WASTED: u32 = 3;
/// A policy that keeps hitting limits is tried ever more rarely, down to this.
const MOST_INTERVALS_BETWEEN_RETRIES: u32 = 32;
/// A slow policy counts as quick again after this many quick evaluations in a row.
const QUICK_EVALUATIONS: u64 = 100;

/// How long a policy takes, which decides where its jobs should run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Changed objects are evaluated at once, and nothing else may happen during one of its jobs.
    Quick,
    /// It is new, or was slow once. Its next job, which may run beside other calls, will tell.
    Untried,
    /// Its jobs may run beside other calls, and no audit waits for it.
    Slow,
}

pub struct PolicyState {
    pub policy: Arc<dyn Policy>,
    pub totals: Totals,
    pub backlog: Backlog,
    pub pace: Pace,
    /// Whether a job has been handed out, and has not come back.
    pub is_running: bool,
    /// Whether its last job was due to be of a sweep, and not of single objects.
    pub sweeps_next: bool,
    /// It changes when the verdicts of such a job would no longer hold.
    pub epoch: u32,
    /// Whether it has yet to have all its objects, since it or a kind that it matches was new.
    pub is_new: bool,
    /// How many of the kinds that it matches or reads have their first list still to come.
    pub pending_kinds: i32,
    /// How many of those it reads as context.
    pub pending_context: i32,
    /// How many kinds that it reads as context could not be listed.
    pub failed_context: i32,
    /// Whether its context is incomplete, so that it must not be evaluated.
    pub is_waiting: bool,
    /// The time of its evaluations that ended at a limit.
    pub wasted: Duration,
    intervals_with_waste: u32,
    intervals_with_backlog: u32,
    quick_evaluations: u64,
}

impl PolicyState {
    pub fn new(policy: Arc<dyn Policy>, listed: usize) -> Self {
        Self {
            policy,
            totals: Totals::new(listed),
            backlog: Backlog::default(),
            pace: Pace::Quick,
            is_running: false,
            sweeps_next: false,
            epoch: 0,
            is_new: true,
            pending_kinds: 0,
            pending_context: 0,
            failed_context: 0,
            is_waiting: false,
            wasted: Duration::ZERO,
            intervals_with_waste: 0,
            intervals_with_backlog: 0,
            quick_evaluations: 0,
        }
    }

    /// Forgets what was learnt about the code that has been replaced.
    pub fn reset(&mut self) {
        (self.wasted, self.intervals_with_waste) = (Duration::ZERO, 0);
        self.pace = Pace::Untried;
    }

    /// How much more time it may waste before it is stopped. `None` if it is stopped.
    pub fn allowance(&self, time_limit: Duration) -> Option<Duration> {
        time_limit
            .saturating_mul(TIME_LIMITS_WASTED)
            .checked_sub(self.wasted)
    }

    /// Takes note of how a job went: whether it ran out of time, and how often the code ran.
    pub fn observe(&mut self, was_slow: bool, evaluations: u64) {
        self.quick_evaluations = if was_slow {
            0
        } else {
            self.quick_evaluations + evaluations
        };
        self.pace = match (self.pace, was_slow) {
            (Pace::Quick, true) => Pace::Untried,
            (_, true) => Pace::Slow,
            (Pace::Untried, false) if evaluations > 0 => Pace::Quick,
            (Pace::Slow, false) if self.quick_evaluations >= QUICK_EVALUATIONS => Pace::Quick,
            (pace, false) => pace,
        };
    }

    /// Takes note of what it has caught up with. Tells whether that ends a wait or a gap.
    pub fn note_progress(&mut self) -> bool {
        let is_about_to_sweep = self.is_waiting && self.failed_context == 0;
        if self.is_running || self.pending_kinds > 0 || self.is_sweeping() || is_about_to_sweep {
            return false;
        }
        let was_behind = self.is_behind();
        if self.backlog.is_empty() {
            self.intervals_with_backlog = 0;
            if self.pace == Pace::Untried {
                self.pace = Pace::Quick;
            }
        }
        std::mem::take(&mut self.is_new) || was_behind != self.is_behind()
    }

    /// Work that was there at the start of two intervals is more than an interval old.
    fn is_behind(&self) -> bool {
        self.pace == Pace::Slow && (self.is_new || self.intervals_with_backlog > 1)
    }

    /// Whether it is going through all objects of a kind. A policy whose context has failed is not.
    pub fn is_sweeping(&self) -> bool {
        let is_stuck = self.is_waiting && self.failed_context > 0;
        !self.backlog.sweeps.is_empty() && !is_stuck
    }

    /// Starts an interval. Tells whether what ended at a limit is to be tried again now.
    pub fn start_interval(&mut self) -> bool {
        self.intervals_with_backlog += u32::from(self.is_running || !self.backlog.is_empty());
        if self.wasted.is_zero() {
            self.intervals_with_waste = 0;
            return false;
        }
        self.intervals_with_waste += 1;
        let is_due = self.intervals_with_waste.is_power_of_two()
            || (self.intervals_with_waste).is_multiple_of(MOST_INTERVALS_BETWEEN_RETRIES);
        if is_due {
            self.wasted = Duration::ZERO;
        }
        is_due
    }

    pub fn gaps(&self, time_limit: Duration) -> Vec<Gap> {
        let id = &**self.policy.id();
        let mut gaps = self.totals.gaps(id, self.allowance(time_limit).is_none());
        if self.is_behind() {
            let message = "it is slow, and has not caught up with its objects yet";
            gaps.push(Gap::new(Reason::PolicyBehind, id, message).affecting([id]));
        }
        gaps
    }
}
