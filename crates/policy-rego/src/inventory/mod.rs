//! The objects that policies see as `data.inventory`.
//!
//! They are held as projections. Each policy has a [`View`], which converts the parts that it asks
//! for, keeps the indexes of its joins, and knows which changes it can see.

mod folders;
mod index;
mod tree;
mod view;

use std::sync::Arc;

use parking_lot::Mutex;
use policy_reads::Projection;
use regorus::Value;
use tree::Tree;
use view::View;

use crate::{Topic, meter::Stop, outside::Source, variant::Variant};

/// What the meter would count for each byte of a projection.
const WEIGHT_PER_BYTE: u64 = 8;

/// The objects that policies see as `data.inventory`. A clone is cheap until either is changed.
#[derive(Clone, Default)]
pub struct Inventory(Arc<Store>);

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

impl Inventory {
    /// Adds, replaces or removes an object. An earlier evaluation is out of date only if it has
    /// one of the topics that this returns.
    ///
    /// Indexing the object runs the policies' code, so this needs the same stack as evaluating.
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

    /// What a policy sees of it. The first call for a policy builds its indexes.
    pub(crate) fn source(&self, variant: &Arc<Variant>) -> Box<dyn Source> {
        let mut views = self.0.views.lock();
        if let Some(view) = views.iter().find(|view| view.is_for(variant)) {
            return Box::new((self.0.clone(), view.clone()));
        }
        views.retain(|view| view.is_in_use());
        let view = Arc::new(View::new(variant, &self.0.tree));
        views.push(view.clone());
        Box::new((self.0.clone(), view))
    }
}

impl Source for (Arc<Store>, Arc<View>) {
    fn read(&self, keys: &[&Value], topics: &mut Vec<Topic>) -> Option<Value> {
        let (store, view) = self;
        view.read(&store.tree, || store.views.lock().len(), keys, topics)
    }

    fn candidates(
        &self,
        join: usize,
        keys: &Value,
        topics: &mut Vec<Topic>,
    ) -> Result<Value, Stop> {
        let (store, view) = self;
        view.candidates(&store.tree, join, keys, topics)
    }
}
