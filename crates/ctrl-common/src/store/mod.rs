//! Watched objects in memory, with indexes.

mod events;
mod source;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture};
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch::Sender;

pub use self::{
    events::{WatchEvent, watch},
    source::Watch,
};
use crate::Key;

/// The objects of a [`Watch`], or summaries of them. Clones share the objects.
///
/// The first [`Controller`](crate::Controller) that runs starts the watch. A store
/// has each change before anything is woken for it, but lags the server, and so our own writes.
pub struct Store<T>(Arc<Shared<T>>);

impl<T> Clone for Store<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Shared<T> {
    contents: RwLock<Contents<T>>,
    on_change: RwLock<Vec<Box<OnChange<T>>>>,
    on_list: RwLock<Vec<Box<OnList>>>,
    /// How many of the watches, one for each namespace, have not listed or are refused.
    stale: AtomicUsize,
}

/// The watches of all of a process's stores.
#[derive(Default)]
pub(crate) struct Watches {
    unstarted: Mutex<Vec<BoxFuture<'static, ()>>>,
    /// How many first lists controllers still wait for.
    awaited: Sender<usize>,
}

impl Watches {
    /// Takes the watches that nobody runs yet.
    pub(crate) fn take(&self) -> Vec<BoxFuture<'static, ()>> {
        std::mem::take(&mut self.unstarted.lock())
    }

    pub(crate) async fn listed(&self) {
        let _ = self.awaited.subscribe().wait_for(|left| *left == 0).await;
    }
}

type OnChange<T> = dyn Fn(&Change<T>) + Send + Sync;
type OnList = dyn Fn() + Send + Sync;

struct Contents<T> {
    objects: HashMap<Key, Arc<T>>,
    indexes: Vec<(Index<T>, Pairs)>,
}

/// What is looked up in an index, and the object that it finds.
type Pairs = BTreeSet<(Key, Key)>;

/// A way to find objects other than by their own key. A store builds it at its first use.
pub struct Index<T> {
    /// Tells this index from the store's others.
    pub name: &'static str,
    /// The keys under which an object is found.
    pub keys: fn(&T) -> Vec<Key>,
}

/// One object before and after an event. A new list repeats every object, so the two can be equal.
pub struct Change<'a, T> {
    /// The object's key.
    pub key: &'a Key,
    /// `None` if the object is new to the store.
    pub before: Option<&'a T>,
    /// `None` if the object has left the store.
    pub after: Option<&'a T>,
}

impl<'a, T> Change<'a, T> {
    /// The object before and after, as far as it existed.
    pub fn versions(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.before.into_iter().chain(self.after)
    }

    /// Whether `part` of the object has changed, or the object has come or gone.
    pub fn alters<P: PartialEq>(&self, part: impl Fn(&'a T) -> P) -> bool {
        self.before.map(&part) != self.after.map(&part)
    }
}

impl<T: Send + Sync + 'static> Store<T> {
    /// An empty store that no watch fills.
    pub fn empty() -> Self {
        Self(Arc::new(Shared {
            contents: RwLock::new(Contents {
                objects: HashMap::new(),
                indexes: Vec::new(),
            }),
            on_change: RwLock::default(),
            on_list: RwLock::default(),
            stale: AtomicUsize::default(),
        }))
    }

