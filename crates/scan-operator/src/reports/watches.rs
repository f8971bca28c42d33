//! The stores of the Reports' controller, and what wakes it.

use std::{sync::Arc, time::Duration};

use ctrl_common::{Controller, Key, Limits, Meta};
use kube::{ResourceExt, core::PartialObjectMeta};
use report_formats::open_reports::MANAGER_LABEL;

use super::{Reports, content::SOURCE, places, report::Report};
use crate::{
    api::ScheduledScan,
    cascade,
    scan::Scans,
    watches::{by_namespace, slim, watch},
};

/// Sets the controller up if `--open-reports` asks for it, and returns its work.
pub fn start(scans: &Arc<Scans>, limits: Limits) -> impl Future<Output = ()> + use<> {
    let is_on = scans.settings.flags.reports.open_reports;
    let parts = is_on.then(|| set_up(scans, limits));
    async {
        if let Some((controller, reports)) = parts {
            controller.run(reports).await;
        }
    }
}

fn set_up(scans: &Arc<Scans>, limits: Limits) -> (Controller<ScheduledScan>, Arc<Reports>) {
    let (context, stores) = (&scans.context, &scans.stores);
    let schedules = stores.schedules.clone();
    // Scans must run even if the CRD of Reports, or the permission, is missing.
    let written = watch::<PartialObjectMeta<Report>>(context, &stores.namespaces)
        .labels(&format!("{MANAGER_LABEL}={SOURCE}"))
        .in_background(async {})
        .summaries(slim);
    let reports = Arc::new(Reports {
        scans: scans.clone(),
        reports: written.clone(),
        left_out: Default::default(),
        shown: Default::default(),
        failing_since: Default::default(),
    });
    let limits = Limits {
        // Each worker reads whole files of findings, and a cascade can have hundreds.
        workers: 2,
        deadline: Duration::from_secs(600),
        ..limits
    };
    let controller = Controller::new(context, "report", limits, &schedules);

    let (shared, all, queue) = (reports.clone(), schedules.clone(), controller.queue());
    let share_places = move || {
        let ages = all.filter(|_| true).into_iter();
        let ages = ages.map(|(key, it)| (it.creation_timestamp().map(|time| time.0), key));
        let new = places::left_out(
            ages.collect(),
            shared.scans.settings.flags.reports.max_reports,
        );
        let old = std::mem::replace(&mut *shared.left_out.lock(), new.clone());
        queue.wake(old.symmetric_difference(&new).cloned());
    };
    schedules.on_list(share_places.clone());
    let all = schedules.clone();
    schedules.on_change(move |change| {
        if all.is_current() && change.alters(|it| it.id()) {
            share_places();
        }
    });
    let (shared, queue) = (reports.clone(), controller.queue());
    written.on_list(move || {
        // After a restore of etcd, a version can come again with other content.
        shared.shown.lock().clear();
        queue.wake_all();
    });

    let all_scans = stores.scans.clone();
    let controller = controller
        .owns(&written)
        .watches(&stores.scans, move |change| {
            match change.alters(|it| (it.state().is_finished(), it.finished_at(), it.is_deleted()))
            {
                true => cascade::schedules_above(&all_scans, change),
                false => Vec::new(),
            }
        })
        .watches(&stores.accepted, move |change| {
            schedules.keys(&by_namespace(), &Key::global(change.key.namespace()))
        });
    (controller, reports)
}
