//! Objects by scope, namespace, API version, kind and name.

use std::collections::BTreeMap;

use policy_reads::{Projection, Selection};
use regorus::Value;

use crate::{Document, value::object};

#[derive(Clone, Default)]
pub struct Tree {
    root: Folder,
    bytes: usize,
}

type Folder = BTreeMap<Box<str>, Node>;

#[derive(Clone)]
enum Node {
    /// Never empty.
    Folder(Folder),
    Object(Projection),
}

pub struct Change {
    pub old: Option<Projection>,
    pub new: Option<Projection>,
    /// The length of the shortest path that has come or gone.
    pub reshaped: Option<usize>,
}

impl Tree {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn put(&mut self, path: &[&str], new: Option<Projection>) -> Change {
        let before = self.existing_keys(path);
        let old = replace(&mut self.root, path, new.clone());
        let after = self.existing_keys(path);
        self.bytes += new.as_ref().map_or(0, Projection::size);
        self.bytes -= old.as_ref().map_or(0, Projection::size);
        Change {
            old,
            new,
            reshaped: (before != after).then_some(before.min(after) + 1),
        }
    }

    fn existing_keys(&self, path: &[&str]) -> usize {
        let exists = |length: &usize| self.node(&path[..*length]).is_some();
        (1..=path.len()).take_while(exists).count()
    }

    fn node(&self, path: &[impl AsRef<str>]) -> Option<&Node> {
        let (first, rest) = path.split_first()?;
        let start = self.root.get(first.as_ref())?;
        rest.iter().try_fold(start, |node, key| match node {
            Node::Folder(folder) => folder.get(key.as_ref()),
            Node::Object(_) => None,
        })
    }

    /// What `selection`, which starts at the root, keeps at a path.
    pub fn value(&self, path: &[impl AsRef<str>], selection: &Selection) -> Option<Value> {
        let selection = selection.at(path)?;
        Some(match path {
            [] => folder_value(&self.root, selection),
            _ => self.node(path)?.value(selection),
        })
    }

    /// Visits each object whose path fits a pattern, in which `None` stands for any key.
    pub fn each(&self, pattern: &[Option<String>], visit: &mut impl FnMut(&[&str], &Projection)) {
        walk(&self.root, pattern, &mut Vec::new(), visit);
    }
}

impl Node {
    fn value(&self, selection: &Selection) -> Value {
        match self {
            Self::Folder(folder) => folder_value(folder, selection),
            Self::Object(projection) => object_value(projection, selection),
        }
    }
}

pub fn object_value(projection: &Projection, selection: &Selection) -> Value {
    Document::from_projection(&projection.expand(), selection).0
}

fn folder_value(folder: &Folder, selection: &Selection) -> Value {
    object(folder.iter().filter_map(|(key, node)| {
        Some((Value::from(&**key), node.value(selection.field(&**key)?)))
    }))
}

fn replace(folder: &mut Folder, path: &[&str], new: Option<Projection>) -> Option<Projection> {
    let (key, rest) = path.split_first()?;
    if rest.is_empty() {
        let old = match new {
            Some(new) => folder.insert((*key).into(), Node::Object(new)),
            None => folder.remove(*key),
        };
        return match old? {
            Node::Object(old) => Some(old),
            Node::Folder(_) => None,
        };
    }
    let empty = || Node::Folder(Folder::new());
    let Node::Folder(inner) = folder.entry((*key).into()).or_insert_with(empty) else {
        return None;
    };
    let old = replace(inner, rest, new);
    if inner.is_empty() {
        folder.remove(*key);
    }
    old
}

fn walk<'a>(
    folder: &'a Folder,
    pattern: &[Option<String>],
    path: &mut Vec<&'a str>,
    visit: &mut impl FnMut(&[&str], &Projection),
) {
    let Some((wanted, rest)) = pattern.split_first() else {
        return;
    };
    for (key, node) in folder {
        if wanted.as_deref().is_none_or(|wanted| wanted == &**key) {
            path.push(key);
            match node {
                Node::Folder(inner) => walk(inner, rest, path, visit),
                Node::Object(projection) => visit(path, projection),
            }
            path.pop();
        }
    }
}
