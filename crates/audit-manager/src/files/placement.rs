//! Gives documents the namespaces and the labels that applying them would.

use std::collections::{BTreeSet, HashMap};

use flotilla_policy::{Gvk, KnownKind, NAME_LABEL, ObjectRef};
use serde_json::{Value, json};

use crate::{
    builtin_kinds,
    once::NamedObject,
    policies::{GatekeeperKind, PolicySources, Query, Role},
};

#[derive(Default)]
pub struct Placement {
    /// That of `-n`.
    pub(super) namespace: Option<String>,
    /// By group and kind, what the files say of a custom kind.
    scopes: HashMap<(String, String), Scope>,
    /// The same for its plural.
    plurals: HashMap<(String, String), String>,
    /// The objects that came without a namespace, and may have one.
    pub(super) placed: Vec<NamedObject>,
    /// The objects that name a namespace, and may be cluster-scoped.
    pub(super) unsure: Vec<NamedObject>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Namespaced,
    Cluster,
    LikelyNamespaced,
    LikelyCluster,
}

impl Scope {
    pub fn is_guess(self) -> bool {
        matches!(self, Self::LikelyNamespaced | Self::LikelyCluster)
    }
}

impl Placement {
    /// Places `objects`. `trusted` has the documents of `--policies`, if that is given. A CRD among
    /// `objects` could then take them out of their namespaces, so it counts as a hint. What a cluster
    /// has `served` outranks all documents.
    pub fn new(
        objects: &mut [NamedObject],
        trusted: Option<&[NamedObject]>,
        namespace: Option<&str>,
        sources: &PolicySources,
        served: &[KnownKind],
    ) -> Self {
        let gvks = objects
            .iter()
            .filter(|it| !it.name.namespace.is_empty())
            .map(|it| &it.name.gvk);
        let gvks = gvks.filter(|gvk| guess(gvk) == Scope::LikelyNamespaced);
        let mut scopes = HashMap::from_iter(gvks.map(|gvk| (key(gvk), Scope::Namespaced)));
        let if_cluster = trusted.map_or(Scope::Cluster, |_| Scope::LikelyCluster);
        scopes.extend(scopes_in_crds(objects, if_cluster));
        scopes.extend(scopes_in_crds(trusted.unwrap_or_default(), Scope::Cluster));
        scopes.extend(sources.kinds().map(|it| {
            let scope = if it.is_namespaced {
                Scope::Namespaced
            } else {
                Scope::Cluster
            };
            ((it.group.to_owned(), it.kind.to_owned()), scope)
        }));
        let mut placement = Self {
            namespace: namespace.map(str::to_owned),
            scopes,
            plurals: plurals_in_crds(trusted.unwrap_or(objects)).collect(),
            ..Self::default()
        };
        for kind in served {
            let scope = match kind.namespaced {
                Some(false) => Scope::Cluster,
                _ => Scope::Namespaced,
            };
            placement.scopes.insert(key(&kind.gvk), scope);
            (placement.plurals).insert(key(&kind.gvk), kind.likely_plural());
        }
        for object in objects {
            let lacks_namespace = object.name.namespace.is_empty();
            placement.place(object);
            match (placement.scope_of(&object.name.gvk), lacks_namespace) {
                (Scope::Cluster, _) | (Scope::Namespaced, false) => {}
                (_, true) => placement.placed.push(object.clone()),
                (_, false) => placement.unsure.push(object.clone()),
            }
        }
        placement
    }

    /// The namespace that an object goes to, or `""`.
    pub fn namespace_of<'a>(&'a self, object: &'a ObjectRef) -> &'a str {
        match (self.scope_of(&object.gvk), &*object.namespace) {
            (Scope::Cluster, _) | (Scope::LikelyCluster, "") => "",
            (_, "") => self.namespace.as_deref().unwrap_or("default"),
            (_, own) => own,
        }
    }

    /// What is known of the kinds of these objects.
    pub fn known_kinds(&self, objects: &[NamedObject]) -> Vec<KnownKind> {
        let kinds = BTreeSet::from_iter(objects.iter().map(|it| &it.name.gvk));
        kinds.into_iter().map(|it| self.known_kind(it)).collect()
    }

    fn known_kind(&self, gvk: &Gvk) -> KnownKind {
        let mut kind = KnownKind::unknown(gvk.clone());
        kind.namespaced = self.is_namespaced(gvk);
        kind.plural = match builtin_kinds::is_namespaced(&gvk.group, &gvk.kind) {
            Some(_) => Some(kind.likely_plural()),
            None => self.plurals.get(&key(gvk)).cloned(),
        };
        kind
    }

