//! The thread that owns the continuous audit.
//!
//! It takes the feeds' changes in order, and between them runs the quick policies' jobs. Other jobs
//! get threads of their own, so that no policy holds up another.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use audit_core::{Audit, Changes, Job, Options, Pace, Plan, Reason, Update};
use prometheus::IntCounterVec;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    cluster::Delivery,
    controller::{
        events::Recorder,
        publisher::View,
        violation_log::{FOUND, log_violations},
    },
    once::{self, ListTimes},
    outlets::{AuditResult, keeps_old_results},
    policies::Policies,
};

/// How long changes and jobs may each keep the other waiting.
const TURN: Duration = Duration::from_millis(50);
const BACKGROUND: [Pace; 2] = [Pace::Untried, Pace::Slow];

/// Something for the worker to do.
pub struct Call(Box<dyn FnOnce(&mut Worker) + Send>);

impl From<Delivery> for Call {
    fn from(delivery: Delivery) -> Self {
        Self(Box::new(|worker| worker.receive(delivery)))
    }
}

/// The way to the worker, whose thread ends with the last of these.
pub struct Handle {
    pub inbox: mpsc::UnboundedSender<Call>,
}

impl Handle {
    /// `news` is woken whenever a [`View`] would say something new that should not wait. `outcomes`
    /// counts what became of the changes that watches brought.
    pub fn start(
        options: Options,
        outcomes: IntCounterVec,
        news: Arc<Notify>,
    ) -> anyhow::Result<Self> {
        let (inbox, calls) = mpsc::unbounded_channel();
        let worker = Worker {
            audit: Audit::new(options, None),
            policies: Arc::default(),
            inbox: inbox.downgrade(),
            outcomes,
            news,
            list_times: ListTimes::default(),
            running: [0; 2],
            recorder: None,
            has_audited: false,
            changed_namespaces: None,
            keeping: BTreeSet::new(),
            has_garbage: false,
            awaiting: Vec::new(),
        };
        once::spawn(|| worker.run(calls))?;
        Ok(Self { inbox })
    }

    pub fn tell(&self, call: impl FnOnce(&mut Worker) + Send + 'static) {
        self.inbox.send(Call(Box::new(call))).ok();
    }

    /// Never answers once the thread has died.
    pub async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Worker) -> T + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        self.tell(|worker| drop(reply.send(call(worker))));
        or_never(answer).await
    }

    /// Waits for a moment when the audit [is settled](Audit::is_settled).
    pub async fn settled(&self) {
        let (reply, answer) = oneshot::channel();
        self.tell(|worker| worker.awaiting.push(reply));
        or_never(answer).await
    }
}

async fn or_never<T>(answer: oneshot::Receiver<T>) -> T {
    match answer.await {
        Ok(answer) => answer,
        Err(_) => std::future::pending().await,
    }
}

pub struct Worker {
    audit: Audit,
    policies: Arc<Policies>,
    inbox: mpsc::WeakUnboundedSender<Call>,
    outcomes: IntCounterVec,
    news: Arc<Notify>,
    list_times: ListTimes,
    /// How many jobs of each [`BACKGROUND`] pace are on other threads.
    running: [usize; 2],
    /// New violations are logged while this replica leads, and so has a recorder.
    recorder: Option<Recorder>,
    /// Until the first audit has logged all violations, only those that a watch brings are new.
    has_audited: bool,
    /// The namespaces whose violations have changed. `None` stands for all.
    changed_namespaces: Option<BTreeSet<String>>,
    /// The gaps of the last changed result under which reports kept old results, with their subjects.
    keeping: BTreeSet<(Reason, String)>,
    /// Whether enough was listed or dropped to give memory back.
    has_garbage: bool,
    awaiting: Vec<oneshot::Sender<()>>,
}

impl Worker {
    pub fn replan(&mut self, policies: Arc<Policies>, plan: Plan) {
        if self.policies.documents.relisted != policies.documents.relisted {
            self.changed_namespaces = None;
        }
        self.has_garbage |= !Arc::ptr_eq(&self.policies, &policies);
        self.policies = policies;
        let changes = self.audit.replan(plan);
        self.take(changes, false);
    }

    /// Starts an interval as the leader.
    pub fn start_interval(&mut self, recorder: Recorder) {
        // A standby counts no intervals, so the work that it brings along may be of any age.
        if self.recorder.replace(recorder).is_none() {
            self.audit.refresh();
        }
        self.audit.refresh();
    }

    /// Has the next [`Self::changed_result`] be of the whole cluster.
    pub fn touch_all_namespaces(&mut self) {
        self.changed_namespaces = None;
    }

    pub fn end_term(&mut self) {
        (self.recorder, self.has_audited) = (None, false);
    }

    pub fn view(&mut self) -> View {
        let summary = self.audit.summary();
        View {
            policies: self.policies.clone(),
            inventory_time: self.list_times.of_inventory(&summary.coverage),
            summary,
        }
    }

