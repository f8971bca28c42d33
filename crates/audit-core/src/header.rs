//! The few fields that name an object, read without the rest of it.

use std::{borrow::Cow, fmt};

use flotilla_policy::{Gvk, ObjectRef};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Part of an object's `metadata`. A field that is missing, or is no string, is empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are those of Kubernetes")]
pub struct Header<'a> {
    #[serde(borrow, deserialize_with = "text")]
    pub name: Cow<'a, str>,
    #[serde(borrow, deserialize_with = "text")]
    pub namespace: Cow<'a, str>,
    #[serde(borrow, deserialize_with = "text")]
    pub uid: Cow<'a, str>,
    #[serde(borrow, deserialize_with = "text")]
    pub resource_version: Cow<'a, str>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
    #[serde(borrow)]
    owner_references: Option<&'a RawValue>,
}

impl<'a> Header<'a> {
    /// The fields of `metadata` that it reads.
    pub(crate) const FIELDS: [&'static str; 6] = [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "labels",
        "ownerReferences",
    ];

    /// Stops after `metadata`, which spares the spec and the status.
    pub fn of(json: &'a [u8]) -> serde_json::Result<Self> {
        let mut found = None;
        let rest = serde_json::Deserializer::from_slice(json).deserialize_map(Finder(&mut found));
        found.map_or_else(|| rest.map(|()| Self::default()), Ok)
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
        self.owner_references.map(RawValue::get)
    }

    /// Its labels, as JSON.
    pub(crate) fn labels(&self) -> &'a str {
        self.labels.map_or("null", RawValue::get)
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

fn text<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Cow<'a, str>, D::Error> {
    let json = <&RawValue>::deserialize(deserializer)?.get();
    Ok(match serde_json::from_str::<&str>(json) {
        Ok(text) => text.into(),
        // Only a string without escapes can be borrowed.
        Err(_) => serde_json::from_str::<String>(json)
            .unwrap_or_default()
            .into(),
    })
}

struct Finder<'f, 'a>(&'f mut Option<Header<'a>>);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Field {
    Metadata,
    #[serde(other)]
    Other,
}

impl<'a> Visitor<'a> for Finder<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<Fields: MapAccess<'a>>(self, mut fields: Fields) -> Result<(), Fields::Error> {
        while let Some(field) = fields.next_key()? {
            if let Field::Metadata = field {
                *self.0 = Some(fields.next_value::<Option<_>>()?.unwrap_or_default());
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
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
