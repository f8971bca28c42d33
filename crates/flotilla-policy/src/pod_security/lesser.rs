//! Compares two messages of [`Findings`](super::findings::Findings), for a baseline.

use std::collections::BTreeSet;

/// Whether both messages are of one control, and `before` names every fault that `now` names.
pub fn is_within(now: &str, before: &str) -> bool {
    (faults(now).zip(faults(before))).is_some_and(|(now, before)| now.is_subset(&before))
}

/// Each fault, as its control, field, value, and the kind and the name of the part that has it.
fn faults(message: &str) -> Option<BTreeSet<[&str; 5]>> {
    let (control, clauses) = message.split_once(": ")?;
    let mut faults = BTreeSet::new();
    for clause in clauses.split("; ") {
        let (fault, parts) = clause.rsplit_once(" for ")?;
        let ((field, fault), (noun, names)) = (fault.split_once(' ')?, parts.split_once(' ')?);
        // A port's place in its list changes when another is added.
        let field = if field.starts_with("ports[") {
            "ports"
        } else {
            field
        };
        let values = match fault.strip_prefix("has ") {
            Some(list) => list.split(", ").collect(),
            None => vec![fault],
        };
        let noun = noun.trim_end_matches('s');
        for name in names.split(", ") {
            faults.extend(
                values
                    .iter()
                    .map(|value| [control, field, *value, noun, name]),
            );
        }
    }
    Some(faults)
}
