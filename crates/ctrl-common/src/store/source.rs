//! Chooses what a store watches.

use std::{fmt::Debug, marker::PhantomData, sync::Arc, time::Duration};

use futures::{
    FutureExt, Stream, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use kube::{Client, runtime::watcher};

use super::{Store, WatchEvent, watch};
use crate::{Backoff, Cluster, Context, Key, Kind, NotReady, Readiness, cluster::PAGE};

/// Some roles never allow an optional watch, and each refusal is a line in the cluster's audit log.
const AFTER_REFUSAL: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(20));

/// The objects of kind `K` that a [`Store`] holds: by default all of them, in every namespace.
///
/// `PartialObjectMeta<K>` watches only metadata.
pub struct Watch<K> {
    client: Client,
    context: Context,
    namespaces: Vec<Option<String>>,
    config: watcher::Config,
    without: Option<&'static str>,
    start: Option<Shared<BoxFuture<'static, ()>>>,
    kind: PhantomData<K>,
}

impl<K: Kind + Debug> Watch<K> {
    /// Watches the controller's own cluster.
    pub fn new(context: &Context) -> Self {
        Self {
            client: context.client().clone(),
            context: context.clone(),
            namespaces: vec![None],
            config: watcher::Config::default().page_size(PAGE),
            without: None,
            start: None,
            kind: PhantomData,
        }
    }

    /// Watches another cluster.
    pub fn on(mut self, cluster: &Cluster) -> Self {
        self.client = cluster.client().clone();
        self
    }

    /// Watches only these namespaces, where `None` stands for all. They must not overlap.
    pub fn within<'a>(mut self, namespaces: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        let namespaces = namespaces.into_iter();
        self.namespaces = namespaces.map(|it| it.map(str::to_owned)).collect();
        self
    }

    /// Watches only the objects that a label selector matches.
    pub fn labels(mut self, selector: &str) -> Self {
        self.config = self.config.labels(selector);
        self
    }

    /// Watches only the objects that a field selector matches.
    pub fn fields(mut self, selector: &str) -> Self {
        self.config = self.config.fields(selector);
        self
    }

    /// Lists this many objects at a time, in place of 250. Large objects need small pages.
    pub fn page_size(mut self, objects: u32) -> Self {
        self.config = self.config.page_size(objects);
        self
    }

    /// Lets controllers run while RBAC refuses the watch. `without` is then logged, to say what
    /// is turned off. The store keeps what it had, and [`Store::is_current`] is false.
    pub fn optional(mut self, without: &'static str) -> Self {
        self.without = Some(without);
        self
    }

    /// Begins to watch only once `start` has ended. Controllers do not wait for the list.
    pub fn in_background(mut self, start: impl Future<Output = ()> + Send + 'static) -> Self {
        self.start = Some(start.boxed().shared());
        self
    }

    /// A store of whole objects, without their managed fields.
    pub fn store(self) -> Store<K> {
        self.summaries(|_, mut object| {
            object.meta_mut().managed_fields = None;
            Some(object)
        })
    }

    /// A store of what `summarize` makes of each object. `None` leaves the object out.
    pub fn summaries<T: Send + Sync + 'static>(
        self,
        summarize: impl Fn(&Key, K) -> Option<T> + Send + Sync + 'static,
    ) -> Store<T> {
        let (store, summarize) = (Store::empty(), Arc::new(summarize));
        for namespace in &self.namespaces {
            let summarize = summarize.clone();
            let events = self.events(namespace.as_deref());
            let summaries = events.map(move |event| event.map(&*summarize));
            store.fill_from(&self.context.0.watches, summaries, self.start.is_none());
        }
        store
    }

    /// The events for the store, which gets no failure but the refusal of an optional watch.
    fn events(&self, namespace: Option<&str>) -> impl Stream<Item = WatchEvent<K>> + use<K> {
        let events = watch::<K>(&self.client, namespace, self.config.clone()).boxed();
        let (readiness, without, start) = (
            self.context.readiness().clone(),
            self.without,
            self.start.clone(),
        );
        stream::once(async move {
            let not_ready = match start {
                Some(start) => start.map(|()| None).await,
                None => Some(readiness.hold(format!("listing the {}", K::plural(&())))),
            };
            let progress = Progress {
                readiness,
                not_ready,
                without,
                refusals: 0,
            };
            stream::unfold((events, progress), |(mut events, mut progress)| async {
                if progress.refusals > 0 {
                    tokio::time::sleep(AFTER_REFUSAL.delay(progress.refusals)).await;
                }
                let event = events.next().await?;
                let event = progress.note(&event).then_some(event);
                Some((stream::iter(event), (events, progress)))
            })
            .flatten()
        })
        .flatten()
    }
}

struct Progress {
    readiness: Readiness,
    /// Fails `/readyz` until the first list is complete.
    not_ready: Option<NotReady>,
    without: Option<&'static str>,
    refusals: u32,
}

impl Progress {
    /// Returns whether the store has to see the event.
    fn note<K>(&mut self, event: &WatchEvent<K>) -> bool {
        match (event, self.without) {
            (WatchEvent::Failed { forbidden, .. }, Some(without)) if *forbidden => {
                if self.refusals == 0 {
                    tracing::warn!("{without}");
                }
                (self.not_ready, self.refusals) = (None, self.refusals.saturating_add(1));
            }
            (WatchEvent::Failed { problem, .. }, _) => {
                if let Some(not_ready) = &mut self.not_ready {
                    *not_ready = self.readiness.hold(problem.clone());
                }
                return false;
            }
            (WatchEvent::Listed, _) => (self.not_ready, self.refusals) = (None, 0),
            (WatchEvent::Applied(..) | WatchEvent::Gone(_), _) => self.refusals = 0,
        }
        true
    }
}
