//! Plans and runs a Scan's hooks.

use serde_json::json;

use super::{
    Flow, Run, Stop,
    plan::{self, Occasion, Plan, Progress},
};
use crate::{
    api::{HookState, HookStatus, State},
    job::Step,
    text,
};

impl Run {
    /// The inner error says why no plan can be made.
    pub(super) async fn select_hooks(&self, occasion: Occasion) -> Flow<Result<Plan, String>> {
        let hooks = match self.scope().list().await {
            Ok(hooks) => hooks,
            Err(error) => return self.unreadable("the hooks", error).map(Err),
        };
        Ok(
            plan::select(&self.scan, &hooks, occasion).map(|(plan, warnings)| {
                warnings
                    .iter()
                    .for_each(|warning| self.warn("InvalidHook", warning));
                plan
            }),
        )
    }

    pub(super) async fn plan_hooks(&mut self) -> Flow {
        let mut plan = self
            .select_hooks(Occasion::Success)
            .await?
            .map_err(|problem| self.missing(problem))?;
        if self.scan.state() != State::ParseCompleted {
            plan = plan::migrate(&self.scan, plan);
        }
        self.store(json!({"state": State::HookProcessing, "orderedHookStatuses": plan}))
            .await
    }

    /// Works on the first unfinished group. Its outcome is stored before the next group starts.
    pub(super) async fn run_hooks(&mut self, occasion: Occasion) -> Flow {
        let before = self
            .scan
            .stored()
            .ordered_hook_statuses
            .clone()
            .unwrap_or_default();
        let mut first_failure = self.scan.stored().error_description.clone();
        let index = match (plan::progress(&before, occasion), occasion) {
            (Progress::Working(index), _) => index,
            (_, Occasion::Failure) => return Err(Stop::Pause),
            (Progress::Complete, _) => return self.finish().await,
            (Progress::Failed, _) => {
                let failed = self
                    .scan
                    .hooks()
                    .find(|hook| hook.state != HookState::Completed);
                let name = failed.map_or("", |hook| &hook.hook_name);
                return Err(Stop::Fatal(
                    first_failure.unwrap_or(format!("hook {name} failed")),
                ));
            }
        };

        let (mut plan, mut stop) = (before.clone(), Stop::Pause);
        let is_doomed = occasion == Occasion::Success
            && plan[index]
                .iter()
                .any(|hook| hook.state == HookState::Failed);
        for hook in plan[index].iter_mut().filter(|hook| hook.is_unfinished()) {
            match self.run_hook(hook, is_doomed).await {
                Ok(()) | Err(Stop::Pause) => {}
                Err(Stop::Fatal(reason)) => {
                    hook.state = HookState::Failed;
                    self.warn("HookFailed", &reason);
                    first_failure.get_or_insert(text::quotable(&reason));
                }
                Err(retry) => stop = retry,
            }
        }
        if plan == before {
            return Err(stop);
        }
        self.store(json!({"orderedHookStatuses": plan, "errorDescription": first_failure}))
            .await
    }

    /// The Job counts for more than the stored state, which a hook can overwrite with an older one.
    async fn run_hook(&mut self, hook: &mut HookStatus, is_doomed: bool) -> Flow {
        let step = Step::of(hook);
        if hook.state == HookState::Pending && self.job(&step).is_none() {
            if is_doomed {
                hook.state = HookState::Cancelled;
                return Ok(());
            }
            self.launch(&step).await?;
        }
        hook.state = HookState::InProgress;
        if let Some(job) = self.job(&step) {
            hook.job_name = Some(job.name.clone());
        }
        hook.job_name = Some(self.follow(&step).await?);
        hook.state = HookState::Completed;
        Ok(())
    }
}
