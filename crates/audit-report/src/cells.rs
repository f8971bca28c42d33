//! The parts of a violation that several formats write alike.

use std::path::Path;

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

/// The object, with its chart or overlay, as several of those may each have an object of that name.
pub fn object_via(violation: &Violation) -> String {
    match rendered_from(violation) {
        "" | "." => violation.object.to_string(),
        from => format!("{} (via {from})", violation.object),
    }
}

/// The path of the field at fault, or nothing.
pub fn field(violation: &Violation) -> String {
    let field = violation.field.as_ref();
    field.map(|it| it.path.to_string()).unwrap_or_default()
}
