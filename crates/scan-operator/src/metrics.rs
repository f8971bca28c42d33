//! The operator's own metrics.

use prometheus::{
    Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, core::Collector,
};

#[derive(Clone)]
pub struct Metrics {
    pub started: IntCounterVec,
    pub done: IntCounterVec,
    pub errored: IntCounterVec,
    pub queued: IntGauge,
    pub slots: IntGauge,
    pub waited: Histogram,
}

impl Metrics {
    pub fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name, help, labels: &[&str]| {
            add(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let gauge = |name, help| add(registry, IntGauge::new(name, help)?);
        let waited = HistogramOpts::new(
            "flotilla_scan_wait_seconds",
            "Time from a Scan's creation to its Job's.",
        )
        .buckets(prometheus::exponential_buckets(1.0, 4.0, 9)?);
        Ok(Self {
            started: counter(
                "securecodebox_scans_started_count",
                "Scans that began to scan.",
                &["scan_type"],
            )?,
            done: counter(
                "securecodebox_scans_done_count",
                "Scans that ended Done.",
                &["scan_type"],
            )?,
            errored: counter(
                "securecodebox_scans_errored_count",
                "Scans that ended Errored.",
                &["scan_type"],
            )?,
            queued: gauge("flotilla_scans_queued", "Scans that wait for a slot.")?,
            slots: gauge(
                "flotilla_scan_slots_held",
                "Scan Jobs that are unfinished or about to be created.",
            )?,
            waited: add(registry, Histogram::with_opts(waited)?)?,
        })
    }
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, collector: C) -> prometheus::Result<C> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
