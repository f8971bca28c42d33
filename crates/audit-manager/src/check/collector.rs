//! Keeps every violation of one audit.

use std::{sync::Arc, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{report::Row, workload::Workload};
use crate::{
    evaluation::{Finding, Sink},
    policies::Policies,
};

pub struct Collector {
    policies: Arc<Policies>,
    rows: Mutex<Vec<Row>>,
    /// It draws only on a terminal.
    progress: ProgressBar,
}

impl Collector {
    pub fn new(policies: Arc<Policies>) -> anyhow::Result<Self> {
        let style =
            ProgressStyle::with_template("{spinner} {human_pos} objects audited in {elapsed}")?;
        let progress = ProgressBar::new_spinner().with_style(style);
        progress.enable_steady_tick(Duration::from_millis(100));
        Ok(Self {
            policies,
            rows: Mutex::default(),
            progress,
        })
    }

    /// The violations, by constraint, object and message.
    pub fn finish(&self) -> Vec<Row> {
        self.progress.finish_and_clear();
        let mut rows = std::mem::take(&mut *self.rows.lock());
        rows.sort();
        rows
    }
}

impl Sink for Collector {
    fn found(&self, finding: Finding<'_>) {
        let Finding {
            constraint,
            object,
            violation,
            action,
        } = finding;
        let enforcement = self.policies.enforcement(constraint, action.as_deref());
        let row = Row {
            constraint: self.policies.ids[constraint].clone(),
            object: object.name.clone(),
            message: violation.message,
            origin: object.origin.clone(),
            owner: Workload::of(&object.name.gvk, &object.json),
            enforcement_action: enforcement.action.clone(),
            scoped_actions: enforcement.scoped_actions.clone(),
            state: None,
        };
        self.rows.lock().push(row);
    }

    fn finished_objects(&self, count: usize) {
        self.progress.inc(count as u64);
    }
}
