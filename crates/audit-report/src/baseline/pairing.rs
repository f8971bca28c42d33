//! Finds the violations that two audits have in common.

use std::collections::HashMap;

use audit_core::Violation;

use super::IsWithin;
use crate::{identity::Identity, numbering::Numbering};

/// For each violation of either audit, whether the other audit has it too.
pub fn in_common<'a>(
    now: impl Iterator<Item = &'a Violation>,
    before: impl Iterator<Item = &'a Violation>,
    is_within: IsWithin,
) -> (Vec<bool>, Vec<bool>) {
    let (now, before) = (Vec::from_iter(now), Vec::from_iter(before));
    let mut identities = Numbering::new();
    let one = keys(now.iter().copied(), &mut identities);
    let other = keys(before.iter().copied(), &mut identities);
    let (mut known, mut remaining) = (found_in(&one, &other), found_in(&other, &one));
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
    for needs_same_file in [true, false] {
        for (index, is_known) in known.iter_mut().enumerate().filter(|(_, it)| !**it) {
            let Identity {
                policy,
                object,
                message,
            } = Identity::of(now[index]);
            let mut earlier = by_object.get(&(policy, object)).into_iter().flatten();
            let found = earlier.find(|(place, whole)| {
                (other[*place].is_replica || !remaining[*place])
                    && (!needs_same_file || other[*place].file == one[index].file)
                    && is_within(policy, &message, whole)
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
    is_replica: bool,
    /// How often its object has had this violation so far, counting this one.
    repeat: usize,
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
        // The identity holds the rest of the object's name.
        let repeat = repeats
            .entry((identity, &object.gvk.version, object.name(), file))
            .or_default();
        *repeat += 1;
        Key {
            identity,
            file,
            is_replica: object.owner().is_some(),
            repeat: *repeat,
        }
    };
    violations.map(key).collect()
}

/// For each of `keys`, whether `others` has it too. One replica stands for all of its workload's.
/// Other violations pair off, those of the same file first, so that a further copy is new.
fn found_in(keys: &[Key], others: &[Key]) -> Vec<bool> {
    let mut most_repeats: HashMap<usize, usize> = HashMap::new();
    let mut unpaired: HashMap<usize, usize> = HashMap::new();
    let mut unpaired_in_file: HashMap<(usize, Option<&str>), usize> = HashMap::new();
    for other in others {
        if other.is_replica {
            let most = most_repeats.entry(other.identity).or_default();
            *most = other.repeat.max(*most);
        } else {
            *unpaired.entry(other.identity).or_default() += 1;
            *unpaired_in_file
                .entry((other.identity, other.file))
                .or_default() += 1;
        }
    }
    let mut found = Vec::from_iter(keys.iter().map(|key| match key.is_replica {
        true => most_repeats.get(&key.identity) >= Some(&key.repeat),
        false => {
            take_one(unpaired_in_file.get_mut(&(key.identity, key.file)))
                && take_one(unpaired.get_mut(&key.identity))
        }
    }));
    for (key, found) in keys.iter().zip(&mut found) {
        *found = *found || (!key.is_replica && take_one(unpaired.get_mut(&key.identity)));
    }
    found
}

/// Lowers the count by one, and says whether there was one to take.
fn take_one(count: Option<&mut usize>) -> bool {
    count
        .filter(|count| **count > 0)
        .map(|count| *count -= 1)
        .is_some()
}
