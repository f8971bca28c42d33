//! An object that two API groups serve counts once, and each policy sees it once.
//!
//! Kinds of one name are *views* that may show the same objects. A policy sees an object in the
//! first view that it matches and that has the object, by its name and UID.

use flotilla_policy::Gvk;

use crate::object::Object;

/// The order of views: core first, as most authors use it, and `extensions` last, as that group only
/// ever held older shapes.
pub fn group_order(gvk: &Gvk) -> (bool, &str) {
    (gvk.group == "extensions", &gvk.group)
}

/// Whether `one` may show the objects of `other` before that does.
pub fn is_earlier_view(one: &Gvk, other: &Gvk) -> bool {
    one.kind == other.kind && group_order(one) < group_order(other)
}

/// What is equal for two views of one object. `None` if it has no UID, and so no other view.
pub fn identity(object: &Object) -> Option<[&str; 3]> {
    (!object.uid().is_empty()).then(|| [object.namespace(), object.name(), object.uid()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_comes_first_and_extensions_last() {
        let versions = [
            "extensions/v1beta1",
            "networking.k8s.io/v1",
            "v1",
            "events.k8s.io/v1",
        ];
        let mut kinds = versions.map(|version| Gvk::new(version, "K"));
        kinds.sort_by(|a, b| group_order(a).cmp(&group_order(b)));
        assert_eq!(
            kinds.map(|gvk| gvk.group),
            ["", "events.k8s.io", "networking.k8s.io", "extensions"]
        );
    }
}
