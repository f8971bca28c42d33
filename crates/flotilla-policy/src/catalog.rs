//! The kinds that an audit has, for the policies that name them by their plurals.

use serde_json::Value;

use crate::identity::Gvk;

/// The kinds of one cluster, or of some files.
pub struct Catalog<'a> {
    /// Of the versions of one kind, the preferred comes first.
    pub kinds: Vec<KnownKind>,
    /// Whether a kind that it lacks does not exist. Files just have no such object.
    pub is_cluster: bool,
    /// The files' objects of one kind. They stand in for the cluster's, and the later for the earlier.
    pub documents: &'a dyn Fn(&Gvk, Usage) -> Vec<Value>,
}

/// What a policy reads other objects for. Files that may supply the one need not supply the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// They are the parameters of a binding.
    Parameter,
    /// An expression asks for them.
    Lookup,
}

/// One kind in one version.
#[derive(Debug, Clone)]
pub struct KnownKind {
    /// The kind.
    pub gvk: Gvk,
    /// `None` for a custom kind in files that lack its CRD.
    pub plural: Option<String>,
    /// `None` in the same case.
    pub namespaced: Option<bool>,
    /// Whether the cluster serves it. Otherwise only the files have it.
    pub is_served: bool,
    /// False if the cluster only lists it, as it does PodMetrics. Admission never sees such an object.
    pub is_creatable: bool,
}

impl KnownKind {
    /// A kind of which only the name is known.
    pub fn unknown(gvk: Gvk) -> Self {
        Self {
            gvk,
            plural: None,
            namespaced: None,
            is_served: false,
            is_creatable: true,
        }
    }

    /// Its plural, or else the one that English would give it. Kubernetes' own kinds all have that.
    pub fn likely_plural(&self) -> String {
        let kind = self.gvk.kind.to_lowercase();
        let stem = kind.strip_suffix('y');
        match (
            &self.plural,
            stem.filter(|it| !it.ends_with(['a', 'e', 'o', 'u'])),
        ) {
            (Some(plural), _) => plural.clone(),
            (_, Some(stem)) => format!("{stem}ies"),
            _ if kind == "endpoints" => kind,
            _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
            _ => kind + "s",
        }
    }

    /// Whether its plural is unknown, and this could be an irregular one.
    pub(crate) fn may_have_plural(&self, plural: &str) -> bool {
        let kind = self.gvk.kind.to_lowercase();
        let shared = kind.bytes().zip(plural.bytes()).take_while(|(a, b)| a == b);
        self.plural.is_none()
            && shared.count() >= kind.len().saturating_sub(3).max(3)
            && plural.len() <= kind.len() + 3
    }
}
