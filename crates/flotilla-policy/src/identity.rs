//! The names of kinds and objects.

use std::{cell::LazyCell, fmt};

use policy_reads::{Expanded, Node};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::or_default;

/// The label in which the API server repeats each Namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A kind in one version of one API group. The core group is `""`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Gvk {
    /// The API group.
    #[serde(deserialize_with = "or_default")]
    pub group: String,
    /// The version alone, without the group.
    pub version: String,
    /// The kind.
    pub kind: String,
}

impl Gvk {
    /// Splits an `apiVersion` into its group and version.
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    /// The type that an object declares.
    pub fn of(object: &Value) -> Self {
        Self::new(text(&object["apiVersion"]), text(&object["kind"]))
    }

    /// `v1` or `group/version`.
    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Whether this is the core Namespace kind.
    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.kind == "Namespace"
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.kind)
    }
}

/// One object, as a report names it. It sorts by group, version, kind, namespace and name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectRef {
    /// The type that it was read as.
    #[serde(flatten)]
    pub gvk: Gvk,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty for a manifest that only has `generateName`.
    pub name: String,
}

impl ObjectRef {
    /// The name that an object gives itself.
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            gvk: Gvk::of(object),
            namespace: text(&metadata["namespace"]).to_owned(),
            name: text(&metadata["name"]).to_owned(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.gvk.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.gvk.kind, self.name),
        }
    }
}

/// What matching needs of an object.
pub(crate) struct Names {
    pub gvk: Gvk,
    pub namespace: String,
    pub name: String,
    pub generate_name: String,
    /// Few policies select by them.
    pub labels: LazyCell<Value, Box<dyn FnOnce() -> Value>>,
}

impl Names {
    const KEYS: [&str; 3] = ["namespace", "name", "generateName"];

    pub fn of(object: &Value) -> Self {
        let labels = object["metadata"]["labels"].clone();
        let of_metadata = Self::KEYS.map(|key| text(&object["metadata"][key]));
        Self::new(Gvk::of(object), of_metadata, Box::new(|| labels))
    }

    pub fn of_projection(object: &Expanded) -> Self {
        let own = object.clone();
        let labels = move || own.at(&["metadata", "labels"]).map(Node::into_json).into();
        let [api_version, kind] = object.texts(&[], ["apiVersion", "kind"]);
        let of_metadata = object.texts(&["metadata"], Self::KEYS);
        Self::new(Gvk::new(api_version, kind), of_metadata, Box::new(labels))
    }

    fn new(gvk: Gvk, of_metadata: [&str; 3], labels: Box<dyn FnOnce() -> Value>) -> Self {
        let [namespace, name, generate_name] = of_metadata.map(str::to_owned);
        Self {
            gvk,
            namespace,
            name,
            generate_name,
            labels: LazyCell::new(labels),
        }
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
