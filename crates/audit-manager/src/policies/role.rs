//! Gatekeeper's kinds of document, and where a cluster serves them.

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
    /// A document that is not Gatekeeper's, and that a [`Query`](super::Query) asks for.
    Queried,
}

impl Role {
    /// Of one of Gatekeeper's kinds, in any version.
    pub fn of(gvk: &Gvk) -> Option<Self> {
        if gvk.group == CONSTRAINT_GROUP {
            return Some(Self::Constraint);
        }
        GatekeeperKind::of(gvk).map(|known| known.role)
    }
}

/// One of Gatekeeper's kinds other than a constraint.
#[derive(Debug)]
pub struct GatekeeperKind {
    pub role: Role,
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// Only those in Gatekeeper's namespace count.
    pub namespaced: bool,
}

const fn known(
    role: Role,
    api_version: &'static str,
    kind: &'static str,
    plural: &'static str,
) -> GatekeeperKind {
    GatekeeperKind {
        role,
        api_version,
        kind,
        plural,
        namespaced: matches!(role, Role::Config | Role::Connection),
    }
}

#[rustfmt::skip]
static KINDS: [GatekeeperKind; 10] = [
    known(Role::Template, "templates.gatekeeper.sh/v1", "ConstraintTemplate", "constrainttemplates"),
    known(Role::Config, "config.gatekeeper.sh/v1alpha1", "Config", "configs"),
    known(Role::SyncSet, "syncset.gatekeeper.sh/v1alpha1", "SyncSet", "syncsets"),
    known(Role::Expansion, "expansion.gatekeeper.sh/v1alpha1", "ExpansionTemplate", "expansiontemplate"),
    known(Role::Mutator, "mutations.gatekeeper.sh/v1", "Assign", "assign"),
    known(Role::Mutator, "mutations.gatekeeper.sh/v1", "AssignMetadata", "assignmetadata"),
    known(Role::Mutator, "mutations.gatekeeper.sh/v1", "ModifySet", "modifyset"),
    known(Role::Mutator, "mutations.gatekeeper.sh/v1alpha1", "AssignImage", "assignimage"),
    known(Role::Provider, "externaldata.gatekeeper.sh/v1beta1", "Provider", "providers"),
    known(Role::Connection, "connection.gatekeeper.sh/v1alpha1", "Connection", "connections"),
];

impl GatekeeperKind {
    pub fn templates() -> &'static Self {
        &KINDS[0]
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        KINDS.iter()
    }

    pub fn of(gvk: &Gvk) -> Option<&'static Self> {
        KINDS.iter().find(|known| {
            known.kind == gvk.kind && known.api_version.split('/').next() == Some(&gvk.group)
        })
    }
}
