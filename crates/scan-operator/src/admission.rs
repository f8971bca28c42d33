//! One replica starts every Scan, so that limits and turns hold across replicas: the holder of the
//! first shard. From its Job on, a Scan belongs to the shard of its name.

use std::time::Duration;

use ctrl_common::{Failure, Group, Key};
use k8s_openapi::api::batch::v1::Job;
use kube::{Api, api::ListParams};

use crate::{
    api::{Scan, State, label},
    config::Limits,
    job::{Step, view::JobView},
    operator::Operator,
    queue::Ticket,
    watches::PAGE,
};

const CATCH_UP: Duration = Duration::from_millis(500);

pub fn group(key: &Key, scan: &Scan) -> Group {
    match scan.state() {
        State::Init => Group::FIRST,
        _ => Group::of(key),
    }
}

impl Operator {
    /// Lines the waiting Scans up anew if the first shard has changed hands since that was last done.
    /// False if the shard is being given up.
    pub async fn open_queue(&self) -> Result<bool, Failure> {
        let mut opened_in = self.queue_term.lock().await;
        let term = self.context.shards().term(Group::FIRST);
        if term.is_none() || term == *opened_in {
            return Ok(term.is_some());
        }
        let has_limits = self.config.lock().limits != Limits::default();
        while has_limits && self.misses_a_job().await? {
            tokio::time::sleep(CATCH_UP).await;
        }
        let mut line = Vec::new();
        self.scans.for_each(|key, scan, _| {
            if scan.state() == State::Init && !scan.spec.suspend {
                line.push((key.clone(), Ticket::of(scan)));
            }
        });
        self.queue(|queue| queue.restart(line));
        *opened_in = term;
        Ok(true)
    }

    /// Whether the last holder has started a scan that our watch has not shown yet.
    async fn misses_a_job(&self) -> Result<bool, Failure> {
        let is_missing = |job: &Job| {
            JobView::of(job).is_some_and(|live| {
                let cached = self.jobs.get(&Key::of(job));
                live.end.is_none() && cached.is_none_or(|cached| cached.uid != live.uid)
            })
        };
        for namespace in self.namespaces() {
            let api = match namespace {
                Some(namespace) => self.api::<Job>(namespace),
                None => Api::all(self.context.client().clone()),
            };
            let scanners = format!("{}=scanner", label::JOB_TYPE);
            let mut params = ListParams::default().labels(&scanners).limit(PAGE);
            loop {
                let page = api.list(&params).await;
                let page = page.map_err(Failure::retry("list the Jobs"))?;
                if page.items.iter().any(is_missing) {
                    return Ok(true);
                }
                params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(false)
    }

    /// Takes the Scan out of the queue, but leaves it its slot while its Job may be on its way to the cache.
    pub fn settle_queue(&self, key: &Key, scan: &Scan, keeps_place: bool) {
        let seen = self.jobs.owned_by(scan.uid());
        if seen.iter().any(|job| job.step == Step::Scan) || scan.state() > State::Scanning {
            self.queue(|queue| queue.leave(key));
        } else if !keeps_place {
            self.queue(|queue| queue.step_aside(key));
        }
    }

    /// For a Scan that another replica works on.
    pub fn let_go(&self, key: &Key, scan: &Scan) {
        self.memos.lock().remove(key);
        self.settle_queue(key, scan, false);
    }
}
