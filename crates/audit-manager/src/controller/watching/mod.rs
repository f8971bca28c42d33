//! The continuous audit.
//!
//! ```text
//! policies, CRDs ─ feeds ─ library ─ planner ─┐ plans
//! objects ──────── feeds ──────────────── ledger ─ leader: statuses, logs, metrics
//! ```
//!
//! Every replica runs all but the last, so a standby has its results ready.

mod leader;
mod library;
mod planner;
mod publisher;
mod shelf;

use std::sync::Arc;

use anyhow::bail;
use library::Library;
use parking_lot::Mutex;
use planner::Planner;
use tokio::sync::{Notify, watch};

use super::{Shared, journal, ledger, snapshot::Loaded};
use crate::coverage::{Gap, Reason};

pub struct Watcher<'a> {
    shared: &'a Arc<Shared>,
    library: Mutex<Library>,
    ledger: ledger::Handle,
    /// Wakes the planner.
    replan: Notify,
    /// Wakes the leader, as a status may have something new to say.
    news: Arc<Notify>,
    /// Wakes the PolicyReports, which follow the statuses.
    published: Notify,
    /// Why the last plan could not be made. The one before stays in force.
    planning_problem: Mutex<Option<String>>,
    /// The policies that this pod's PodStatus objects are to report on.
    report_on: watch::Sender<Loaded>,
}

/// Returns only if it cannot go on.
pub async fn run(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let Shared {
        args, api, metrics, ..
    } = shared.as_ref();
    let (library, mut deliveries) = Library::new(
        api,
        &args.policy.gatekeeper_namespace,
        shared.sources(),
        shared.interval(),
    );
    let news = Arc::new(Notify::new());
    let watcher = Watcher {
        shared,
        library: Mutex::new(library),
        ledger: ledger::Handle::start(
            args.constraint_violations_limit,
            args.audit_from_cache,
            metrics.changes(),
            news.clone(),
        )?,
        replan: Notify::new(),
        news,
        published: Notify::new(),
        planning_problem: Mutex::default(),
        report_on: watch::Sender::default(),
    };
    let shelving = async {
        while let Some(delivery) = deliveries.recv().await {
            let effect = watcher.library.lock().receive(delivery);
            if effect.planner {
                watcher.replan.notify_one();
            }
            if effect.publisher {
                watcher.news.notify_one();
            }
        }
    };
    let leading = async {
        loop {
            shared.during_term(leader::lead(&watcher)).await;
            watcher.ledger.tell(|ledger| ledger.announce(None));
        }
    };
    let mut planner = Planner::new(&watcher);
    let work = async { tokio::join!(leading, planner.plan_for_ever(), shelving) };
    tokio::select! {
        _ = work => Ok(()),
        () = watcher.ledger.died() => bail!("the evaluation thread has died"),
    }
}

impl Watcher<'_> {
    /// Tells whether there is a problem.
    fn note_planning(&self, problem: Option<anyhow::Error>) -> bool {
        let text = problem.as_ref().map(|problem| format!("{problem:#}"));
        if std::mem::replace(&mut *self.planning_problem.lock(), text.clone()) != text {
            problem.iter().for_each(journal::audit_failed);
            self.news.notify_one();
        }
        problem.is_some()
    }

    /// What the ledger cannot know: that its policies or its kinds may be out of date.
    fn gaps(
        &self,
        Loaded {
            documents,
            policies,
        }: &Loaded,
    ) -> Vec<Gap> {
        let mut gaps = self.library.lock().gaps(documents);
        if let Some(problem) = &*self.planning_problem.lock() {
            gaps.push(
                Gap::new(Reason::DiscoveryFailed, "the API server", problem)
                    .affecting(&policies.ids),
            );
        }
        gaps
    }
}
