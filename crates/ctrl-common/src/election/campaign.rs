//! A replica's part in the elections, from its start until it has released its Leases.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use prometheus::IntGauge;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Elector, Role, Timing,
    balance::Balance,
    roster::{self, Roster},
};
use crate::{Context, describe, fence::Fence, shards::Hold};

/// Short, because a standby waits for it. Controllers are built to be killed after any write.
pub(crate) const DRAIN: Duration = Duration::from_secs(1);
/// How long a shard's running work gets after a signal. A pod has 30 s to stop.
const HAND_OVER: Duration = Duration::from_secs(20);
const RELEASE: Duration = Duration::from_secs(3);

/// What the body and the campaign tell each other.
#[derive(Clone, Default)]
pub(crate) struct Milestones {
    /// The replica has been elected once, or has joined those that share the work.
    pub elected: CancellationToken,
    /// The body has returned.
    pub finished: CancellationToken,
}

pub(crate) struct Campaign {
    context: Context,
    /// For the controller's usual Lease, behind which all of the replica's writes are fenced.
    main: Elector,
    work: Work,
}

enum Work {
    Whole { leading: IntGauge },
    Shared(Vec<Seat>),
}

impl Campaign {
    pub(crate) fn new(context: &Context, api: &Api<Lease>, name: &str, timing: Timing) -> Self {
        let (shared, shards) = (&context.0, context.shards().count());
        let leading = |name: &str| shared.metrics.leading.with_label_values(&[name]);
        let elector = |name: &str, identity: &str, fence, role| {
            Elector::new(api.clone(), name, identity, timing, fence, role)
        };
        let (main, work) = if shards == 1 {
            (
                elector(name, &shared.identity, shared.fence.clone(), Role::Sole),
                Work::Whole {
                    leading: leading(name),
                },
            )
        } else {
            let balance = Balance::default();
            let seat = |shard| {
                let name = format!("{name}-shard-{shard}-of-{shards}");
                let role = Role::Shard(balance.clone());
                Seat {
                    elector: elector(&name, &shared.identity, Fence::closed(), role),
                    leading: leading(&name),
                    balance: balance.clone(),
                    shard,
                }
            };
            let role = Role::Member(Roster::new(
                shared.identity.clone(),
                shards,
                balance.clone(),
                shared.shutdown.clone(),
            ));
            (
                elector(name, &roster::holder(shards), shared.fence.clone(), role),
                Work::Shared((0..shards).map(seat).collect()),
            )
        };
        Self {
            context: context.clone(),
            main,
            work,
        }
    }

    /// Campaigns until shutdown. The fence is closed when this returns.
    pub(crate) async fn run(mut self, milestones: Milestones) {
        let context = &self.context;
        while let Some(acquired) = context
            .shutdown()
            .run_until_cancelled(self.main.acquire(context))
            .await
        {
            let work = self.work.run(context, &milestones);
            let lost = tokio::select! {
                biased;
                reason = self.main.keep(acquired) => reason,
                has_stopped = work => if has_stopped {
                    break;
                } else {
                    self.main.fence.close();
                    return;
                },
            };
            report_loss(context, &self.main, &lost);
        }
        release(&mut self.main).await;
    }
}

impl Work {
    /// Lets the body work until shutdown, and says whether all of its work has stopped.
    async fn run(&mut self, context: &Context, milestones: &Milestones) -> bool {
        let identity = context.identity();
        match self {
            Self::Whole { leading } => {
                tracing::info!(identity, "became the leader");
                let _leading = Raised::new(leading);
                lead(context, milestones).await
            }
            Self::Shared(seats) => {
                tracing::info!(identity, shards = seats.len(), "sharing the work");
                milestones.elected.cancel();
                let stopped = join_all(seats.iter_mut().map(|seat| seat.run(context))).await;
                let _ = timeout(DRAIN, milestones.finished.cancelled()).await;
                !stopped.contains(&false)
            }
        }
    }
}

/// Holds the only shard until shutdown, and says whether its work has stopped.
pub(crate) async fn lead(context: &Context, milestones: &Milestones) -> bool {
    let hold = context.shards().hold(0, vec![context.0.fence.clone()]);
    milestones.elected.cancel();
    context.shutdown().cancelled().await;
    let _ = timeout(DRAIN, milestones.finished.cancelled()).await;
    stop(hold).await
}

/// The election for one of several shards.
struct Seat {
    shard: usize,
    elector: Elector,
    balance: Balance,
    leading: IntGauge,
}

impl Seat {
    /// Holds the shard whenever it is free and fits the replica's share. At shutdown, says whether
    /// its work has stopped.
    async fn run(&mut self, context: &Context) -> bool {
        let (shutdown, lease) = (context.shutdown(), self.elector.name.clone());
        let mut has_stopped = true;
        while let Some(acquired) = shutdown
            .run_until_cancelled(self.elector.acquire(context))
            .await
        {
            tracing::info!(lease, "took a shard");
            let _leading = Raised::new(&self.leading);
            let fences = vec![context.0.fence.clone(), self.elector.fence.clone()];
            let hold = context.shards().hold(self.shard, fences);
            let work = async {
                shutdown
                    .run_until_cancelled(self.balance.surplus(&lease))
                    .await;
                let out_of_time = async {
                    shutdown.cancelled().await;
                    sleep(HAND_OVER).await;
                };
                // A server may go on with a call that is cancelled, so its Lease is not released.
                let has_drained = tokio::select! {
                    () = hold.drain() => true,
                    () = out_of_time => false,
                };
                stop(hold).await && has_drained
            };
            let ended = tokio::select! {
                biased;
                reason = self.elector.keep(acquired) => Err(reason),
                has_stopped = work => Ok(has_stopped),
            };
            match ended {
                Ok(true) => {
                    release(&mut self.elector).await;
                    tracing::info!(lease, "gave up a shard");
                }
                Ok(false) => {
                    self.elector.fence.close();
                    has_stopped = false;
                }
                Err(reason) => report_loss(context, &self.elector, &reason),
            }
        }
        // Shutdown may have come between a claim and its answer.
        if has_stopped {
            release(&mut self.elector).await;
        }
        has_stopped
    }
}

async fn stop(hold: Hold) -> bool {
    let has_stopped = timeout(RELEASE, hold.stop()).await.is_ok();
    if !has_stopped {
        tracing::warn!("work is still running, so its Lease is left to expire");
    }
    has_stopped
}

async fn release(elector: &mut Elector) {
    let error = match timeout(RELEASE, elector.release()).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) => describe(&error),
        Err(elapsed) => elapsed.to_string(),
    };
    let lease = &elector.name;
    tracing::warn!(lease, error, "cannot release the Lease; it will expire");
}

fn report_loss(context: &Context, elector: &Elector, reason: &str) {
    context.0.metrics.leases_lost.inc();
    tracing::warn!(lease = elector.name, "lost the Lease: {reason}");
}

/// Keeps a gauge at 1 while it lives.
struct Raised(IntGauge);

impl Raised {
    fn new(gauge: &IntGauge) -> Self {
        gauge.set(1);
        Self(gauge.clone())
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
