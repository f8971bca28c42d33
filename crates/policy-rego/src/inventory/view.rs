//! The inventory as one policy sees it.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use policy_reads::Projection;
use regorus::Value;

use super::{
    Inventory, Topic,
    index::{Index, Path},
    tree::{Change, Tree, object_depth, object_value},
};
use crate::{
    Lens,
    builtins::elements,
    compile::Goal,
    document::{child, object},
    meter::{self, Stop},
    outside::{self, Source},
    runner::Runner,
};

/// Objects are evaluated namespace by namespace, so few folders are in use at a time.
const MAX_CONVERTED: usize = 64;

pub struct View {
    lens: Weak<Lens>,
    /// Folders that have been asked for, by path.
    converted: Mutex<HashMap<Path, Value>>,
    /// By join.
    indexes: Mutex<Vec<Index>>,
    /// Computes the keys of objects.
    runner: Mutex<Option<Runner>>,
}

impl View {
    pub fn new(lens: &Arc<Lens>, tree: &Tree) -> Self {
        let view = Self::with(Arc::downgrade(lens), Vec::new());
        for (join, search) in lens.core.joins.iter().enumerate() {
            let mut index = Index::new(Topic::of(("join", lens.id, join)));
            tree.each(&search.path, &mut |keys, object| {
                let path = Path::new(keys);
                for key in view.keys(lens, join, &index, keys, object) {
                    index.add(key, &path);
                }
            });
            view.indexes.lock().push(index);
        }
        view
    }

    fn with(lens: Weak<Lens>, indexes: Vec<Index>) -> Self {
        Self {
            lens,
            converted: Mutex::default(),
            indexes: Mutex::new(indexes),
            runner: Mutex::default(),
        }
    }

    pub fn copy(&self) -> Self {
        Self::with(self.lens.clone(), self.indexes.lock().clone())
    }

    pub fn is_for(&self, lens: &Arc<Lens>) -> bool {
        self.lens.as_ptr() == Arc::as_ptr(lens)
    }

    pub fn is_in_use(&self) -> bool {
        self.lens.strong_count() > 0
    }

    /// The value at a path.
    pub fn read(
        &self,
        inventory: &Inventory,
        keys: &[&Value],
        topics: &mut Vec<Topic>,
    ) -> Option<Value> {
        let lens = self.lens.upgrade()?;
        let depth = keys
            .first()
            .map_or(Some(0), |scope| object_depth(scope.as_string().ok()?))?;
        let (outer, inner) = keys.split_at(depth.min(keys.len()));
        let outer = outer.iter().map(|key| Some(&**key.as_string().ok()?));
        let outer = outer.collect::<Option<Vec<_>>>()?;
        topics.push(Topic::of((lens.id, &outer[..])));
        let convert = || inventory.0.tree.value(&outer, &lens.selection);
        if depth > 0 && outer.len() == depth {
            let object = convert()?;
            return Some(
                inner
                    .iter()
                    .fold(&object, |value, key| &value[*key])
                    .clone(),
            );
        }
        let (mut converted, path) = (self.converted.lock(), Path::new(&outer));
        if !converted.contains_key(&path) {
            if converted.len() == MAX_CONVERTED {
                converted.clear();
            }
            converted.insert(path.clone(), convert()?);
        }
        converted.get(&path).cloned()
    }

    /// An inventory of the objects that may have one of a join's keys.
    pub fn candidates(
        &self,
        inventory: &Inventory,
        join: usize,
        probes: &Value,
        topics: &mut Vec<Topic>,
    ) -> Result<Value, Stop> {
        let lens = self.lens.upgrade().ok_or(Stop::Undefined)?;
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
            if let Some(object) = inventory.0.tree.value(&keys, &lens.selection) {
                *(keys.iter()).fold(&mut root, |slot, key| child(slot, Value::from(*key))) = object;
            }
        }
        Ok(root)
    }

    /// Takes a change in, and adds the topics that it touches. `None` if the policy is gone.
    pub fn follow(&self, keys: &[&str], change: &Change, topics: &mut Vec<Topic>) -> Option<()> {
        let lens = self.lens.upgrade()?;
        let fingerprint = |object: &Option<Projection>| {
            let mut bytes = Vec::new();
            let selection = lens.selection.at(keys)?;
            object.as_ref()?.expand().fingerprint(selection, &mut bytes);
            Some(bytes)
        };
        let object_changed = fingerprint(&change.old) != fingerprint(&change.new);
        let is_seen = |length: &usize| lens.selection.at(&keys[..*length]).is_some();
        if object_changed || change.reshaped.as_ref().is_some_and(is_seen) {
            let mut converted = self.converted.lock();
            for length in (0..=keys.len()).take_while(is_seen) {
                topics.push(Topic::of((lens.id, &keys[..length])));
                converted.remove(&Path::new(&keys[..length]));
            }
        }
        if object_changed {
            self.reindex(&lens, keys, change, topics);
        }
        Some(())
    }

    fn reindex(&self, lens: &Lens, keys: &[&str], change: &Change, topics: &mut Vec<Topic>) {
        let path = Path::new(keys);
        let mut indexes = self.indexes.lock();
        for (join, (search, index)) in lens.core.joins.iter().zip(&mut *indexes).enumerate() {
            let mut pairs = search.path.iter().zip(keys);
            if !pairs.all(|(wanted, key)| wanted.as_deref().is_none_or(|wanted| wanted == *key)) {
                continue;
            }
            let [mut old, new] = [&change.old, &change.new].map(|object| {
                let found =
                    (object.iter()).map(|object| self.keys(lens, join, index, keys, object));
                found.flatten().collect::<Vec<_>>()
            });
            // A limit may have struck when it was added, and not now.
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
        lens: &Lens,
        join: usize,
        index: &Index,
        path: &[&str],
        projection: &Projection,
    ) -> Vec<Topic> {
        let Some(selection) = lens.selection.at(path) else {
            return Vec::new();
        };
        let alone = (path.iter()).rfold(object_value(projection, selection), |inner, key| {
            object([(Value::from(*key), inner)])
        });
        let mut runner = self.runner.lock();
        let runner = runner.get_or_insert_with(|| Runner::new(lens));
        let (found, _) = outside::with(Source::Fixed(alone), None, || {
            runner.run(Goal::JoinKeys(join), &Value::new_object(), 0)
        });
        meter::finish();
        match found {
            Ok(keys) => elements(&keys).map(|key| index.key(key)).collect(),
            Err(_) => vec![index.wildcard],
        }
    }
}
