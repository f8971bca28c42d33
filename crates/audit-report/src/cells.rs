//! The parts of a violation that several formats write alike.

use std::{collections::BTreeSet, path::Path};

use audit_core::Violation;

/// Its action, with a mark if its message is that of an error in the policy.
pub fn label(violation: &Violation) -> String {
    let mark = if violation.is_error {
        " (policy error)"
    } else {
        ""
    };
    format!("{}{mark}", violation.enforcement)
}

/// `file:line` of the violation, or nothing. The chart or the overlay follows, unless it holds the file.
pub fn place(violation: &Violation) -> String {
    let Some(origin) = violation.origin() else {
        return String::new();
    };
    match origin.rendered_from() {
        Some(from) if from != "." && !Path::new(&*origin.file).starts_with(from) => {
            format!("{origin} (via {from})")
        }
        _ => origin.to_string(),
    }
}

/// The chart or the overlay that the object was rendered from, or nothing.
pub fn rendered_from(violation: &Violation) -> &str {
    let origin = violation.origin();
    origin.and_then(|it| it.rendered_from()).unwrap_or_default()
}

/// The file and the line of the violation, which several charts or overlays may share.
pub fn line(violation: &Violation) -> Option<(&str, usize)> {
    violation.origin().map(|it| (&*it.file, it.line))
}

/// The [`place`] of the first violation, with the chart or the overlay of each on that line.
pub fn shared_place(violations: &[&Violation]) -> String {
    let first = violations[0];
    let there = violations.iter().filter(|it| line(it) == line(first));
    let renderings = BTreeSet::from_iter(there.map(|it| rendered_from(it)));
    match first.origin() {
        Some(origin) if renderings.len() > 1 => format!("{origin} ({})", via(renderings)),
        _ => place(first),
    }
}

/// The object of these violations, with their charts or overlays, as several of those may each have
/// an object of that name.
pub fn object_via(violations: &[&Violation]) -> String {
    let object = &violations[0].object;
    let renderings = BTreeSet::from_iter(violations.iter().map(|it| rendered_from(it)));
    match (renderings.len(), rendered_from(violations[0])) {
        (1, "" | ".") => object.to_string(),
        _ => format!("{object} ({})", via(renderings)),
    }
}

/// `via east, west`. The empty name stands for the file as it is written.
fn via(mut renderings: BTreeSet<&str>) -> String {
    let alone = match renderings.remove("") {
        true => "alone and ",
        false => "",
    };
    format!("{alone}via {}", Vec::from_iter(renderings).join(", "))
}

/// The path of the field at fault, or nothing.
pub fn field(violation: &Violation) -> String {
    let field = violation.field.as_ref();
    field.map(|it| it.path.to_string()).unwrap_or_default()
}
