//! Judges files against a cluster's policies, Namespaces and inventory: `--against-cluster`.
//!
//! The files may come from a pull request. So their objects take the place of the cluster's in the
//! inventory, but never as a Namespace or as a policy's parameters.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use audit_core::{Plan, Role, Warning};
use flotilla_policy::{Gvk, KnownKind, ObjectRef, ProposedNamespaces, pod_security::has_pod};
use serde_json::Value;

use crate::{
    cluster::{self, Api, ApiError, Audited, Discovery, Lister},
    files::{self, Placement},
    once::{NamedObject, Once, Outcome},
    policies::{Document, Found, Policies, Query, unreadable_labels},
};

/// The cluster that files are judged against.
pub struct Against {
    pub api: Api,
    discovery: Discovery,
    /// The Namespaces of the files that could not be read, and why.
    unreadable: BTreeMap<String, ApiError>,
}

impl Against {
    pub async fn discover(api: Api) -> anyhow::Result<Self> {
        let discovery = Discovery::run(&api, |_| true).await;
        Ok(Self {
            discovery: discovery.context("cannot discover the cluster's kinds")?,
            api,
            unreadable: BTreeMap::new(),
        })
    }

    pub fn served(&self) -> Vec<KnownKind> {
        self.discovery.known_kinds()
    }

    /// Adds the cluster's Namespaces of these objects as their context. A Namespace among the objects
    /// is then only audited, unless the cluster has none of its name.
    pub async fn add_namespaces(&mut self, objects: &mut Vec<NamedObject>) -> ProposedNamespaces {
        let is_trusted = |it: &&NamedObject| it.raw.role == Role::Context;
        let trusted = objects.iter().filter(is_trusted);
        let trusted = trusted.filter_map(|it| Some((it.name.name.clone(), it.parse().ok()?)));
        let mut known = BTreeMap::<String, Value>::from_iter(trusted);
        let mut names = BTreeSet::from_iter(objects.iter().map(|it| match &it.name {
            name if name.gvk.is_namespace() => name.name.clone(),
            name => name.namespace.clone(),
        }));
        names.retain(|name| !known.contains_key(name));
        let mut absent = BTreeSet::new();
        for (name, reply) in cluster::find_namespaces(&self.api, names).await {
            match reply {
                Ok(Some(namespace)) => {
                    let mut context = NamedObject::new(&namespace, None);
                    context.raw.role = Role::Context;
                    objects.push(context);
                    known.insert(name, namespace);
                }
                Ok(None) => drop(absent.insert(name)),
                Err(error) => drop(self.unreadable.insert(name, error)),
            }
        }

        let mut proposed = ProposedNamespaces::new();
        for NamedObject { name, raw } in objects {
            if !name.gvk.is_namespace() || raw.role != Role::Any || absent.contains(&name.name) {
                continue;
            }
            raw.role = Role::Subject;
            let document = serde_json::from_slice(&raw.json).unwrap_or_default();
            if let Some(stored) = known.get_mut(&name.name)
                && apply(&document, stored)
            {
                proposed.insert(name.name.clone(), stored.clone().into());
            }
        }
        proposed
    }

    /// Answers a query for the Namespaces' labels with both the cluster's and the files'.
    pub fn labels(&self, query: &Query, objects: &[NamedObject]) -> Found {
        let mut found = Found::NOTHING;
        let namespaces = objects.iter().filter(|it| it.name.gvk.is_namespace());
        for (place, object) in namespaces.enumerate() {
            if let Some(value) = object.parse().ok().and_then(|it| query.narrow(it)) {
                let key = (place.to_string(), object.name.name.clone());
                let origin = object.raw.origin.clone();
                found.documents.insert(key, Document { value, origin });
            }
        }
        let workloads = objects.iter().filter(|it| has_pod(&it.name.gvk));
        for name in BTreeSet::from_iter(workloads.map(|it| &it.name.namespace)) {
            let error = self.unreadable.get(name);
            (found.gaps).extend(error.map(|error| unreadable_labels(name, error)));
        }
        found
    }

    /// `kinds` are those of the objects.
    pub fn plan(&self, policies: &Policies, kinds: Vec<KnownKind>) -> Plan {
        // A later entry decides what a policy matches, and no server converts a file's object.
        policies.plan_for([self.served(), kinds].concat(), true)
    }

    pub async fn audit(
        &self,
        mut plan: Plan,
        policies: &Policies,
        mut objects: Vec<NamedObject>,
        page_size: u32,
        once: Once,
    ) -> anyhow::Result<Outcome> {
        let names = Vec::from_iter(objects.iter().map(|it| it.name.clone()));
        if once.subject.is_some() {
            objects.retain(|it| it.raw.role != Role::Subject);
        }
        let pages = files::add_to_plan(&mut plan, objects, &once, |plan, _| {
            cluster::plan::add_inventory(plan, &self.discovery, policies);
        });
        let lister = Lister {
            api: &self.api,
            discovery: &self.discovery,
            page_size,
            audited: Audited::given(pages, &names),
        };
        lister.audit(plan, once).await
    }
}

/// Lays a document's labels and annotations over a stored object's, and tells whether any changed.
/// Those that the document lacks stay, as somebody else may have set them.
fn apply(document: &Value, stored: &mut Value) -> bool {
    let before = stored.clone();
    for field in ["labels", "annotations"] {
        let entries = document["metadata"][field].as_object();
        for (key, value) in entries.into_iter().flatten() {
            stored["metadata"][field][key] = value.clone();
        }
    }
    *stored != before
}

/// Keeps the objects that a policy could take for its parameters out of the inventory, and says so.
/// They are those of a binding's `paramRef`, and those that a lookup names by a constant.
pub fn withhold_parameters(
    objects: &mut [NamedObject],
    policies: &mut Policies,
    placement: &Placement,
) {
    for (id, loaded) in &policies.loaded {
        let field = |key: &str| loaded.parameters[key].as_str().unwrap_or_default();
        let bound = loaded.parameter_query.iter();
        let bound = bound.map(|query| (query.clone(), field("namespace"), field("name")));
        let looked_up = loaded.fixed_lookups.iter().map(|it| {
            let gvk = Gvk::new(&it.resource.api_version, &it.resource.plural);
            (Query::all(gvk), &*it.namespace, &*it.name)
        });
        let wanted = Vec::from_iter(bound.chain(looked_up));
        let is_parameter = |object: &ObjectRef| {
            wanted.iter().any(|(query, namespace, name)| {
                // A lookup of a cluster-scoped kind ignores its namespace.
                (object.namespace.is_empty() || ["", &object.namespace].contains(namespace))
                    && ["", &object.name].contains(name)
                    && placement.is_asked_for(query, &object.gvk)
            })
        };
        let mut first = None;
        for NamedObject { name, raw } in &mut *objects {
            if raw.role != Role::Context && is_parameter(name) {
                raw.role = Role::Subject;
                first.get_or_insert(name.to_string());
            }
        }
        policies.plan.coverage.warnings.extend(first.map(|name| {
            Warning::about(
                id,
                format!("it takes no parameters from the audited files, such as {name}"),
            )
        }));
    }
}
