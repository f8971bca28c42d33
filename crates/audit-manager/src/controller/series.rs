//! Metrics that come and go.

use std::collections::HashMap;

use ctrl_common::Context;
use parking_lot::Mutex;
use prometheus::{
    GaugeVec, Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

/// A registry that is served only while this replica leads, so that sums and alerts see one audit.
pub fn leaders_registry(context: &Context) -> prometheus::Result<Registry> {
    let registry = Registry::new();
    context
        .registry()
        .register(Box::new(WhileLeading(context.clone(), registry.clone())))?;
    Ok(registry)
}

struct WhileLeading(Context, Registry);

impl Collector for WhileLeading {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        if self.0.is_leading() {
            self.1.gather()
        } else {
            Vec::new()
        }
    }
}

type Series = HashMap<Vec<String>, f64>;

/// Gauges that each audit replaces as a whole. A series that stays is never absent for a scrape.
pub struct GaugeSet {
    gauges: GaugeVec,
    shown: Mutex<Series>,
}

impl GaugeSet {
    pub fn new(gauges: GaugeVec) -> Self {
        Self {
            gauges,
            shown: Mutex::default(),
        }
    }

    /// Values with the same labels add up.
    pub fn replace<const N: usize>(
        &self,
        values: impl IntoIterator<Item = ([impl ToString; N], u64)>,
    ) {
        let mut series = Series::new();
        for (labels, value) in values {
            let labels = labels.iter().map(ToString::to_string).collect();
            *series.entry(labels).or_default() += value as f64;
        }
        let mut shown = self.shown.lock();
        series
            .iter()
            .for_each(|(labels, value)| self.gauges.with_label_values(labels).set(*value));
        for gone in shown.keys().filter(|labels| !series.contains_key(*labels)) {
            self.gauges.remove_label_values(gone).ok();
        }
        *shown = series;
    }
}
