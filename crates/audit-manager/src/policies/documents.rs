//! Policy documents, sorted by what they are and not yet checked.

use std::{collections::BTreeMap, time::Instant};

use audit_core::{Gap, Reason, Warning};
use flotilla_policy::{Gvk, ObjectRef, PolicyId, pod_security::Version};
use serde_json::Value;

use super::{
    document::Document,
    query::{Found, Query},
    role::Role,
};

#[derive(Debug, Default)]
pub struct Documents {
    /// When the controller last had to list any of them anew. etcd may have been restored before
    /// that, so what was written earlier may be gone.
    pub relisted: Option<Instant>,
    /// By name, in lower case.
    pub templates: BTreeMap<String, Document>,
    pub constraints: BTreeMap<PolicyId, Document>,
    pub config: Option<Document>,
    pub sync_sets: BTreeMap<String, Document>,
    pub expansions: BTreeMap<String, Document>,
    /// By `Kind/name`.
    pub mutators: BTreeMap<String, Document>,
    pub providers: BTreeMap<String, Document>,
    pub connections: BTreeMap<String, Document>,
    /// The documents that are not Gatekeeper's.
    pub queried: BTreeMap<Query, Found>,
    /// The API server's. `None` for files, and if no source needs it.
    pub server_version: Option<Version>,
    /// Mutators, Providers or Connections that could not be listed. Only what uses them suffers.
    pub unreadable: BTreeMap<Role, Gap>,
    /// Templates, Config, SyncSets or ExpansionTemplates that could not be listed. No audit can run.
    pub blockers: Vec<Gap>,
    /// Other policies that are not here. The rest can run.
    pub missed: Vec<Gap>,
    /// Mutators and Providers that another file has replaced, which matters only if any is used.
    pub duplicates: Vec<Gap>,
    pub warnings: Vec<Warning>,
}

impl Documents {
    /// What a query has found. One that no source has made finds nothing.
    pub fn found(&self, query: &Query) -> &Found {
        static NOTHING: Found = Found::NOTHING;
        self.queried.get(query).unwrap_or(&NOTHING)
    }

    /// Notes that a kind could not be listed.
    pub fn add_unreadable(&mut self, role: Role, gap: Gap) {
        match role {
            Role::Constraint | Role::Queried => self.missed.push(gap),
            Role::Mutator | Role::Provider | Role::Connection => {
                self.unreadable.entry(role).or_insert(gap);
            }
            Role::Template | Role::Config | Role::SyncSet | Role::Expansion => {
                self.blockers.push(gap)
            }
        }
    }

    /// Adds the cluster's documents of one kind. One that could not be parsed is a gap.
    pub fn add_listed(
        &mut self,
        role: Role,
        gvk: &Gvk,
        objects: Vec<Result<Value, String>>,
        namespace: &str,
    ) {
        let document = |value| Document {
            value,
            origin: None,
        };
        for object in objects {
            match object.map_err(|error| Gap::new(Reason::ObjectUnreadable, gvk, error)) {
                Ok(value) => self.add(role, document(value), namespace),
                Err(gap) => self.missed.push(gap),
            }
        }
    }

    /// Adds a document in place of any of the same name. `namespace` is where the Config must be.
    pub fn add(&mut self, role: Role, document: Document, namespace: &str) {
        let object = ObjectRef::of(&document.value);
        let added = document.clone();
        let (kind, name) = (object.gvk.kind.clone(), object.name.clone());
        let replaced = match role {
            Role::Template
                if added.is_stub() && self.templates.contains_key(&name.to_lowercase()) =>
            {
                None
            }
            Role::Template => self.templates.insert(name.to_lowercase(), document),
            Role::Constraint => self.constraints.insert(PolicyId::new(kind, name), document),
            // Each goes to the query that asks for it.
            Role::Queried => None,
            Role::SyncSet => self.sync_sets.insert(name, document),
            Role::Expansion => self.expansions.insert(name, document),
            Role::Mutator => self.mutators.insert(document.id(), document),
            Role::Provider => self.providers.insert(name, document),
            Role::Connection => self.connections.insert(name, document),
            Role::Config if name == "config" && ["", namespace].contains(&&*object.namespace) => {
                self.config.replace(document)
            }
            Role::Config => {
                let message =
                    format!("{object} is ignored: only the Config {namespace}/config counts");
                self.warnings.push(Warning::general(message));
                None
            }
        };
        (self.warnings).extend(replaced.as_ref().and_then(|it| it.replacement_by(&added)));
        let replaced = replaced.filter(|it| role != Role::Template || !it.is_stub());
        if let Some(gap) = replaced.and_then(|it| it.conflict_with(&added)) {
            match role {
                Role::Config | Role::SyncSet | Role::Connection => {
                    self.warnings.push(Warning::general(gap.to_string()))
                }
                Role::Mutator | Role::Provider => self.duplicates.push(gap),
                _ => self.missed.push(gap),
            }
        }
    }
}
