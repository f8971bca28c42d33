//! Sees to it that each constraint evaluates each object once, however often it is listed.

use std::{collections::HashMap, sync::Arc};

use policy_engine::Gvk;

/// The order in which API groups that serve the same object get to show it: core, as most authors
/// use it, then the rest, and last `extensions`, which only ever held older shapes.
pub fn group_order(gvk: &Gvk) -> (bool, &str) {
    (gvk.group == "extensions", &gvk.group)
}

/// What a sighting of an object leaves to do.
#[derive(Debug, PartialEq)]
pub struct Claim {
    /// The constraints that have not had it yet.
    pub constraints: Arc<[usize]>,
    pub first_sighting: bool,
}

/// The constraints that each object, by its identity, was already given to.
#[derive(Default)]
pub struct Claims(HashMap<Box<str>, Arc<[usize]>>);

impl Claims {
    /// `None` if the object was seen before, and by all of these `candidates`.
    pub fn claim(&mut self, identity: &str, candidates: &Arc<[usize]>) -> Option<Claim> {
        let Some(taken) = self.0.get_mut(identity) else {
            self.0.insert(identity.into(), candidates.clone());
            return Some(Claim {
                constraints: candidates.clone(),
                first_sighting: true,
            });
        };
        let constraints: Arc<[usize]> = candidates
            .iter()
            .copied()
            .filter(|candidate| !taken.contains(candidate))
            .collect();
        if constraints.is_empty() {
            return None;
        }
        *taken = taken.iter().chain(constraints.iter()).copied().collect();
        Some(Claim {
            constraints,
            first_sighting: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_constraint_gets_each_object_once() {
        let mut claims = Claims::default();
        let mut claim = |identity, candidates: &[usize]| {
            claims
                .claim(identity, &candidates.into())
                .map(|claim| (claim.constraints.to_vec(), claim.first_sighting))
        };
        assert_eq!(claim("a", &[0, 1]), Some((vec![0, 1], true)));
        assert_eq!(claim("a", &[0, 1]), None);
        assert_eq!(claim("a", &[1, 2]), Some((vec![2], false)));
        assert_eq!(claim("a", &[0, 2]), None);
        assert_eq!(claim("b", &[1, 2]), Some((vec![1, 2], true)));
    }

    #[test]
    fn core_comes_first_and_extensions_last() {
        let mut kinds = [
            "extensions/v1beta1",
            "networking.k8s.io/v1",
            "v1",
            "events.k8s.io/v1",
        ]
        .map(|version| Gvk::new(version, "K"));
        kinds.sort_by(|a, b| group_order(a).cmp(&group_order(b)));
        assert_eq!(
            kinds.map(|gvk| gvk.group),
            ["", "events.k8s.io", "networking.k8s.io", "extensions"]
        );
    }
}
