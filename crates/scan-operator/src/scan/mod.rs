//! Takes one Scan as far as it can go.
//!
//! Each state is stored before the next one's work begins, with the resourceVersion that it was
//! decided on. A Job is created only on a Scan that the server has just confirmed.

mod deletion;
mod follow;
mod hooks;
mod launch;
mod overrides;
mod plan;
mod stages;
mod upkeep;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Failure, Key, Next, describe};
use jiff::Timestamp;
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    admission,
    api::{Definition, ResourceMode, Scan, State, Twinned},
    definitions::Scope,
    job::view::JobView,
    operator::Operator,
    text,
};

/// How long the cache may take to show our own write. Versions can fall when etcd is restored.
const ECHO: Duration = Duration::from_secs(30);

/// What is remembered of a Scan between reconciles. Losing it only makes waits longer.
#[derive(Default)]
pub struct Memo {
    uid: String,
    /// The version that our last write made and when, until the cache has it.
    written: Option<(u64, Instant)>,
    /// When each kind of wait began.
    waits: HashMap<String, Instant>,
    /// Why a Job's pod last failed. The pod can be gone by the time that the Job fails.
    causes: HashMap<String, String>,
    /// The UIDs of Jobs whose finalizer is gone, though the cache may still show it.
    unpinned: Vec<String>,
}

impl Memo {
    /// Forgets our writes, which a restore of etcd may have undone, and tells whether there were any.
    pub fn forget_writes(&mut self) -> bool {
        self.written.take().is_some() | !std::mem::take(&mut self.unpinned).is_empty()
    }
}

/// Why a Scan goes no further in this reconcile.
enum Stop {
    /// A watch or a timer will wake it.
    Pause,
    Retry(Failure),
    /// It can never succeed, for this reason.
    Fatal(String),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Retry(failure)
    }
}

type Flow<T = ()> = Result<T, Stop>;

struct Run {
    operator: &'static Operator,
    key: Key,
    scan: Arc<Scan>,
    /// Whether `scan` came from the server in this reconcile.
    is_confirmed: bool,
    jobs: Vec<Arc<JobView>>,
    memo: Memo,
    /// Whether it stays in line, or in its slot, although it has no Job.
    keeps_place: bool,
    /// Whether the store has answered in this reconcile.
    store_is_up: bool,
    wake: Option<Duration>,
}

pub async fn reconcile(operator: &'static Operator, scan: Arc<Scan>) -> Result<Next, Failure> {
    let key = Key::of(&*scan);
    let memo = operator
        .memos
        .lock()
        .remove(&key)
        .filter(|memo| memo.uid == scan.uid());
    let mut run = Run {
        memo: memo.unwrap_or_else(|| Memo {
            uid: scan.uid().to_owned(),
            ..Memo::default()
        }),
        jobs: operator.jobs.owned_by(scan.uid()),
        is_confirmed: false,
        keeps_place: false,
        store_is_up: false,
        wake: None,
        operator,
        key,
        scan,
    };
    if let Some((written, at)) = run.memo.written
        && Some(written) > version(&run.scan)
        && at.elapsed() < ECHO
    {
        // The watch has yet to deliver our own write, and will wake us with it.
        run.remember();
        return Ok(Next::After(ECHO));
    }
    run.memo.written = None;
    let flow = Box::pin(run.drive()).await;
    operator.settle_queue(&run.key, &run.scan, run.keeps_place);
    let next = run.wake.map_or(Next::OnChange, Next::After);
    run.remember();
    match flow {
        // The server's refusal of a write can quote the Job, and so its URLs.
        Err(Stop::Retry(Failure::Retry { step, cause })) => Err(Failure::Retry {
            step,
            cause: text::quotable(&cause),
        }),
        Err(Stop::Retry(failure)) => Err(failure),
        _ => Ok(next),
    }
}

fn version(scan: &Scan) -> Option<u64> {
    scan.metadata.resource_version.as_ref()?.parse().ok()
}

impl Run {
    async fn drive(&mut self) -> Flow {
        if self.scan.metadata.deletion_timestamp.is_some() {
            self.operator.queue(|queue| queue.step_aside(&self.key));
            return self.delete().await;
        }
        let shard = self.shard();
        if self.scan.state() == State::Init && !self.operator.open_queue().await? {
            return Err(Stop::Pause);
        }
        let advanced = loop {
            let flow = match self.advance().await {
                Err(Stop::Fatal(reason)) => self.fail(&reason).await,
                flow => flow,
            };
            if self.shard() != shard {
                // The watch brings it to the holder of that shard.
                return flow;
            }
            if flow.is_err() {
                break flow;
            }
        };
        let kept = self.upkeep().await;
        if matches!(advanced, Err(Stop::Retry(_))) {
            // The next in line would meet the same outage, and taking turns would reset each backoff.
            self.keeps_place = true;
            advanced
        } else {
            kept
        }
    }

    /// Stores one change of state, or stops.
    async fn advance(&mut self) -> Flow {
        match self.scan.state() {
            State::Errored if !self.scan.is_at_rest() => {
                self.run_hooks(plan::Occasion::Failure).await
            }
            State::Done | State::Errored => Err(Stop::Pause),
            _ if self.scan.spec.suspend => Err(Stop::Pause),
            State::Init => self.start().await,
            State::Scanning => self.await_scanner().await,
            State::ScanCompleted => self.start_parser().await,
            State::Parsing => self.await_parser().await,
            State::ParseCompleted
            | State::ReadAndWriteHookProcessing
            | State::ReadAndWriteHookCompleted
            | State::ReadOnlyHookProcessing => self.plan_hooks().await,
            State::HookProcessing => self.run_hooks(plan::Occasion::Success).await,
            State::Unknown => Err(Stop::Fatal(format!(
                "status.state was set to {}, which is no state of a Scan",
                self.scan.stored().state.as_deref().unwrap_or_default()
            ))),
        }
    }

