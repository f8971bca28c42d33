//! The parts of a violation that several formats write alike.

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

/// `file:line` of the violation, or nothing.
pub fn place(violation: &Violation) -> String {
    let origin = violation.origin();
    origin.map(ToString::to_string).unwrap_or_default()
}

/// The path of the field at fault, or nothing.
pub fn field(violation: &Violation) -> String {
    let field = violation.field.as_ref();
    field.map(|it| it.path.to_string()).unwrap_or_default()
}
