//! The order of a report's violations.

use std::{cmp::Ordering, sync::Arc};

use audit_core::{Object, Violation};
use flotilla_policy::PolicyId;

/// Violations arrive nearly sorted by object. Sorting by one key at a time keeps that order
/// within each policy, so that the sort by object has little left to do.
pub fn sort(violations: &mut [Violation]) {
    fn by<T>(a: &Arc<T>, b: &Arc<T>, compare: impl Fn(&T, &T) -> Ordering) -> Ordering {
        match Arc::ptr_eq(a, b) {
            true => Ordering::Equal,
            false => compare(a, b),
        }
    }
    fn rest(violation: &Violation) -> impl Ord {
        let object = &violation.object;
        (
            &violation.message,
            object.origin(),
            object.owner(),
            &violation.enforcement,
        )
    }
    let by_policy = |a: &Violation, b: &Violation| by(&a.policy, &b.policy, PolicyId::cmp);
    let by_object = |a: &Violation, b: &Violation| by(&a.object, &b.object, Object::cmp_names);
    violations.sort_by(by_policy);
    for of_policy in violations.chunk_by_mut(|a, b| by_policy(a, b).is_eq()) {
        of_policy.sort_by(by_object);
        for of_object in of_policy.chunk_by_mut(|a, b| by_object(a, b).is_eq()) {
            of_object.sort_by(|a, b| rest(a).cmp(&rest(b)));
        }
    }
}
