//! The inventory as one policy sees it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use policy_reads::Projection;
use regorus::Value;

use super::{
    folders::Folders,
    index::{Index, Path},
    tree::{Change, Tree, object_value},
};
use crate::{
    Topic,
    direct::Memo,
    meter::{self, Stop},
    outside::{self, object_depth},
    value::{child, elements, follow, object},
    variant::Variant,
};

/// What the converted folders of all policies may take, besides those in use.
const MAX_CONVERTED_BYTES: u64 = 32 << 20;

pub struct View {
    variant: Weak<Variant>,
    converted: Mutex<Folders>,
    /// One index for each join.
    indexes: Mutex<Vec<Index>>,
    /// For computing the keys of objects.
    memo: Mutex<Memo>,
}

impl View {
    pub fn new(variant: &Arc<Variant>, tree: &Tree) -> Self {
        let view = Self::with(Arc::downgrade(variant), Vec::new());
        for (join, search) in variant.joins().iter().enumerate() {
            let mut index = Index::new(Topic::of(("join", variant.id, join)));
            tree.each(&search.path, &mut |keys, object| {
                let path = Path::new(keys);
                for key in view.keys(variant, join, &index, keys, object) {
                    index.add(key, &path);
                }
            });
            view.indexes.lock().push(index);
        }
        view
    }

    fn with(variant: Weak<Variant>, indexes: Vec<Index>) -> Self {
        Self {
            variant,
            converted: Mutex::default(),
            indexes: Mutex::new(indexes),
            memo: Mutex::default(),
        }
    }

    pub fn copy(&self) -> Self {
        Self::with(self.variant.clone(), self.indexes.lock().clone())
    }

    pub fn is_for(&self, variant: &Arc<Variant>) -> bool {
        self.variant.as_ptr() == Arc::as_ptr(variant)
    }

    pub fn is_in_use(&self) -> bool {
        self.variant.strong_count() > 0
    }

    /// The value at a path. All views have an equal share of the memory for converted folders.
    pub fn read(
        &self,
        tree: &Tree,
        count_views: impl FnOnce() -> usize,
        keys: &[&Value],
        topics: &mut Vec<Topic>,
    ) -> Option<Value> {
        let variant = self.variant.upgrade()?;
        let depth = keys
            .first()
            .map_or(Some(0), |scope| object_depth(scope.as_string().ok()?))?;
        let (outer, inner) = keys.split_at(depth.min(keys.len()));
        let outer = outer.iter().map(|key| Some(&**key.as_string().ok()?));
        let outer = outer.collect::<Option<Vec<_>>>()?;
        topics.push(Topic::of((variant.id, &outer[..])));
        let convert = || tree.value(&outer, &variant.selection);
        if depth > 0 && outer.len() == depth {
            return Some(follow(&convert()?, inner.iter().copied()).clone());
        }
        // Other threads wait for a conversion, which costs less than repeating it.
        let (mut converted, path) = (self.converted.lock(), Path::new(&outer));
        if let Some(known) = converted.get(&path) {
            return Some(known.clone());
        }
        let folder = convert()?;
        let share = MAX_CONVERTED_BYTES / count_views().max(1) as u64;
        let bytes = meter::weigh(&folder).unwrap_or(MAX_CONVERTED_BYTES);
        converted.insert(path, folder.clone(), bytes, share);
        Some(folder)
    }

    /// An inventory of the objects that may have one of a join's keys.
    pub fn candidates(
        &self,
        tree: &Tree,
        join: usize,
        probes: &Value,
        topics: &mut Vec<Topic>,
    ) -> Result<Value, Stop> {
        let variant = self.variant.upgrade().ok_or(Stop::Undefined)?;
        let mut paths = Vec::new();
        {
            let index = &self.indexes.lock()[join];
            let keys = elements(probes).map(|probe| index.key(probe));
            for key in keys.chain([index.wildcard]) {
                topics.push(key);
                paths.extend(index.find(key).cloned());
            }
        }
        let mut root = Value::new_object();
        for path in paths {
            meter::charge(meter::NODE)?;
            let keys = path.keys();
            if let Some(object) = tree.value(&keys, &variant.selection) {
                *(keys.iter()).fold(&mut root, |slot, key| child(slot, Value::from(*key))) = object;
            }
        }
        Ok(root)
    }

    /// Takes a change in, and adds the topics that it touches. `None` if the policy is gone.
    pub fn follow(&self, keys: &[&str], change: &Change, topics: &mut Vec<Topic>) -> Option<()> {
        let variant = self.variant.upgrade()?;
        let fingerprint = |object: &Option<Projection>| {
            let mut bytes = Vec::new();
            let selection = variant.selection.at(keys)?;
            object.as_ref()?.expand().fingerprint(selection, &mut bytes);
            Some(bytes)
        };
        let object_changed = fingerprint(&change.old) != fingerprint(&change.new);
        let is_seen = |length: &usize| variant.selection.at(&keys[..*length]).is_some();
        if object_changed || change.reshaped.as_ref().is_some_and(is_seen) {
            let mut converted = self.converted.lock();
            for length in (0..=keys.len()).take_while(is_seen) {
                topics.push(Topic::of((variant.id, &keys[..length])));
                converted.remove(&Path::new(&keys[..length]));
            }
        }
        if object_changed {
            self.reindex(&variant, keys, change, topics);
        }
        Some(())
    }

    fn reindex(&self, variant: &Variant, keys: &[&str], change: &Change, topics: &mut Vec<Topic>) {
        let path = Path::new(keys);
        let mut indexes = self.indexes.lock();
        for (join, (search, index)) in variant.joins().iter().zip(&mut *indexes).enumerate() {
            let mut pairs = search.path.iter().zip(keys);
            if !pairs.all(|(wanted, key)| wanted.as_deref().is_none_or(|wanted| wanted == *key)) {
                continue;
            }
            let [mut old, new] = [&change.old, &change.new].map(|object| {
                let found =
                    (object.iter()).map(|object| self.keys(variant, join, index, keys, object));
                found.flatten().collect::<Vec<_>>()
            });
            // Computing its keys may have exceeded a limit when the object was added, and not now.
            if index.remove(index.wildcard, &path) {
                old.push(index.wildcard);
            }
            old.iter().for_each(|key| _ = index.remove(*key, &path));
            new.iter().for_each(|key| index.add(*key, &path));
            topics.extend(old.into_iter().chain(new));
        }
    }

    fn keys(
        &self,
        variant: &Variant,
        join: usize,
        index: &Index,
        path: &[&str],
        projection: &Projection,
    ) -> Vec<Topic> {
        let (Some(plan), Some(selection)) = (variant.plan(), variant.selection.at(path)) else {
            return Vec::new();
        };
        let alone = (path.iter()).rfold(object_value(projection, selection), |inner, key| {
            object([(Value::from(*key), inner)])
        });
        let keys = || plan.join_keys(join, &mut self.memo.lock());
        let (found, _) = outside::with(Some(Box::new(alone)), None, || {
            meter::run(0, variant.time_limit, keys)
        });
        match found {
            Ok(keys) => elements(&keys).map(|key| index.key(key)).collect(),
            Err(_) => vec![index.wildcard],
        }
    }
}
