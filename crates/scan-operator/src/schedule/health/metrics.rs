//! Each schedule's gauges. They are made from the records at each scrape, so that a replica serves
//! them as soon as it holds the schedule's shard, and no longer than that or the schedule lasts.

use ctrl_common::{Context, Group, Meta, Shards, Store};
use kube::ResourceExt;
use parking_lot::Mutex;
use prometheus::{
    IntGaugeVec, Opts,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use super::record::Record;
use crate::{api::ScheduledScan, findings::Severity};

pub fn register(context: &Context, schedules: Store<ScheduledScan>) -> prometheus::Result<()> {
    let gauge = |name, help, labels: &[&str]| IntGaugeVec::new(Opts::new(name, help), labels);
    // Prometheus gives the label `namespace` the operator's own namespace.
    let by_schedule = &["schedule_namespace", "schedule"];
    let by_severity = &["schedule_namespace", "schedule", "severity"];
    let gauges = [
        gauge(
            "flotilla_schedule_findings",
            "Findings of a ScheduledScan's newest run that has findings, without the accepted ones.",
            by_severity,
        )?,
        gauge(
            "flotilla_schedule_new_findings",
            "Findings that are not accepted, and that the run before did not have or had at a lower severity. Absent if that is unknown.",
            by_severity,
        )?,
        gauge(
            "flotilla_schedule_accepted_findings",
            "Accepted findings of a ScheduledScan's newest run that has findings.",
            by_severity,
        )?,
        gauge(
            "flotilla_schedule_findings_unreadable",
            "1 if the file of that run's findings cannot be read, so that the schedule has no counts.",
            by_schedule,
        )?,
        gauge(
            "flotilla_schedule_last_success_timestamp_seconds",
            "When a ScheduledScan's newest successful run ended, with its cascaded Scans.",
            by_schedule,
        )?,
        gauge(
            "flotilla_schedule_overdue_timestamp_seconds",
            "When two periods have passed since the last success, or since the schedule was first seen or resumed. Absent while it is suspended.",
            by_schedule,
        )?,
    ];
    context.registry().register(Box::new(Gauges {
        schedules,
        shards: context.shards().clone(),
        gauges,
        scraping: Mutex::new(()),
    }))
}

struct Gauges {
    schedules: Store<ScheduledScan>,
    shards: Shards,
    gauges: [IntGaugeVec; 6],
    /// The gauges hold the series of one scrape at a time.
    scraping: Mutex<()>,
}

impl Gauges {
    fn add(&self, namespace: &str, name: &str, schedule: &ScheduledScan) {
        let [open, new, accepted, unreadable, last_success, overdue] = &self.gauges;
        let set =
            |gauge: &IntGaugeVec, value| gauge.with_label_values(&[namespace, name]).set(value);
        let record = Record::of(schedule);
        let success = record.last_success.map(|it| it.finished);
        if let Some(time) = success {
            set(last_success, time.as_second());
        }
        // A schedule whose record cannot be written must not look healthy.
        let time = record
            .overdue_at
            .or(schedule.creation_timestamp().map(|time| time.0));
        if let Some(time) = time.filter(|_| !schedule.spec.suspend) {
            set(overdue, time.as_second());
        }
        let Some(findings) = record.findings else {
            return;
        };
        set(unreadable, findings.counts.is_none().into());
        let Some(counts) = findings.counts else {
            return;
        };
        for (gauge, values) in [
            (open, counts.open.map(Some)),
            (new, counts.new),
            (accepted, counts.accepted.map(Some)),
        ] {
            for (severity, value) in Severity::ALL.into_iter().zip(values) {
                let Some(value) = value else { continue };
                gauge
                    .with_label_values(&[namespace, name, severity.name()])
                    .set(value.into());
            }
        }
    }
}

impl Collector for Gauges {
    fn desc(&self) -> Vec<&Desc> {
        self.gauges.iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let _scraping = self.scraping.lock();
        for (key, schedule) in self.schedules.filter(|it| !it.is_deleted()) {
            if self.shards.term(Group::of(&key)).is_some() {
                self.add(key.namespace(), key.name(), &schedule);
            }
        }
        let families = self.gauges.iter().flat_map(Collector::collect).collect();
        self.gauges.iter().for_each(IntGaugeVec::reset);
        families
    }
}
