//! A compiled policy, as its evaluators and the inventory know it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use policy_reads::Selection;

use crate::{
    Providers,
    compile::Compiled,
    plan::{Join, Plan},
};

/// One way to run a policy: its evaluator, and what it may reach.
#[derive(Clone)]
pub struct Variant {
    /// Keeps its topics apart from others'.
    pub id: u64,
    pub code: Arc<Compiled>,
    pub is_plain: bool,
    /// What the policy sees of the inventory.
    pub selection: Selection,
    pub time_limit: Duration,
    pub providers: Option<Arc<dyn Providers>>,
}

impl Variant {
    pub fn next_id() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    }

    /// The one place that decides the evaluator: without a tuned plan, regorus runs.
    pub fn plan(&self) -> Option<&Plan> {
        self.code.tuned.as_ref().filter(|_| !self.is_plain)
    }

    pub fn joins(&self) -> &[Join] {
        self.plan().map_or(&[], |plan| &plan.joins)
    }
}
