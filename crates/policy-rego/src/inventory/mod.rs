//! The objects that policies see as `data.inventory`.
//!
//! They are held as projections. Each policy has a [`View`], which converts the parts that it asks
//! for, keeps the indexes of its joins, and knows which changes it can see.

mod folders;
mod index;
mod tree;
mod view;

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use parking_lot::Mutex;
use policy_reads::{Projection, Selection};
use serde_json::Value as Json;
use tree::Tree;
pub(crate) use tree::object_depth;
pub(crate) use view::View;

use crate::Variant;

/// What the meter would count for each byte of a projection.
const WEIGHT_PER_BYTE: u64 = 8;

/// Something that an evaluation read of the inventory, or that a change touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

impl Topic {
    /// A collision only causes a needless evaluation.
    fn of(subject: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(subject))
    }
}

/// The objects that policies see as `data.inventory`. A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub struct Inventory(Arc<Store>);

// Its locks guard caches, which take in only finished results.
impl std::panic::UnwindSafe for Inventory {}
impl std::panic::RefUnwindSafe for Inventory {}

#[derive(Default)]
struct Store {
    tree: Tree,
    views: Mutex<Vec<Arc<View>>>,
}

impl Clone for Store {
    fn clone(&self) -> Self {
        let views = self.views.lock();
        Self {
            tree: self.tree.clone(),
            views: Mutex::new(views.iter().map(|view| Arc::new(view.copy())).collect()),
        }
    }
}

impl fmt::Debug for Inventory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inventory").finish_non_exhaustive()
    }
}

impl Inventory {
    /// Adds or replaces an object. Earlier clones and evaluators do not see it.
    pub fn insert(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        object: &Json,
    ) {
        let object = Projection::of(object, &Selection::whole());
        self.put(api_version, kind, namespace, name, Some(object));
    }

    /// Adds, replaces or removes an object. An earlier evaluation is out of date only if it has
    /// one of the topics that this returns.
    ///
    /// It runs the policies' code to index the object, so it needs the same stack as evaluating.
    pub fn put(
        &mut self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        object: Option<Projection>,
    ) -> Vec<Topic> {
        let scope: &[&str] = match namespace {
            Some(namespace) if !namespace.is_empty() => &["namespace", namespace],
            _ => &["cluster"],
        };
        let path = [scope, &[api_version, kind, name]].concat();
        let store = Arc::make_mut(&mut self.0);
        let change = store.tree.put(&path, object);
        let mut topics = Vec::new();
        let views = store.views.get_mut();
        views.retain(|view| view.follow(&path, &change, &mut topics).is_some());
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// The memory limits grow with this, so that a large cluster does not trip them.
    pub(crate) fn weight(&self) -> u64 {
        self.0.tree.bytes() as u64 * WEIGHT_PER_BYTE
    }

    /// The first call for a policy builds its indexes.
    pub(crate) fn view(&self, variant: &Arc<Variant>) -> Arc<View> {
        let mut views = self.0.views.lock();
        if let Some(view) = views.iter().find(|view| view.is_for(variant)) {
            return view.clone();
        }
        views.retain(|view| view.is_in_use());
        let view = Arc::new(View::new(variant, &self.0.tree));
        views.push(view.clone());
        view
    }
}
