//! The Namespaces that policies read.

use std::collections::HashMap;

use flotilla_policy::Namespace;

/// Gives the Namespace of this name, which no list has shown. It may block.
pub type FindNamespace = Box<dyn FnMut(&str) -> Namespace + Send>;

#[derive(Default)]
pub struct Namespaces {
    known: HashMap<Box<str>, Namespace>,
    pub find: Option<FindNamespace>,
}

impl Namespaces {
    pub fn set(&mut self, name: &str, namespace: Option<Namespace>) {
        match namespace {
            Some(namespace) => self.known.insert(name.into(), namespace),
            None => self.known.remove(name),
        };
    }

    pub fn get(&mut self, name: &str) -> Namespace {
        match (self.known.get(name), &mut self.find) {
            _ if name.is_empty() => Namespace::Absent,
            (Some(known), _) => known.clone(),
            (None, Some(find)) => self.known.entry(name.into()).or_insert(find(name)).clone(),
            (None, None) => Namespace::Unavailable(
                "cannot read its Namespace: the watch has not shown it".into(),
            ),
        }
    }
}
