//! The metrics that every controller has, under controller-runtime's names where it has one.

use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    core::{Collector, Desc},
    exponential_buckets,
    proto::MetricFamily,
};

#[derive(Clone)]
pub(crate) struct Metrics {
    pub leading: IntGaugeVec,
    pub leases_lost: IntCounter,
    pub shards: IntGauge,
    pub shards_held: IntGauge,
    pub shards_disagree: IntGauge,
    pub requests: IntCounterVec,
    pub events: IntCounterVec,
    pub reconciles: IntCounterVec,
    pub errors: IntCounterVec,
    pub terminal_errors: IntCounterVec,
    pub panics: IntCounterVec,
    pub reconcile_time: HistogramVec,
    pub max_workers: IntGaugeVec,
    pub active_workers: IntGaugeVec,
    pub failing: IntGaugeVec,
    pub queue_depth: IntGaugeVec,
    pub queue_adds: IntCounterVec,
    pub queue_retries: IntCounterVec,
    pub queue_time: HistogramVec,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry) -> prometheus::Result<Self> {
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        registry.register(Box::new(DroppedLines(IntCounter::new(
            "flotilla_log_lines_dropped_total",
            "Log lines that were dropped because the log could not be written.",
        )?)))?;

        let counter = |name, help, labels: &[&str]| {
            add(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauge = |name, help, labels: &[&str]| {
            add(registry, IntGaugeVec::new(Opts::new(name, help), labels)?)
        };
        let histogram = |name, help, labels: &[&str], buckets| {
            add(
                registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets), labels)?,
            )
        };
        let plain_gauge = |name, help| add(registry, IntGauge::new(name, help)?);
        let controller = &["controller"];
        let queue = &["name", "controller"];
        let seconds = vec![
            0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
        ];
        Ok(Self {
            leading: gauge(
                "leader_election_master_status",
                "1 while this replica holds the Lease.",
                &["name"],
            )?,
            leases_lost: add(
                registry,
                IntCounter::new(
                    "flotilla_leases_lost_total",
                    "Times that a Lease lapsed or was taken from this replica.",
                )?,
            )?,
            shards: plain_gauge("flotilla_shards", "The number of shards.")?,
            shards_held: plain_gauge("flotilla_shards_held", "Shards that this replica holds.")?,
            shards_disagree: plain_gauge(
                "flotilla_shards_disagree",
                "1 while this replica stands by because those at work have another number of shards.",
            )?,
            requests: counter(
                "rest_client_requests_total",
                "Requests sent to an API server.",
                &["code", "method", "host"],
            )?,
            events: counter(
                "flotilla_events_total",
                "Events, by what became of them: recorded, duplicate, limited, dropped or failed.",
                &["outcome"],
            )?,
            reconciles: counter(
                "controller_runtime_reconcile_total",
                "Finished reconciles, by result: success, requeue_after (waits too) or error.",
                &["controller", "result"],
            )?,
            errors: counter(
                "controller_runtime_reconcile_errors_total",
                "Reconciles that will be retried, or stalled.",
                controller,
            )?,
            terminal_errors: counter(
                "controller_runtime_terminal_reconcile_errors_total",
                "Reconciles that stalled.",
                controller,
            )?,
            panics: counter(
                "controller_runtime_reconcile_panics_total",
                "Reconciles that panicked.",
                controller,
            )?,
            reconcile_time: histogram(
                "controller_runtime_reconcile_time_seconds",
                "How long reconciles took.",
                controller,
                seconds,
            )?,
            max_workers: gauge(
                "controller_runtime_max_concurrent_reconciles",
                "Reconciles that may run at once.",
                controller,
            )?,
            active_workers: gauge(
                "controller_runtime_active_workers",
                "Reconciles that are running.",
                controller,
            )?,
            failing: gauge(
                "flotilla_failing_objects",
                "Objects whose last reconcile failed, by kind of failure: retry, wait or stall.",
                &["controller", "kind"],
            )?,
            queue_depth: gauge("workqueue_depth", "Objects that wait for a worker.", queue)?,
            queue_adds: counter(
                "workqueue_adds_total",
                "Times that an object began to wait for a worker.",
                queue,
            )?,
            queue_retries: counter(
                "workqueue_retries_total",
                "Retries that were scheduled.",
                queue,
            )?,
            queue_time: histogram(
                "workqueue_queue_duration_seconds",
                "How long objects waited for a worker.",
                queue,
                exponential_buckets(1e-8, 10.0, 12)?,
            )?,
        })
    }
}

/// Asks the log, which is older than any registry, at each scrape.
struct DroppedLines(IntCounter);

impl Collector for DroppedLines {
    fn desc(&self) -> Vec<&Desc> {
        self.0.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        (self.0).inc_by(crate::log::dropped_lines().saturating_sub(self.0.get()));
        self.0.collect()
    }
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