    /// The view of an audit, with every violation if that is wanted. `None` unless all is settled.
    pub fn audit(&mut self, with_violations: bool) -> Option<(View, Option<AuditResult>)> {
        self.audit.is_settled().then(|| {
            (self.has_audited, self.changed_namespaces) = (true, None);
            (self.view(), with_violations.then(|| self.result(None)))
        })
    }

    /// The violations of the namespaces where any has come or gone since the last call, or after an
    /// audit or a gap all. `None` if there is no such namespace, or unless all is settled.
    pub fn changed_result(&mut self) -> Option<AuditResult> {
        if !self.audit.is_settled() {
            return None;
        }
        let gaps = self.audit.coverage().gaps.into_iter();
        let keeping = gaps
            .filter(keeps_old_results)
            .map(|it| (it.reason, it.subject));
        let before = std::mem::replace(&mut self.keeping, keeping.collect());
        // The results that were kept for a gap may be in any namespace.
        if !before.is_subset(&self.keeping) {
            self.changed_namespaces = None;
        }
        match self.changed_namespaces.replace(BTreeSet::new()) {
            Some(changed) if changed.is_empty() => None,
            changed => Some(self.result(changed)),
        }
    }

    fn result(&self, namespaces: Option<BTreeSet<String>>) -> AuditResult {
        AuditResult {
            policies: self.policies.clone(),
            coverage: self.audit.coverage(),
            violations: self.audit.violations(namespaces.as_ref()),
            misses: self.audit.misses(),
            passes: self.audit.passes(namespaces.as_ref()),
            namespaces,
        }
    }

    fn run(mut self, mut calls: mpsc::UnboundedReceiver<Call>) {
        let cores = audit_core::cores();
        while let Some(Call(first)) = calls.blocking_recv() {
            first(&mut self);
            loop {
                let turn = Instant::now();
                while turn.elapsed() < TURN
                    && let Ok(Call(call)) = calls.try_recv()
                {
                    call(&mut self);
                }
                let is_idle = self.run_jobs(cores);
                self.note_if_settled();
                if is_idle {
                    break;
                }
            }
        }
    }

    /// Gives the jobs one turn. Tells whether none is left that could run now.
    fn run_jobs(&mut self, cores: usize) -> bool {
        let turn = Instant::now();
        while turn.elapsed() < TURN {
            for (lane, pace) in BACKGROUND.into_iter().enumerate() {
                while self.running[lane] < cores
                    && let Some(job) = self.audit.next_job(pace)
                {
                    self.run_in_background(job, lane);
                }
            }
            let Some(job) = self.audit.next_job(Pace::Quick) else {
                return true;
            };
            let changes = self.audit.finish(job.run());
            self.take(changes, false);
        }
        false
    }

    /// If the job is lost, to a panic or for want of a thread, the controller stops: its policy would
    /// otherwise never run again.
    fn run_in_background(&mut self, job: Job, lane: usize) {
        self.running[lane] += 1;
        let inbox = self.inbox.clone();
        let spawned = once::spawn(move || {
            let done = catch_unwind(AssertUnwindSafe(|| job.run()));
            let finish = Call(Box::new(move |worker| {
                worker.running[lane] -= 1;
                let changes = worker
                    .audit
                    .finish(done.unwrap_or_else(|panic| resume_unwind(panic)));
                worker.take(changes, false);
            }));
            inbox.upgrade().inspect(|inbox| drop(inbox.send(finish)));
        });
        spawned.expect("a thread for a slow policy");
    }

    fn note_if_settled(&mut self) {
        if (self.has_garbage || !self.awaiting.is_empty()) && self.audit.is_settled() {
            self.awaiting
                .drain(..)
                .for_each(|waiter| _ = waiter.send(()));
            if std::mem::take(&mut self.has_garbage) {
                self.audit.tidy();
                // The allocator would keep what a burst of work has freed.
                audit_core::on_each_thread(|| mimalloc::collect(true));
            }
        }
    }

    fn receive(&mut self, delivery: Delivery) {
        let (gvk, update) = (&delivery.gvk, delivery.update);
        self.list_times.note(gvk, &update);
        let is_watched = matches!(update, Update::Changed(_) | Update::Deleted(_));
        let is_list_end = matches!(update, Update::ListFinished);
        let changes = self.audit.apply(gvk, update);
        self.has_garbage |= is_list_end && changes.has_new_coverage;
        let counts = [
            ("evaluated", changes.evaluated),
            ("unseen", changes.unseen),
            ("removed", changes.removed),
        ];
        for (outcome, count) in counts
            .into_iter()
            .filter(|(_, count)| is_watched && *count > 0)
        {
            self.outcomes.with_label_values(&[outcome]).inc_by(count);
        }
        self.take(changes, is_watched);
    }

    fn take(&mut self, changes: Changes, is_watched: bool) {
        if let Some(recorder) = &self.recorder
            && (is_watched || self.has_audited)
            && !changes.found.is_empty()
        {
            log_violations(FOUND, recorder, &self.policies, &changes.found);
        }
        if changes.is_news() {
            self.news.notify_one();
        }
        if let Some(changed) = &mut self.changed_namespaces {
            changed.extend(changes.namespaces);
        }
    }
}
