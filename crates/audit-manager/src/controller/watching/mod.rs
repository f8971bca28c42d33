//! The continuous audit.
//!
//! ```text
//! policies, CRDs ─ feeds ─ policy watch ─ planner ─┐ plans
//! objects ──────── feeds ───────────────────── worker ─ leader: statuses, logs, metrics
//! ```
//!
//! Every replica runs all but the last, so a standby has its results ready.

mod leader;
mod planner;
mod policy_watch;
mod watched_kind;
mod watcher;
mod worker;

use std::sync::Arc;

use anyhow::bail;
use parking_lot::Mutex;
use planner::Planner;
use policy_watch::PolicyWatch;
use tokio::sync::Notify;
use watcher::Watcher;
use worker::Worker;

use super::shared::Shared;
use crate::policies::Documents;

/// Returns only if it cannot go on.
pub async fn run(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let namespace = &shared.args.policy.gatekeeper_namespace;
    let (mut policy_watch, mut deliveries) = PolicyWatch::new(
        &shared.api,
        namespace,
        shared.gatekeeper_kinds(),
        shared.interval(),
    );
    policy_watch.ask(shared.compiler.sources.queries(&Documents::default()));
    let changes = shared.metrics.changes.clone();
    let news = Arc::new(Notify::new());
    let watcher = Watcher {
        shared,
        policy_watch: Mutex::new(policy_watch),
        worker: worker::Handle::start(shared.options(), changes, news.clone())?,
        replan: Notify::new(),
        news,
        planning_problem: Mutex::default(),
    };
    let receiving = async {
        while let Some(delivery) = deliveries.recv().await {
            let effect = watcher.policy_watch.lock().receive(delivery);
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
            // This future is large, and each future around it would have a copy on the stack.
            shared.during_term(Box::pin(leader::lead(&watcher))).await;
            watcher.worker.tell(Worker::end_term);
        }
    };
    let mut planner = Planner::new(&watcher);
    let work = async { tokio::join!(leading, planner.plan_for_ever(), receiving) };
    tokio::select! {
        _ = work => Ok(()),
        () = watcher.worker.inbox.closed() => bail!("the evaluation thread has died"),
    }
}