    /// Whether a query asks for this kind, by its name or by the plural that its CRD gives it.
    pub fn is_asked_for(&self, query: &Query, gvk: &Gvk) -> bool {
        query.gvk.group == gvk.group && query.is_for_kind(&self.known_kind(gvk))
    }

    /// An object of a kind whose scope is unknown, without the namespace that a guess would give it.
    pub(super) fn unplaced(&self, object: &NamedObject) -> Value {
        let mut value = object.parse().unwrap_or_default();
        if object.name.namespace == self.namespace.as_deref().unwrap_or("default") {
            map_at(&mut value["metadata"]).and_then(|it| it.remove("namespace"));
        }
        value
    }

    pub(super) fn has_crd(&self, gvk: &Gvk) -> bool {
        self.plurals.contains_key(&key(gvk))
    }

    /// `None` if that would be a guess.
    pub(super) fn is_namespaced(&self, gvk: &Gvk) -> Option<bool> {
        let scope = self.scope_of(gvk);
        (!scope.is_guess()).then_some(scope == Scope::Namespaced)
    }

    pub(super) fn scope_of(&self, gvk: &Gvk) -> Scope {
        let is_namespaced = match Role::of(gvk) {
            Some(_) => Some(GatekeeperKind::of(gvk).is_some_and(|kind| kind.namespaced)),
            None => builtin_kinds::is_namespaced(&gvk.group, &gvk.kind),
        };
        match is_namespaced {
            Some(true) => Scope::Namespaced,
            Some(false) => Scope::Cluster,
            None => self.scopes.get(&key(gvk)).copied().unwrap_or(guess(gvk)),
        }
    }

    pub fn place(&self, object: &mut NamedObject) {
        let (name, namespace) = (&object.name, self.namespace_of(&object.name));
        if namespace == name.namespace && !name.gvk.is_namespace() {
            return;
        }
        let Ok(mut value) = object.parse() else {
            return;
        };
        let Some(metadata) = map_at(&mut value["metadata"]) else {
            return;
        };
        match namespace {
            "" => metadata.remove("namespace"),
            _ => metadata.insert("namespace".into(), namespace.into()),
        };
        if name.gvk.is_namespace()
            && let Some(labels) = map_at(metadata.entry("labels").or_insert(Value::Null))
        {
            labels.insert(NAME_LABEL.into(), name.name.as_str().into());
        }
        *object = NamedObject::new(&value, object.raw.origin.clone());
    }
}

fn key(gvk: &Gvk) -> (String, String) {
    (gvk.group.clone(), gvk.kind.clone())
}

/// By convention, a ClusterIssuer is an Issuer for the whole cluster.
fn guess(gvk: &Gvk) -> Scope {
    match gvk.kind.strip_prefix("Cluster") {
        Some(rest) if rest.starts_with(char::is_uppercase) => Scope::LikelyCluster,
        _ => Scope::LikelyNamespaced,
    }
}

/// The group, the kind and the `spec` of each CRD.
fn crds(objects: &[NamedObject]) -> impl Iterator<Item = ((String, String), Value)> {
    let is_crd = |NamedObject { name, .. }: &&NamedObject| {
        name.gvk.group == "apiextensions.k8s.io" && name.gvk.kind == "CustomResourceDefinition"
    };
    let crds = objects.iter().filter(is_crd).flat_map(NamedObject::parse);
    crds.filter_map(|mut crd| {
        let spec = crd["spec"].take();
        let (group, kind) = (spec["group"].as_str()?, spec["names"]["kind"].as_str()?);
        Some(((group.to_owned(), kind.to_owned()), spec))
    })
}

fn plurals_in_crds(objects: &[NamedObject]) -> impl Iterator<Item = ((String, String), String)> {
    crds(objects)
        .filter_map(|(key, spec)| Some((key, spec["names"]["plural"].as_str()?.to_owned())))
}

fn scopes_in_crds(
    objects: &[NamedObject],
    if_cluster: Scope,
) -> impl Iterator<Item = ((String, String), Scope)> {
    crds(objects).map(move |(key, spec)| {
        let scope = if spec["scope"] == "Cluster" {
            if_cluster
        } else {
            Scope::Namespaced
        };
        (key, scope)
    })
}

/// The map that is there, or a new one in place of nothing.
fn map_at(value: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut()
}
