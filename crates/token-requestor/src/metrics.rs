//! Gauges that are worked out at each scrape, so that they keep moving when nothing else does.

use ctrl_common::{Context, Group, Shards, Store, WorkQueue};
use jiff::Timestamp;
use prometheus::{
    Gauge, IntCounterVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use crate::{secret::Cause, source::Source};

/// Registers all of them, and returns the counter of issued tokens.
pub fn register(
    context: &Context,
    sources: Store<Source>,
    queue: WorkQueue,
) -> prometheus::Result<IntCounterVec> {
    let (registry, shards) = (context.registry(), context.shards().clone());
    let gauges = [
        Gauge::new("token_requestor_secrets", "Secrets that ask for a token.")?,
        Gauge::new(
            "token_requestor_overdue_secrets",
            "Secrets whose token should have come over a minute ago.",
        )?,
        Gauge::new(
            "token_requestor_failing_secrets",
            "Secrets whose last reconcile failed.",
        )?,
        Gauge::new(
            "token_requestor_soonest_expiry_seconds",
            "Time until the first token expires; negative once it has.",
        )?,
    ];
    registry.register(Box::new(Health {
        sources,
        queue,
        shards,
        gauges,
    }))?;
    let issued = IntCounterVec::new(
        Opts::new(
            "token_requestor_tokens_issued_total",
            "Tokens delivered, by cause: no_token, due, request_changed, account_changed, ca_changed or rejected.",
        ),
        &["cause"],
    )?;
    for cause in Cause::ALL {
        issued.with_label_values(&[cause.as_str()]).reset();
    }
    registry.register(Box::new(issued.clone()))?;
    Ok(issued)
}

struct Health {
    sources: Store<Source>,
    queue: WorkQueue,
    shards: Shards,
    gauges: [Gauge; 4],
}

impl Collector for Health {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.iter().flat_map(Gauge::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let now = Timestamp::now();
        let (mut all, mut overdue, mut failing, mut soonest) = (0, 0, 0, None::<Timestamp>);
        for (key, source) in self.sources.filter(|_| true) {
            // So that the replicas' figures add up.
            if self.shards.term(Group::of(&key)).is_none() {
                continue;
            }
            all += 1;
            overdue += u32::from(source.is_overdue(now));
            failing += u32::from(self.queue.failure(&key).is_some());
            soonest = soonest
                .into_iter()
                .chain(source.expires().filter(|_| !source.deleting))
                .min();
        }
        // With no token there is no sample: any number would mislead an alert.
        let soonest = soonest.map(|expires| expires.duration_since(now).as_secs() as f64);
        let values = [all, overdue, failing]
            .map(f64::from)
            .into_iter()
            .chain(soonest);
        self.gauges
            .iter()
            .zip(values)
            .flat_map(|(gauge, value)| {
                gauge.set(value);
                gauge.collect()
            })
            .collect()
    }
}
