//! The fields of an object, or of one item of its lists, that a policy reads.

use policy_reads::{Detail, Selection};
use serde_json::Value;

use crate::field_path::Step;

pub type Path = Vec<Step>;

/// A field that the object has.
pub struct Leaf {
    pub path: Path,
    pub value: Value,
    /// Whether the policy can only tell that it is there.
    pub is_outline: bool,
}

/// Each path starts at the value that was searched, and leads into no list.
#[derive(Default)]
pub struct Candidates<'a> {
    pub present: Vec<Leaf>,
    pub missing: Vec<Path>,
    /// The lists that have items, each with what is read of an item.
    pub lists: Vec<(Path, &'a Selection)>,
    /// The maps and the empty lists in which the policy may miss an entry that it does not name.
    pub collections: Vec<Path>,
    /// Most policies read these only to say what a message is about.
    pub names: Vec<Path>,
}

impl<'a> Candidates<'a> {
    pub fn of(value: &Value, reads: &'a Selection, is_root: bool) -> Self {
        let mut all = Self::default();
        all.add(value, reads, &mut Vec::new(), is_root);
        all
    }

    fn add(&mut self, value: &Value, reads: &'a Selection, path: &mut Path, is_root: bool) {
        let is_name = match (&path[..], is_root) {
            ([key], true) if key.is("apiVersion") || key.is("kind") => return,
            // A name that is only printed leaves its parent among the reads.
            ([key], true) if key.is("metadata") && *reads == Selection::default() => return,
            ([key], false) => key.is("name"),
            ([parent, key], true) => {
                parent.is("metadata") && (key.is("name") || key.is("namespace"))
            }
            _ => false,
        };
        let mut keys = Vec::from_iter(reads.named_fields());
        match (value, reads.item()) {
            _ if is_name => self.names.push(path.clone()),
            (Value::Array(items), Some(item)) if !items.is_empty() => {
                self.lists.push((path.clone(), item));
            }
            (Value::Array(items), _) if items.is_empty() => self.collections.push(path.clone()),
            (Value::Null, item) if keys.is_empty() => match item {
                Some(_) if reads.detail() != Detail::Whole => self.collections.push(path.clone()),
                _ => self.missing.push(path.clone()),
            },
            (Value::Null | Value::Object(_), item) if item.is_some() || !keys.is_empty() => {
                if item.is_some() {
                    self.collections.push(path.clone());
                    keys.extend(value.as_object().into_iter().flatten().map(|it| &**it.0));
                    keys.sort_unstable();
                    keys.dedup();
                }
                for (key, field) in keys.iter().filter_map(|it| Some((*it, reads.field(it)?))) {
                    path.push(key.into());
                    self.add(&value[key], field, path, is_root);
                    path.pop();
                }
            }
            _ => self.present.push(Leaf {
                path: path.clone(),
                value: value.clone(),
                is_outline: match value {
                    Value::String(_) => reads.detail() == Detail::Outline,
                    _ => value.is_object(),
                },
            }),
        }
    }

    /// The paths of all that are no names.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let present = self.present.iter().map(|it| &it.path);
        let lists = self.lists.iter().map(|(path, _)| path);
        (present.chain(lists).chain(&self.missing)).chain(&self.collections)
    }
}

/// The deepest path that all of these start with. `None` if there is none.
pub fn enclosing<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Option<Path> {
    let paths = paths.into_iter().map(Vec::as_slice);
    let shared = paths.reduce(|shared, path| {
        let length = shared.iter().zip(path).take_while(|(a, b)| a == b).count();
        &shared[..length]
    });
    shared.map(<[Step]>::to_vec)
}
