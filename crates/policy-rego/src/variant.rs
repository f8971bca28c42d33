//! A compiled policy, as its evaluators and the inventory know it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use policy_reads::Selection;

use crate::{Providers, compile, direct};

/// One way to run a policy: its evaluator, and what it may reach.
#[derive(Clone)]
pub struct Variant {
    /// Keeps its topics apart from others'.
    pub id: u64,
    pub core: Arc<compile::Core>,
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

    /// The one place that decides the evaluator: without a plan, regorus runs.
    pub fn plan(&self) -> Option<&direct::Plan> {
        self.core.plan.as_ref().ok().filter(|_| !self.is_plain)
    }

    pub fn joins(&self) -> &[direct::Join] {
        self.plan().map_or(&[], |plan| &plan.joins)
    }
}
