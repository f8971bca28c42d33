//! What the audit keeps for one policy.

use std::{mem::replace, ops::Bound, sync::Arc, time::Duration};

use flotilla_policy::{Gvk, Policy};

use crate::{
    backlog::Backlog,
    coverage::{Gap, Reason},
    message::Attribution,
    pace::{Pace, PaceRecord},
    totals::Totals,
};

/// A policy that has wasted this many time limits is stopped. One that loops on every object would
/// otherwise cost the limit for each of them.
const TIME_LIMITS_WASTED: u32 = 3;
/// A policy that keeps hitting limits is tried ever more rarely, down to this.
const MOST_INTERVALS_BETWEEN_RETRIES: u32 = 32;

pub struct PolicyState {
    pub policy: Arc<dyn Policy>,
    /// What its messages share, unless an exception covers them.
    pub attribution: Arc<Attribution>,
    pub totals: Totals,
    pub backlog: Backlog,
    pub record: PaceRecord,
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
    /// Whether it was new, slow and behind when its progress was last noted.
    noted: (bool, bool, bool),
}

impl PolicyState {
    pub fn new(policy: Arc<dyn Policy>, listed: usize) -> Self {
        Self {
            attribution: Attribution::new(policy.id(), &[], None),
            policy,
            totals: Totals::new(listed),
            backlog: Backlog::default(),
            record: PaceRecord::default(),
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
            noted: Default::default(),
        }
    }

    /// Forgets what was learnt about the code that has been replaced.
    pub fn reset(&mut self) {
        (self.wasted, self.intervals_with_waste) = (Duration::ZERO, 0);
        self.record = PaceRecord::untried();
    }

    /// How much more time it may waste before it is stopped. `None` if it is stopped.
    pub fn allowance(&self, time_limit: Duration) -> Option<Duration> {
        time_limit
            .saturating_mul(TIME_LIMITS_WASTED)
            .checked_sub(self.wasted)
    }

    /// Has it go through all objects of a kind from the first. A job that is away no longer counts.
    pub fn restart(&mut self, gvk: &Arc<Gvk>) {
        *self.backlog.sweep(gvk) = Bound::Unbounded;
        (self.epoch, self.is_new) = (self.epoch + 1, true);
    }

    /// Takes note of what it has caught up with. Tells whether that changes what a summary says.
    pub fn note_progress(&mut self) -> bool {
        let is_about_to_sweep = self.is_waiting && self.failed_context == 0;
        let is_busy =
            self.is_running || self.pending_kinds > 0 || self.is_sweeping() || is_about_to_sweep;
        self.is_new &= is_busy;
        let state = (self.is_new, self.is_slow(), self.is_behind());
        replace(&mut self.noted, state) != state
    }

    pub fn is_slow(&self) -> bool {
        self.record.pace == Pace::Slow
    }

    fn is_behind(&self) -> bool {
        self.is_slow() && (self.is_new || self.backlog.is_overdue())
    }

    /// Whether it is going through all objects of a kind. A policy whose context has failed is not.
    pub fn is_sweeping(&self) -> bool {
        let lacks_kind = self.is_waiting && self.failed_context > 0;
        !self.backlog.sweeps.is_empty() && !lacks_kind
    }

    /// Starts an interval, in which what ended at a limit may be due to be tried again.
    pub fn start_interval(&mut self) {
        self.backlog.start_interval();
        if self.wasted.is_zero() {
            self.intervals_with_waste = 0;
            return;
        }
        self.intervals_with_waste += 1;
        let is_due = self.intervals_with_waste.is_power_of_two()
            || (self.intervals_with_waste).is_multiple_of(MOST_INTERVALS_BETWEEN_RETRIES);
        if is_due {
            self.wasted = Duration::ZERO;
            self.totals
                .misses
                .keys()
                .for_each(|object| self.backlog.push(object));
        }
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
