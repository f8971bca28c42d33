//! Follows one kind for ever: it lists, watches, resumes, and lists again when it must.

use std::{sync::Arc, time::Duration};

use audit_core::{Health, RawObject, Reason, Update};
use ctrl_common::{Backoff, Continuity, Witness};
use flotilla_policy::Gvk;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use crate::cluster::{Api, ApiError, Form, Pager, Resource, events::Events};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
const RETRY_FORBIDDEN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(600));
/// A watch that the server refuses this often in a row is taken to be past resuming.
const REFUSALS_BEFORE_LISTING: u32 = 6;
/// An expired watch is opened all the same, and fails with its first event.
const PROBATION: Duration = Duration::from_millis(250);
/// A failure that is mended this soon delays results no more than a status write does.
const FAILURE_GRACE: Duration = Duration::from_secs(2);
const CONNECTING_GRACE: Duration = Duration::from_secs(10);

/// What may wait for the receiver. It bounds the memory of a first pass.
pub(super) const WAITING_BYTES: usize = 4 << 20;

/// How much of each object is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Objects(Form),
    /// Only the metadata of changes. A list then stands for "anything may have changed".
    Signals,
}

pub struct Delivery {
    pub gvk: Gvk,
    pub update: Update,
    _room: OwnedSemaphorePermit,
}

/// What the feeds of one receiver share.
pub(super) struct Common<Message> {
    pub api: Api,
    pub page_size: u32,
    pub interval: Duration,
    pub receiver: mpsc::UnboundedSender<Message>,
    pub room: Arc<Semaphore>,
    pub lists: Semaphore,
}

/// How the requests since the last working watch have fared.
#[derive(Default)]
struct Attempts {
    failures: u32,
    /// Apart from the failures, or a refusal just after an outage would be followed by minutes of rest.
    forbidden: u32,
    /// A watch has worked since the last list.
    has_watched: bool,
}

pub(super) struct Follower<Message> {
    common: Arc<Common<Message>>,
    api: Api,
    continuity: Continuity,
    resource: Resource,
    namespace: String,
    depth: Depth,
    /// `None` between two watches, while nothing has failed.
    health: watch::Sender<Option<Health>>,
}

impl<Message: From<Delivery>> Follower<Message> {
    pub(super) fn new(
        common: Arc<Common<Message>>,
        resource: &Resource,
        namespace: &str,
        depth: Depth,
    ) -> Self {
        let continuity = Continuity::default();
        Self {
            api: common.api.guarded_by(&continuity),
            continuity,
            common,
            resource: resource.clone(),
            namespace: namespace.to_owned(),
            depth,
            health: watch::Sender::new(Some(Health::Watching)),
        }
    }

    pub(super) async fn run(self) {
        tokio::join!(self.report_health(), self.follow());
    }

    async fn follow(&self) {
        let mut attempts = Attempts::default();
        loop {
            match self.list().await {
                Ok(version) => self.watch_while_possible(version, &mut attempts).await,
                Err(error) => {
                    self.set_health(error.health(Reason::ListFailed, "list"));
                    self.back_off(&mut attempts.failures).await;
                }
            }
        }
    }

    /// Gives the version to watch from.
    async fn list(&self) -> Result<String, ApiError> {
        let _turn = self.common.lists.acquire().await;
        let page_size = match self.depth {
            Depth::Signals => 1,
            Depth::Objects(_) => self.common.page_size,
        };
        let mut pager =
            Pager::new(&self.api, &self.resource, &self.namespace, page_size).in_form(self.form());
        self.deliver(Update::ListStarted, 0).await;
        while let Some(page) = pager.next().await?
            && self.depth != Depth::Signals
        {
            // Reading a long list once more would slow the first audit. Its first change is the witness.
            if pager.is_one_page() {
                for json in &page {
                    self.continuity.saw(Witness::of_json(json));
                }
            }
            let bytes = page.iter().map(bytes::Bytes::len).sum();
            let objects = page.into_iter().map(RawObject::from).collect();
            self.deliver(Update::Listed(objects), bytes).await;
        }
        self.deliver(Update::ListFinished, 0).await;
        Ok(pager.into_version())
    }

