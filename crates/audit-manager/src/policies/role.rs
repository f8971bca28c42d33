//! The kinds of policy document, and where a cluster serves them.

use flotilla_policy::{Gvk, gatekeeper::CONSTRAINT_GROUP};

/// The version of constraints that logs, Events and reports name.
pub const CONSTRAINT_VERSION: &str = "v1beta1";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Template,
    Constraint,
    Config,
    SyncSet,
    Expansion,
    Mutator,
    Provider,
    Connection,
}

impl Role {
    /// In any version.
    pub fn of(gvk: &Gvk) -> Option<Self> {
        if gvk.group == CONSTRAINT_GROUP {
            return Some(Self::Constraint);
        }
        Source::of(gvk).map(|source| source.role)
    }
}

/// A kind of policy document other than a constraint.
#[derive(Debug)]
pub struct Source {
    pub role: Role,
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// Only those in Gatekeeper's namespace count.
    pub namespaced: bool,
}

const fn source(
    role: Role,
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> Source {
    Source {
        role,
        api_version,
        kind,
        plural,
        namespaced: matches!(role, Role::Config | Role::Connection),
    }
}

#[rustfmt::skip]
static SOURCES: [Source; 10] = [
    source(Role::Template, "templates.gatekeeper.sh/v1", "ConstraintTemplate", "constrainttemplates"),
    source(Role::Config, "config.gatekeeper.sh/v1alpha1", "Config", "configs"),
    source(Role::SyncSet, "syncset.gatekeeper.sh/v1alpha1", "SyncSet", "syncsets"),
    source(Role::Expansion, "expansion.gatekeeper.sh/v1alpha1", "ExpansionTemplate", "expansiontemplate"),
    source(Role::Mutator, "mutations.gatekeeper.sh/v1", "Assign", "assign"),
    source(Role::Mutator, "mutations.gatekeeper.sh/v1", "AssignMetadata", "assignmetadata"),
    source(Role::Mutator, "mutations.gatekeeper.sh/v1", "ModifySet", "modifyset"),
    source(Role::Mutator, "mutations.gatekeeper.sh/v1alpha1", "AssignImage", "assignimage"),
    source(Role::Provider, "externaldata.gatekeeper.sh/v1beta1", "Provider", "providers"),
    source(Role::Connection, "connection.gatekeeper.sh/v1alpha1", "Connection", "connections"),
];

impl Source {
    pub fn templates() -> &'static Self {
        &SOURCES[0]
    }

    pub fn all(
        with_expansions: bool,
        with_connection: bool,
    ) -> impl Iterator<Item = &'static Self> {
        SOURCES.iter().filter(move |source| match source.role {
            Role::Expansion | Role::Mutator => with_expansions,
            Role::Connection => with_connection,
            _ => true,
        })
    }

    pub fn of(gvk: &Gvk) -> Option<&'static Self> {
        SOURCES.iter().find(|source| {
            source.kind == gvk.kind && source.api_version.split('/').next() == Some(&gvk.group)
        })
    }
}