    fn shard(&self) -> usize {
        admission::group(&self.key, &self.scan).shard(self.operator.context.shards().count())
    }

    fn remember(self) {
        if self.operator.scans.get(&self.key).is_none() {
            self.operator.forget(&self.key);
        } else if self.memo.written.is_some() || !self.scan.is_at_rest() {
            self.operator.memos.lock().insert(self.key, self.memo);
        }
    }

    fn scans(&self) -> Api<Scan> {
        self.operator.api(self.key.namespace())
    }

    /// Merges `status` into the stored one. It holds our fields only: `findings` is the parser's.
    async fn store(&mut self, status: Value) -> Flow {
        let patch = json!({"metadata": {"resourceVersion": self.scan.metadata.resource_version}, "status": status});
        let reply = self
            .scans()
            .patch_status(
                self.key.name(),
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await;
        self.written(reply, "store the Scan's status")
    }

    async fn set_finalizers(&mut self, finalizers: Vec<String>) -> Flow {
        let patch = json!({"metadata": {"resourceVersion": self.scan.metadata.resource_version, "finalizers": finalizers}});
        let reply = self
            .scans()
            .patch(
                self.key.name(),
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await;
        self.written(reply, "store the Scan's finalizers")
    }

    fn written(&mut self, reply: kube::Result<Scan>, step: &'static str) -> Flow {
        match reply {
            Ok(scan) => {
                self.memo.written = version(&scan).map(|version| (version, Instant::now()));
                self.scan = Arc::new(scan);
                self.is_confirmed = true;
                Ok(())
            }
            Err(error) if is_outdated(&error) => Err(self.outdated()),
            Err(error) => Err(Failure::retry(step)(error).into()),
        }
    }

    /// Stops unless the Scan is still as we know it.
    async fn confirm(&mut self) -> Flow {
        if !self.is_confirmed {
            let live = self
                .scans()
                .get_opt(self.key.name())
                .await
                .map_err(Failure::retry("read the Scan"))?;
            if live.is_none_or(|live| {
                live.metadata.resource_version != self.scan.metadata.resource_version
            }) {
                return Err(self.outdated());
            }
            self.is_confirmed = true;
        }
        Ok(())
    }

    /// Waits for the watch to bring the Scan as it is now.
    fn outdated(&mut self) -> Stop {
        self.keeps_place = true;
        self.pause_for(Duration::from_secs(2))
    }

    fn scope(&self) -> Scope<'_> {
        Scope {
            client: self.operator.context.client(),
            namespace: self.key.namespace(),
            mode: self.scan.spec.resource_mode,
        }
    }

    /// Waits a little for one that is missing, since a chart's objects arrive in any order.
    async fn definition<Spec: Twinned>(&mut self, name: &str) -> Flow<Definition<Spec>> {
        let what = self.scope().describe::<Spec>(name);
        let problem = match self.scope().get(name).await {
            Ok(Some(found)) => return Ok(found),
            Ok(None) => format!("{what} does not exist: install it, or correct the name"),
            Err(error) => self.unreadable(&what, error)?,
        };
        Err(self.missing(problem))
    }

    /// Passes on a failure that may pass. Otherwise says why `what` is as good as missing.
    fn unreadable(&self, what: &str, error: kube::Error) -> Flow<String> {
        let is_optional = self.scan.spec.resource_mode == ResourceMode::ClusterWide;
        match &error {
            kube::Error::SerdeError(_) => {}
            kube::Error::Api(status) if is_optional && matches!(status.code, 403 | 404) => {}
            _ => return Err(Failure::retry("read a definition")(error).into()),
        }
        Ok(format!(
            "the operator cannot read {what}: {}",
            describe(&error)
        ))
    }

    fn missing(&mut self, problem: String) -> Stop {
        if self.has_waited(&problem, self.operator.settings.flags.definition_timeout) {
            return Stop::Fatal(problem);
        }
        self.warn("Waiting", &problem);
        self.pause_for(Duration::from_secs(1))
    }

    /// Whether `limit` has passed since this was first asked about `wait`. If not, wakes the Scan then.
    fn has_waited(&mut self, wait: &str, limit: Duration) -> bool {
        let began = *self
            .memo
            .waits
            .entry(wait.to_owned())
            .or_insert_with(Instant::now);
        let left = limit.saturating_sub(began.elapsed());
        if !left.is_zero() {
            self.pause_for(left);
        }
        left.is_zero()
    }

    /// Whether `time` has come. If not, wakes the Scan then.
    fn has_come(&mut self, time: Timestamp) -> bool {
        let left = Duration::try_from(Timestamp::now().duration_until(time));
        left.map(|left| self.pause_for(left)).is_err()
    }

    fn pause_for(&mut self, delay: Duration) -> Stop {
        self.wake = Some(self.wake.map_or(delay, |earlier| earlier.min(delay)));
        Stop::Pause
    }

    fn warn(&self, reason: &str, note: &str) {
        self.operator.context.events().warning(
            &self.scan.object_ref(&()),
            reason,
            &text::quotable(note),
        );
    }

    fn inform(&self, reason: &str, note: &str) {
        self.operator.context.events().normal(
            &self.scan.object_ref(&()),
            reason,
            &text::quotable(note),
        );
    }
}

/// Whether the object has changed or gone since we read it. Its watch will say which.
fn is_outdated(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

/// Whether a write has nothing left to do. After a conflict it has: it must be tried again.
pub fn is_gone(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

/// For `map_err` on any call to the store.
fn outage(error: anyhow::Error) -> Stop {
    Failure::retry("use the S3 store")(error).into()
}