    /// Returns when it is time to list again.
    async fn watch_while_possible(&self, mut version: String, attempts: &mut Attempts) {
        attempts.has_watched = false;
        let next_poll = Instant::now() + self.common.interval;
        if !self.resource.watchable || version.is_empty() {
            self.set_health(Health::Polling(None));
            return sleep_until(next_poll).await;
        }
        let (mut is_first, mut refusals) = (true, 0);
        loop {
            let Err(error) = self.watch(&mut version, attempts).await else {
                (is_first, refusals) = (false, 0);
                continue;
            };
            // An API server refuses everyone while it starts. A list tells that from a lost permission.
            if matches!(error.code(), Some(403 | 405))
                && !attempts.has_watched
                && (is_first || Instant::now() < next_poll)
            {
                let advice = (error.code() == Some(403)).then(|| error.to_string());
                self.set_health(Health::Polling(advice));
                attempts.forbidden += 1;
                let pause = sleep(RETRY_FORBIDDEN.delay(attempts.forbidden));
                if timeout_at(next_poll, pause).await.is_err() {
                    return;
                }
                continue;
            }
            self.set_health(error.health(Reason::WatchBroken, "watch"));
            self.back_off(&mut attempts.failures).await;
            is_first = false;
            refusals += u32::from(!matches!(error.code(), None | Some(401 | 429 | 503)));
            if matches!(error, ApiError::Garbled(_))
                || matches!(error.code(), Some(403..=405 | 410))
                || refusals >= REFUSALS_BEFORE_LISTING
            {
                return;
            }
        }
    }

    /// One request. `Ok` if it worked for a while, and can be resumed at once.
    async fn watch(&self, version: &mut String, attempts: &mut Attempts) -> Result<(), ApiError> {
        let is_watching = |health: &mut Health| *health == Health::Watching;
        self.health
            .send_if_modified(|health| health.take_if(is_watching).is_some());
        let collection = self.resource.collection(&self.namespace);
        let mut events = Events::open(&self.api, &collection, version, self.form()).await?;
        let mut event = match timeout(PROBATION, events.next(version)).await {
            Ok(first) => {
                first?.ok_or_else(|| ApiError::Transport("the watch ends at once".to_owned()))?
            }
            Err(_) => None,
        };
        *attempts = Attempts {
            has_watched: true,
            ..Attempts::default()
        };
        self.set_health(Health::Watching);
        loop {
            if let Some(update @ (Update::Changed(raw) | Update::Deleted(raw))) = &event {
                self.continuity.saw(Witness::of_json(&raw.json));
                self.deliver(update.clone(), raw.json.len()).await;
            }
            match events.next(version).await? {
                Some(next) => event = next,
                None => return Ok(()),
            }
        }
    }

    /// Passes on the health, but for interruptions that are soon over.
    async fn report_health(&self) {
        let mut health = self.health.subscribe();
        let (mut reported, mut interrupted) = (Health::Watching, None);
        loop {
            let current = health.borrow_and_update().clone();
            let grace = match &current {
                None => Some(CONNECTING_GRACE),
                Some(Health::Broken(_)) => Some(FAILURE_GRACE),
                Some(_) => None,
            };
            interrupted = grace.and(interrupted.or(Some(Instant::now())));
            if let Some((since, grace)) = interrupted.zip(grace)
                && since.elapsed() < grace
                && timeout_at(since + grace, health.changed()).await.is_ok()
            {
                continue;
            }
            let current = current.unwrap_or_else(|| {
                ApiError::Timeout(CONNECTING_GRACE).health(Reason::WatchBroken, "watch")
            });
            if current != reported {
                reported = current.clone();
                self.deliver(Update::Health(current), 0).await;
            }
            // The sender is in `self`.
            health.changed().await.ok();
        }
    }

    fn set_health(&self, health: Health) {
        self.health.send_replace(Some(health));
    }

    async fn back_off(&self, failures: &mut u32) {
        *failures = failures.saturating_add(1);
        sleep(RETRY.delay(*failures).min(self.common.interval)).await;
    }

    async fn deliver(&self, update: Update, bytes: usize) {
        let (room, gvk) = (self.common.room.clone(), self.resource.gvk.clone());
        let bytes = bytes.min(WAITING_BYTES) as u32;
        if let Ok(_room) = room.acquire_many_owned(bytes).await {
            let delivery = Delivery { gvk, update, _room };
            self.common.receiver.send(delivery.into()).ok();
        }
    }

    fn form(&self) -> Form {
        match self.depth {
            Depth::Objects(form) => form,
            Depth::Signals => Form::Metadata,
        }
    }
}
