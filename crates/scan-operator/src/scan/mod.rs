//! Takes each Scan as far as it can go.
//!
//! Most reads cost a call, so the plan asks for the one that it needs next and is then made again.
//! Each state is stored before the next one's work begins, with the resourceVersion that it was
//! planned on. A Job is created only for a Scan that the server has just confirmed.

mod act;
mod counts;
mod log;
mod observe;
mod plan;
mod redact;

use std::{collections::HashMap, sync::Arc, time::Instant};

use ctrl_common::{Context, Failure, Group, Key, Meta, Next, Reconciler};
use jiff::Timestamp;
use parking_lot::Mutex;

use self::{
    observe::{Block, Memory},
    plan::{Now, Plan, plan},
};
use crate::{
    admission::{self, Admission},
    api::{Scan, State},
    config::Config,
    metrics::Metrics,
    s3::Bucket,
    settings::Settings,
    watches::Stores,
};

/// Far more than a Scan with many hooks needs in one reconcile.
const MOST_PLANS: u32 = 200;

pub struct Scans {
    pub context: Context,
    pub settings: &'static Settings,
    pub stores: Stores,
    pub bucket: Bucket,
    pub metrics: Metrics,
    pub admission: Admission,
    /// `None` until the ConfigMap has been found valid or absent.
    pub config: Mutex<Option<Arc<Config>>>,
    pub memories: Mutex<HashMap<Key, Memory>>,
    /// When each ServiceAccount was last found in order.
    pub checked_accounts: Mutex<HashMap<Key, Instant>>,
}

impl Reconciler<Scan> for Scans {
    async fn reconcile(&self, scan: &mut Scan) -> Result<Next, Failure> {
        if scan.state() == State::Init && !scan.is_deleted() && !self.admission.open().await? {
            return Ok(Next::OnChange);
        }
        let mut seen = observe::stores(self, scan);
        let mut plans = 0;
        loop {
            plans += 1;
            if plans == MOST_PLANS {
                let cause = "something undoes our writes to the Scan or its Jobs";
                seen.failure = Some(Failure::retry("advance the Scan", cause));
                seen.blocks.push((None, Block::Paused));
            }
            let (time, instant) = (Timestamp::now(), Instant::now());
            // The box keeps the future small for the many reconciles that make no call.
            match plan(&seen, Now { time, instant }) {
                Plan::Read(read) => Box::pin(observe::read(self, &mut seen, read)).await,
                Plan::Act(step, actions) => act::take(self, &mut seen, step, actions).await,
                Plan::Wait(waiting) => return act::wait(self, seen, waiting).await,
            }
        }
    }

    fn group(key: &Key, scan: &Scan) -> Group {
        admission::group(key, scan)
    }

    fn forget(&self, key: &Key, scan: Option<&Scan>) {
        self.memories.lock().remove(key);
        match scan {
            Some(scan) => self.admission.settle(key, scan, false),
            None => self.admission.queue(|queue| queue.leave(key)),
        }
    }
}
