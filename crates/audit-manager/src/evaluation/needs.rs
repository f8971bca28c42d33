//! What the policies need to know about a kind.

use std::sync::LazyLock;

use policy_engine::{Gvk, Projection, Reads, Twins};

use crate::policies::Policies;

/// Whether memos, indexes and projections are off, which gives the results to compare theirs with.
pub fn is_plain() -> bool {
    static PLAIN: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("FLOTILLA_AUDIT_PLAIN").is_some_and(|set| set == "1"));
    *PLAIN
}

/// What these constraints can read of an object of this kind, or of what it generates.
pub fn audit_reads(policies: &Policies, gvk: &Gvk, constraints: &[usize]) -> Reads {
    let mut reads = least_reads();
    for constraint in constraints
        .iter()
        .map(|index| &policies.constraints[*index])
    {
        if constraint.may_match(gvk, true) || constraint.may_match(gvk, false) {
            reads.merge(constraint.reads());
        }
    }
    if let Some(implied) = policies.implied(gvk) {
        reads.merge(&implied.reads);
    }
    reads
}

/// The constraints that read `data.inventory`.
pub fn inventory_readers(policies: &Policies) -> Vec<usize> {
    policies.select(|constraint| {
        constraint.enforcement().applies() && constraint.template().reads_inventory()
    })
}

/// What any constraint can read of an object of this kind in `data.inventory`.
pub fn inventory_reads(policies: &Policies, gvk: &Gvk) -> Reads {
    let mut reads = least_reads();
    for reader in inventory_readers(policies) {
        if let Some(more) = policies.constraints[reader].inventory_reads(gvk) {
            reads.merge(&more);
        }
    }
    reads
}

/// Whether the constraint's result for an object of this kind can depend on its Namespace.
pub fn reads_namespace(policies: &Policies, gvk: &Gvk, constraint: usize) -> bool {
    policies.constraints[constraint].reads_namespace()
        || policies.implied(gvk).is_some_and(|implied| {
            implied.reads_namespace && implied.constraints.contains(&constraint)
        })
}

/// What these constraints can read of an object's Namespace. Mutators read only its labels.
pub fn namespace_reads(policies: &Policies, constraints: &[usize]) -> Reads {
    let mut reads = least_reads();
    for constraint in constraints {
        reads.merge(&policies.constraints[*constraint].namespace_reads());
    }
    reads
}

/// Whether the constraint's result for an object of this kind can change while nothing in the cluster does.
pub fn is_volatile(policies: &Policies, gvk: &Gvk, constraint: usize) -> bool {
    policies.constraints[constraint].is_volatile()
        || policies
            .implied(gvk)
            .is_some_and(|implied| implied.is_volatile && implied.constraints.contains(&constraint))
}

/// The same projection, stored as its difference from a twin.
pub fn share(twins: &Twins, projection: Projection) -> Projection {
    if is_plain() {
        projection
    } else {
        twins.share(projection)
    }
}

fn least_reads() -> Reads {
    if is_plain() {
        Reads::whole()
    } else {
        Reads::default()
    }
}
