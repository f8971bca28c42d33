//! Feeds: each follows one kind, and delivers its objects, its changes and its own health.

mod follower;

use std::{sync::Arc, time::Duration};

use follower::Follower;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::AbortHandle,
};

use super::{Api, CONCURRENT_LISTS, Change, Form, Resource};
use crate::coverage::Reason;

/// What may wait for the receiver. It bounds the memory of a first pass.
const WAITING_BYTES: usize = 6 << 20;

/// How much of each object is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Objects(Form),
    /// Only the metadata of changes. A list then stands for "anything may have changed".
    Signals,
}

pub enum Update {
    ListStarted,
    /// A page. It may repeat objects of earlier pages.
    Listed(Vec<Change>),
    /// What the list did not show is gone.
    ListFinished,
    Changed(Change),
    Health(Health),
}

#[derive(Clone, Default, PartialEq)]
pub enum Health {
    #[default]
    Watching,
    /// It is listed each interval. The text is why, if that is for the user to mend.
    Polling(Option<String>),
    Broken(Trouble),
}

#[derive(Clone, PartialEq)]
pub struct Trouble {
    pub reason: Reason,
    pub message: String,
    /// The API server did not answer at all.
    pub is_outage: bool,
}

impl Health {
    pub fn trouble(&self) -> Option<&Trouble> {
        match self {
            Self::Broken(trouble) => Some(trouble),
            _ => None,
        }
    }
}

pub struct Delivery {
    /// The [`Feed::id`] of its sender.
    pub feed: u64,
    pub update: Update,
    _room: OwnedSemaphorePermit,
}

/// Dropping it ends the feed.
pub struct Feed {
    pub id: u64,
    task: AbortHandle,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Starts feeds that deliver to one receiver.
pub struct Feeds<Message> {
    line: Arc<Line<Message>>,
    started: u64,
}

struct Line<Message> {
    api: Api,
    page_size: u32,
    interval: Duration,
    receiver: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    lists: Semaphore,
}

impl<Message: From<Delivery> + Send + 'static> Feeds<Message> {
    /// `interval` is how often a kind that cannot be watched is listed.
    pub fn new(
        api: &Api,
        page_size: u32,
        interval: Duration,
        receiver: mpsc::UnboundedSender<Message>,
    ) -> Self {
        let (room, lists) = (
            Arc::new(Semaphore::new(WAITING_BYTES)),
            Semaphore::new(CONCURRENT_LISTS),
        );
        Self {
            line: Arc::new(Line {
                api: api.clone(),
                page_size,
                interval,
                receiver,
                room,
                lists,
            }),
            started: 0,
        }
    }

    /// `namespace` is `""` for all. Nothing is delivered before the caller next waits.
    pub fn start(&mut self, resource: &Resource, namespace: &str, depth: Depth) -> Feed {
        self.started += 1;
        let follower = Follower::new(self.line.clone(), self.started, resource, namespace, depth);
        let task = tokio::spawn(follower.run());
        Feed {
            id: self.started,
            task: task.abort_handle(),
        }
    }
}