    /// An object as it was last seen.
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.contents.read().objects.get(key).cloned()
    }

    /// The wanted objects, in no order. `wanted` must not use this store.
    pub fn filter(&self, wanted: impl Fn(&T) -> bool) -> Vec<(Key, Arc<T>)> {
        let contents = self.0.contents.read();
        let found = contents.objects.iter().filter(|(_, object)| wanted(object));
        Vec::from_iter(found.map(|(key, object)| (key.clone(), object.clone())))
    }

    /// The keys of the objects that `index` has under `key`, in order.
    pub fn keys(&self, index: &Index<T>, key: &Key) -> Vec<Key> {
        let mut contents = self.0.contents.write();
        let pairs = contents.index(index).range((key.clone(), Key::first())..);
        let pairs = pairs.take_while(|(under, _)| under == key);
        pairs.map(|(_, found)| found.clone()).collect()
    }

    /// The objects that `index` has under `key`, in the order of their own keys.
    pub fn find(&self, index: &Index<T>, key: &Key) -> Vec<Arc<T>> {
        let keys = self.keys(index, key);
        keys.iter().filter_map(|key| self.get(key)).collect()
    }

    /// Whether every object has been listed, and RBAC has not refused the watch since.
    pub fn is_current(&self) -> bool {
        self.0.stale.load(SeqCst) == 0
    }

    /// Has `handler` called once the store has each change. Handlers run in the order of these calls.
    pub fn on_change(&self, handler: impl Fn(&Change<T>) + Send + Sync + 'static) {
        self.0.on_change.write().push(Box::new(handler));
    }

    /// Has `handler` called after each list, and when RBAC refuses an optional watch. An object may
    /// have come and gone unseen before either.
    pub fn on_list(&self, handler: impl Fn() + Send + Sync + 'static) {
        self.0.on_list.write().push(Box::new(handler));
    }

    /// Stores or removes an object, as a watch does, and calls the handlers.
    pub fn set(&self, key: &Key, object: Option<T>) {
        let after = object.map(Arc::new);
        let before = self.0.contents.write().set(key, after.clone());
        let change = Change {
            key,
            before: before.as_deref(),
            after: after.as_deref(),
        };
        if change.versions().next().is_some() {
            let handlers = self.0.on_change.read();
            handlers.iter().for_each(|handler| handler(&change));
        }
    }

    /// Adds a watch. Only an optional one may report a failure, which lets controllers start without its list.
    pub(crate) fn fill_from(
        &self,
        watches: &Watches,
        events: impl Stream<Item = WatchEvent<Option<T>>> + Send + 'static,
        mut is_awaited: bool,
    ) {
        self.0.stale.fetch_add(1, SeqCst);
        let awaited = watches.awaited.clone();
        awaited.send_modify(|left| *left += usize::from(is_awaited));
        let (store, mut has_listed, mut is_current) = (self.clone(), false, false);
        let filling = events.for_each(move |event| {
            let is_list = matches!(event, WatchEvent::Listed);
            let is_refusal = matches!(event, WatchEvent::Failed { .. });
            match event {
                WatchEvent::Applied(key, object) => store.set(&key, object),
                WatchEvent::Gone(key) => store.set(&key, None),
                WatchEvent::Listed | WatchEvent::Failed { .. } => {}
            }
            has_listed |= is_list;
            // A refused watch resumes without a list, so any event shows that it is allowed again.
            let was_current = std::mem::replace(&mut is_current, has_listed && !is_refusal);
            if is_current && !was_current {
                store.0.stale.fetch_sub(1, SeqCst);
            } else if was_current && !is_current {
                store.0.stale.fetch_add(1, SeqCst);
            }
            if is_list || (is_refusal && (was_current || is_awaited)) {
                store.0.on_list.read().iter().for_each(|handler| handler());
                if std::mem::take(&mut is_awaited) {
                    awaited.send_modify(|left| *left -= 1);
                }
            }
            std::future::ready(())
        });
        watches.unstarted.lock().push(filling.boxed());
    }
}

impl<T> Contents<T> {
    fn set(&mut self, key: &Key, after: Option<Arc<T>>) -> Option<Arc<T>> {
        let before = match after.clone() {
            Some(object) => self.objects.insert(key.clone(), object),
            None => self.objects.remove(key),
        };
        for (index, pairs) in &mut self.indexes {
            let [old, new] = [&before, &after].map(|it| it.as_deref().map(index.keys));
            if old != new {
                for under in old.into_iter().flatten() {
                    pairs.remove(&(under, key.clone()));
                }
                pairs.extend(new.into_iter().flatten().map(|under| (under, key.clone())));
            }
        }
        before
    }

    fn index(&mut self, index: &Index<T>) -> &Pairs {
        let known = self.indexes.iter().position(|it| it.0.name == index.name);
        let place = known.unwrap_or_else(|| {
            let pairs = self.objects.iter().flat_map(|(key, object)| {
                let keys = (index.keys)(object).into_iter();
                keys.map(|under| (under, key.clone()))
            });
            self.indexes.push((Index { ..*index }, pairs.collect()));
            self.indexes.len() - 1
        });
        &self.indexes[place].1
    }
}
