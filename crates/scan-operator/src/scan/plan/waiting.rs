//! What a Scan waits for, what is done meanwhile, and when to look at it again.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Action, Decision};
use crate::{api::State, job::Step};

/// Stored times are compared with `time`. Waits are measured with `instant`, which never jumps.
#[derive(Clone, Copy)]
pub struct Now {
    pub time: Timestamp,
    pub instant: Instant,
}

/// Something that a Scan waits for only so long.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// For the definition that this text calls missing.
    Definition(String),
    Secret,
    /// For the permission to make this call in this state.
    Permission(&'static str, State),
    /// For the watch to show the step's Job.
    Job(Step),
    /// For a pod of the step to run.
    Pod(Step),
    /// For a container of the step that has failed to start.
    Container(Step),
    Upload,
}

pub struct Waiting {
    pub now: Now,
    /// When each wait began. The next reconcile gets these back.
    pub waits: Vec<(Wait, Instant)>,
    pub wake: Option<Duration>,
    /// Lists of actions that do not depend on each other: Events about the waits, and upkeep.
    pub actions: Vec<Vec<Action>>,
    /// The Scan stays in line, or in its slot, although it has no Job.
    pub keeps_place: bool,
}

impl Waiting {
    pub fn new(now: Now, waits: Vec<(Wait, Instant)>) -> Self {
        Self {
            now,
            waits,
            wake: None,
            actions: Vec::new(),
            keeps_place: false,
        }
    }

    /// Whether the wait has lasted for `limit`. If not, the Scan is woken when it has.
    pub fn has_waited(&mut self, wait: Wait, limit: Duration) -> bool {
        let now = self.now.instant;
        let began = self.waits.iter().find(|it| it.0 == wait).map(|it| it.1);
        self.waits.extend(began.is_none().then_some((wait, now)));
        let left = limit.saturating_sub(now.duration_since(began.unwrap_or(now)));
        if !left.is_zero() {
            self.wake_in(left);
        }
        left.is_zero()
    }

    /// Whether `time` has come. If not, the Scan is woken then.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.now.time {
            self.wake_in(self.now.time.duration_until(time).unsigned_abs());
        }
        time <= self.now.time
    }

    pub fn end(&mut self, wait: &Wait) {
        self.waits.retain(|it| it.0 != *wait);
    }

    pub fn wake_in(&mut self, delay: Duration) {
        self.wake = Some(self.wake.map_or(delay, |earlier| earlier.min(delay)));
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push(vec![action]);
    }

    /// Waits for something that no watch reports, and tells the user.
    pub fn poll(&mut self, delay: Duration, reason: &'static str, note: &str) -> Decision {
        self.act(Action::Warn(reason, note.into()));
        self.wake_in(delay);
        Decision::Wait
    }
}
