//! The few fields that name an object, read without the rest of it.

use std::borrow::Cow;

use flotilla_policy::{Gvk, ObjectRef};
use policy_reads::{Projection, Selection};

/// Part of an object's `metadata`. A field that is missing, or is no string, is empty.
#[derive(Default)]
#[allow(missing_docs, reason = "the fields are those of Kubernetes")]
pub struct Header<'a> {
    pub name: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub resource_version: Cow<'a, str>,
    labels: Option<&'a str>,
    owner_references: Option<&'a str>,
}

impl<'a> Header<'a> {
    /// Skims the rest of the object.
    pub fn of(json: &'a [u8]) -> serde_json::Result<Self> {
        let mut header = Self::default();
        let add = |key: &[u8], value| header.add(key, value);
        Projection::decode(json, &[], &Selection::default(), add).map(|_| header)
    }

    /// Takes one field of the `metadata`, with the JSON of its value.
    pub(crate) fn add(&mut self, key: &[u8], json: &'a [u8]) {
        match key {
            b"name" => self.name = text(json),
            b"namespace" => self.namespace = text(json),
            b"uid" => self.uid = text(json),
            b"resourceVersion" => self.resource_version = text(json),
            b"labels" => self.labels = str::from_utf8(json).ok(),
            b"ownerReferences" => self.owner_references = str::from_utf8(json).ok(),
            _ => {}
        }
    }

    pub(crate) fn named(namespace: &'a str, name: &'a str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    /// Its `ownerReferences`, as JSON.
    pub(crate) fn owners(&self) -> Option<&'a str> {
        self.owner_references
    }

    /// Its labels, as JSON.
    pub(crate) fn labels(&self) -> &'a str {
        self.labels.unwrap_or("null")
    }

    /// The object's name, given its type.
    pub fn reference(&self, gvk: &Gvk) -> ObjectRef {
        ObjectRef {
            gvk: gvk.clone(),
            namespace: self.namespace.to_string(),
            name: self.name.to_string(),
        }
    }
}

fn text(json: &[u8]) -> Cow<'_, str> {
    // Only a string without escapes can be borrowed.
    let text = serde_json::from_slice(json).map(Cow::Borrowed);
    (text.or_else(|_| serde_json::from_slice(json).map(Cow::Owned))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_the_metadata_wherever_that_stands() {
        let read = |json: &'static str| {
            Header::of(json.as_bytes())
                .map(|header| (header.name.to_string(), header.labels()))
                .ok()
        };
        let named =
            r#"{"a":{"metadata":1},"metadata":{"labels":{"k":"v"},"name":"\u0061"},"z":[]}"#;
        assert_eq!(read(named), Some(("a".to_owned(), r#"{"k":"v"}"#)));
        let odd = r#"{"metadata":{"name":null,"namespace":null,"uid":[],"resourceVersion":1}}"#;
        for nameless in [r#"{"spec":{}}"#, r#"{"metadata":null}"#, odd] {
            assert_eq!(read(nameless), Some((String::new(), "null")));
        }
        assert_eq!(read("[]"), None);
    }
}
