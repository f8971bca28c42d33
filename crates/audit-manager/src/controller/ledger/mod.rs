//! The running result of a continuous audit: every watched object, and what each constraint made of it.
//!
//! One thread owns it all. It takes the feeds' changes in order, and between them works off what
//! a change of policy, Namespace or inventory has left to do. Nothing changes while it evaluates.

mod account;
mod crew;
mod evaluate;
mod identity;
mod ingest;
mod replan;
mod results;
mod sweep;
mod table;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use account::Account;
use anyhow::Context as _;
use crew::Crew;

pub use identity::Identity;
use policy_engine::{Gvk, Inventory, Topic, Twins};
pub use replan::Plan;
pub use results::{Interners, Note, Results, Slot};
use sweep::{Pace, Sweep};
pub use table::Kind;
use table::Table;
use tokio::sync::{Notify, mpsc, oneshot};
pub use view::View;

use super::{herald::Herald, metrics::Changes, snapshot::Loaded};
use crate::{cluster::Delivery, coverage::Coverage};

pub type HashMap<Key, Value> = std::collections::HashMap<Key, Value, foldhash::fast::RandomState>;

/// How long the feeds and the sweeps may each keep the other waiting.
const TURN: Duration = Duration::from_millis(50);

pub enum Message {
    Delivery(Delivery),
    Call(Box<dyn FnOnce(&mut Ledger) + Send>),
}

impl From<Delivery> for Message {
    fn from(delivery: Delivery) -> Self {
        Self::Delivery(delivery)
    }
}

/// The way to the ledger's thread, which ends with the last of these.
#[derive(Clone)]
pub struct Handle {
    pub inbox: mpsc::UnboundedSender<Message>,
}

impl Handle {
    /// `changed` is woken whenever a [`View`] would say something new that should not wait.
    pub fn start(
        listed_violations: usize,
        synced_only: bool,
        changes: Changes,
        changed: Arc<Notify>,
    ) -> anyhow::Result<Self> {
        let (inbox, messages) = mpsc::unbounded_channel();
        let run = move || {
            let ledger = Ledger {
                listed_violations,
                synced_only,
                changes: Some(changes),
                ..Ledger::default()
            };
            ledger.run(messages, &changed);
        };
        std::thread::Builder::new()
            .name("ledger".to_owned())
            .stack_size(policy_engine::STACK_SIZE)
            .spawn(run)
            .context("could not start an evaluation thread")?;
        Ok(Self { inbox })
    }

    pub fn tell(&self, call: impl FnOnce(&mut Ledger) + Send + 'static) {
        self.inbox.send(Message::Call(Box::new(call))).ok();
    }

    /// Never answers once the thread has [died](Self::died).
    pub async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Ledger) -> T + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        self.tell(|ledger| drop(reply.send(call(ledger))));
        match answer.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    /// Waits for a moment when every constraint has had all its objects.
    pub async fn settled(&self) {
        let (reply, answer) = oneshot::channel();
        self.tell(|ledger| ledger.awaiting_rest.push(reply));
        if answer.await.is_err() {
            std::future::pending().await
        }
    }

    pub async fn died(&self) {
        self.inbox.closed().await;
    }
}

#[derive(Default)]
pub struct Ledger {
    listed_violations: usize,
    synced_only: bool,
    changes: Option<Changes>,

    is_planned: bool,
    loaded: Loaded,
    /// The gaps and warnings of the plan.
    coverage: Coverage,
    /// The constraints that cannot run whatever the feeds bring.
    starved: Vec<usize>,
    /// By the index of the constraint.
    accounts: Vec<Account>,
    indexes: HashMap<Slot, usize>,
    slots_used: Slot,

    tables: BTreeMap<Arc<Gvk>, Table>,
    kinds_by_feed: HashMap<u64, Arc<Gvk>>,
    inventory: Inventory,
    /// Whose results rest on which part of the inventory. `None` only ever starts a range.
    dependents: BTreeSet<(Topic, Option<Arc<Identity>>)>,
    twins: Twins,
    interners: Interners,

    crew: Crew,
    sweeps: VecDeque<Sweep>,
    stale_pace: Pace,
    /// Whether enough was listed or dropped to give memory back.
    has_garbage: bool,

    /// Tells of new violations, while this replica leads.
    herald: Option<Herald>,
    /// Until the first audit has told of all violations, only those that a watch brings are new.
    has_audited: bool,
    /// The namespaces whose violations have changed. `None` stands for all.
    changed_namespaces: Option<BTreeSet<String>>,
    has_news: bool,
    awaiting_rest: Vec<oneshot::Sender<()>>,
}

impl Ledger {
    /// Starts to tell of new violations, or with `None` ends that.
    pub fn announce(&mut self, herald: Option<Herald>) {
        self.has_audited &= herald.is_some();
        self.herald = herald.map(|herald| herald.about(&self.loaded));
    }

    fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>, changed: &Notify) {
        loop {
            if self.sweeps.is_empty() && !self.tables.values().any(Table::has_stale) {
                let Some(message) = messages.blocking_recv() else {
                    return;
                };
                self.handle(message);
            }
            let started = Instant::now();
            while started.elapsed() < TURN
                && let Ok(message) = messages.try_recv()
            {
                self.handle(message);
            }
            self.evaluate_stale();
            self.sweep();
            if std::mem::take(&mut self.has_news) {
                changed.notify_one();
            }
            if (self.has_garbage || !self.awaiting_rest.is_empty()) && self.is_settled() {
                for waiter in self.awaiting_rest.drain(..) {
                    waiter.send(()).ok();
                }
                if std::mem::take(&mut self.has_garbage) {
                    self.interners.tidy();
                    self.crew.release_memory();
                }
            }
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Delivery(delivery) => self.receive(delivery.feed, delivery.update),
            Message::Call(call) => call(self),
        }
    }

    fn is_settled(&self) -> bool {
        self.is_planned
            && !self.sweeps.iter().any(Sweep::holds_up_audits)
            && !self.tables.values().any(Table::is_pending)
    }

    /// The slots of those of a kind's constraints that pass a test.
    fn slots_where(&self, kind: &Kind, test: impl Fn(usize) -> bool) -> Vec<Slot> {
        let passing = kind.constraints.iter().filter(|index| test(**index));
        passing.map(|index| self.accounts[*index].slot).collect()
    }
}
