//! JSON as the evaluators hold it.

use policy_reads::{Expanded, Selection};
use regorus::Value;
use serde_json::Value as Json;

use crate::value::{child, json::from_json, object, projected};

/// A JSON value, converted once and shared by every evaluation that reads it.
#[derive(Clone, Debug)]
pub struct Document(pub(crate) Value);

impl Document {
    /// Converts a value. Integers stay exact.
    pub fn from_json(json: &Json) -> Self {
        Self(from_json(json))
    }

    /// Converts the parts of a projection that `selection` keeps.
    pub fn from_projection(projection: &Expanded, selection: &Selection) -> Self {
        Self(projected::convert(projection.root(selection)))
    }

    /// A string.
    pub fn string(text: &str) -> Self {
        Self(text.into())
    }

    /// An object that shares its fields' values. Of two equal keys the later counts.
    pub fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let fields = fields.into_iter().map(|(key, field)| (key.into(), field.0));
        Self(object(fields))
    }

    /// Puts `value` at a path of fields, making objects on the way where there are none. Clones of
    /// this document do not change.
    pub fn set(&mut self, path: &[&str], value: Self) {
        let field = |parent, key: &&str| child(parent, Value::from(*key));
        *path.iter().fold(&mut self.0, field) = value.0;
    }
}
