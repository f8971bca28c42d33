//! Starts and ends feeds.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Semaphore, mpsc},
    task::AbortHandle,
};

use super::follower::{Common, Delivery, Depth, Follower, WAITING_BYTES};
use crate::cluster::{Api, Resource, pager::CONCURRENT_LISTS};

/// Dropping it ends the feed.
pub struct Feed(AbortHandle);

impl Drop for Feed {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Starts feeds that deliver to one receiver.
pub struct Feeds<Message>(Arc<Common<Message>>);

impl<Message: From<Delivery> + Send + 'static> Feeds<Message> {
    /// `interval` is how often a kind that cannot be watched is listed.
    pub fn new(
        api: &Api,
        page_size: u32,
        interval: Duration,
        receiver: mpsc::UnboundedSender<Message>,
    ) -> Self {
        Self(Arc::new(Common {
            api: api.clone(),
            page_size,
            interval,
            receiver,
            room: Arc::new(Semaphore::new(WAITING_BYTES)),
            lists: Semaphore::new(CONCURRENT_LISTS),
        }))
    }

    /// `namespace` is `""` for all. Nothing is delivered before the caller next waits.
    pub fn start(&self, resource: &Resource, namespace: &str, depth: Depth) -> Feed {
        let follower = Follower::new(self.0.clone(), resource, namespace, depth);
        Feed(tokio::spawn(follower.run()).abort_handle())
    }
}
