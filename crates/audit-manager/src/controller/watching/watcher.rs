//! What the tasks of the continuous audit share.

use std::sync::Arc;

use audit_core::{Gap, Reason};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{policy_watch::PolicyWatch, worker};
use crate::{
    controller::{audit_log, shared::Shared},
    policies::Policies,
};

pub struct Watcher<'a> {
    pub shared: &'a Arc<Shared>,
    pub policy_watch: Mutex<PolicyWatch>,
    pub worker: worker::Handle,
    /// Wakes the planner.
    pub replan: Notify,
    /// Wakes the leader, as a status may have something new to say.
    pub news: Arc<Notify>,
    /// Why the last plan could not be made. The one before stays in force.
    pub planning_problem: Mutex<Option<String>>,
}

impl Watcher<'_> {
    /// Tells whether there is a problem.
    pub fn note_planning(&self, problem: Option<anyhow::Error>) -> bool {
        let text = problem.as_ref().map(|problem| format!("{problem:#}"));
        if std::mem::replace(&mut *self.planning_problem.lock(), text.clone()) != text {
            problem.iter().for_each(audit_log::audit_failed);
            self.news.notify_one();
        }
        problem.is_some()
    }

    /// What the worker cannot know: that its policies or its kinds may be out of date.
    pub fn gaps(&self, policies: &Policies) -> Vec<Gap> {
        let mut gaps = self.policy_watch.lock().gaps(policies);
        if let Some(problem) = &*self.planning_problem.lock() {
            let gap = Gap::new(Reason::DiscoveryFailed, "the API server", problem);
            gaps.push(gap.affecting(policies.loaded.keys()));
        }
        gaps
    }
}
