//! Finds the violations that two audits have in common.

use std::collections::{HashMap, HashSet};

use audit_core::Violation;

use super::Baseline;
use crate::{identity::Identity, numbering::Numbering};

/// For each violation of either audit, whether the other audit has it too.
pub fn in_common<'a>(
    now: impl Iterator<Item = &'a Violation>,
    before: impl Iterator<Item = &'a Violation>,
    baseline: &Baseline,
) -> (Vec<bool>, Vec<bool>) {
    let (now, before) = (Vec::from_iter(now), Vec::from_iter(before));
    let mut identities = Numbering::new();
    let one = keys(now.iter().copied(), &mut identities);
    let other = keys(before.iter().copied(), &mut identities);
    let (mut known, mut remaining) = (found_in(&one, &other), found_in(&other, &one));
    if !baseline.names_renderings {
        extend_to_renderings(&one, &mut known);
    }
    if !known.contains(&false) {
        return (known, remaining);
    }

    // What is left of a violation that was partly fixed pairs with that violation.
    let mut by_object = HashMap::<_, Vec<_>>::new();
    for (place, violation) in before.iter().enumerate() {
        if other[place].is_replica || !remaining[place] {
            let Identity {
                policy,
                object,
                message,
            } = Identity::of(violation);
            by_object
                .entry((policy, object))
                .or_default()
                .push((place, message));
        }
    }
    for scope in SCOPES {
        for (index, is_known) in known.iter_mut().enumerate().filter(|(_, it)| !**it) {
            let Identity {
                policy,
                object,
                message,
            } = Identity::of(now[index]);
            let mut earlier = by_object.get(&(policy, object)).into_iter().flatten();
            let found = earlier.find(|(place, whole)| {
                (other[*place].is_replica || !remaining[*place])
                    && other[*place].within(scope) == one[index].within(scope)
                    && (baseline.is_within)(policy, &message, whole)
            });
            if let Some((place, _)) = found {
                (*is_known, remaining[*place]) = (true, true);
            }
        }
    }
    (known, remaining)
}

/// What the comparison needs of one violation.
struct Key<'a> {
    /// The number of its [`Identity`].
    identity: usize,
    file: Option<&'a str>,
    /// Its chart or overlay.
    rendering: Option<&'a str>,
    is_replica: bool,
    /// How often its object has had this violation so far, counting this one.
    repeat: usize,
}

/// What two violations must share, besides their identity, to pair off.
#[derive(Clone, Copy)]
enum Scope {
    FileAndRendering,
    File,
    Anywhere,
}

/// The nearest pair off first, so that it is the further copy that is new.
const SCOPES: [Scope; 3] = [Scope::FileAndRendering, Scope::File, Scope::Anywhere];

impl<'a> Key<'a> {
    fn within(&self, scope: Scope) -> [Option<&'a str>; 2] {
        match scope {
            Scope::FileAndRendering => [self.file, self.rendering],
            Scope::File => [self.file, None],
            Scope::Anywhere => [None, None],
        }
    }
}

fn keys<'a>(
    violations: impl Iterator<Item = &'a Violation>,
    identities: &mut Numbering<Identity<'a>>,
) -> Vec<Key<'a>> {
    let mut repeats = HashMap::new();
    let key = |violation: &'a Violation| {
        let object = &violation.object;
        let identity = identities.number(Identity::of(violation));
        let file = violation.origin().map(|origin| &*origin.file);
        let rendering = violation.origin().and_then(|origin| origin.rendered_from());
        // The identity holds the rest of the object's name.
        let repeat = repeats
            .entry((
                identity,
                &object.gvk.version,
                object.name(),
                rendering.or(file),
            ))
            .or_default();
        *repeat += 1;
        Key {
            identity,
            file,
            rendering,
            is_replica: object.owner().is_some(),
            repeat: *repeat,
        }
    };
    violations.map(key).collect()
}

/// For each of `keys`, whether `others` has it too. One replica stands for all of its workload's.
/// Other violations pair off.
fn found_in(keys: &[Key], others: &[Key]) -> Vec<bool> {
    let mut most_repeats: HashMap<usize, usize> = HashMap::new();
    let mut unpaired = SCOPES.map(|_| HashMap::<_, usize>::new());
    for other in others {
        if other.is_replica {
            let most = most_repeats.entry(other.identity).or_default();
            *most = other.repeat.max(*most);
        } else {
            for (scope, counts) in SCOPES.into_iter().zip(&mut unpaired) {
                *counts
                    .entry((other.identity, other.within(scope)))
                    .or_default() += 1;
            }
        }
    }
    let has_replica =
        |key: &Key| key.is_replica && most_repeats.get(&key.identity) >= Some(&key.repeat);
    let mut found = Vec::from_iter(keys.iter().map(has_replica));
    for narrowest in 0..SCOPES.len() {
        for (key, found) in keys.iter().zip(&mut found) {
            // A pair is also gone from each wider scope.
            let mut scopes = SCOPES.into_iter().zip(&mut unpaired).skip(narrowest);
            *found = *found
                || (!key.is_replica
                    && scopes.all(|(scope, counts)| {
                        take_one(counts.get_mut(&(key.identity, key.within(scope))))
                    }));
        }
    }
    found
}

/// Takes a violation that is known in one place as known in every chart and overlay.
fn extend_to_renderings(keys: &[Key], known: &mut [bool]) {
    let paired = keys.iter().zip(&*known).filter(|(_, is_known)| **is_known);
    let paired = HashSet::<_>::from_iter(paired.map(|(key, _)| (key.identity, key.repeat)));
    for (key, is_known) in keys.iter().zip(known) {
        *is_known |= key.rendering.is_some() && paired.contains(&(key.identity, key.repeat));
    }
}

/// Lowers the count by one, and says whether there was one to take.
fn take_one(count: Option<&mut usize>) -> bool {
    count
        .filter(|count| **count > 0)
        .map(|count| *count -= 1)
        .is_some()
}
