//! Whether a constraint's rules can fire in an audit, which has no request.

use policy_reads::ReadSet;

/// What keeps a constraint's rules from firing in an audit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Firing {
    /// Nothing that is known.
    Possible,
    /// It reads what only admission has, and the effect of that is not known.
    Undecided,
    /// Some rules need what only admission has.
    PartlyAtAdmission,
    /// All rules do.
    OnlyAtAdmission,
    /// No rule can fire with these parameters, not even at admission.
    Never,
    /// It reads this field of the review, which no review has.
    UnknownField(String),
}

/// The fields of a review that an audit fills too.
const FILLED: [&str; 7] = [
    "object",
    "kind",
    "name",
    "namespace",
    "namespaceObject",
    "uid",
    "_unstable",
];
/// The fields of a review that only a webhook can fill.
const ADMISSION_ONLY: [&str; 10] = [
    "operation",
    "userInfo",
    "oldObject",
    "options",
    "dryRun",
    "subResource",
    "resource",
    "requestKind",
    "requestResource",
    "requestSubResource",
];

/// Those of them that the code reads, or may.
pub(super) fn admission_only(is_cel: bool, reads: impl Fn(&str) -> bool) -> Vec<&'static str> {
    // Kubernetes copies the kind to `requestKind` for CEL.
    let is_empty = |field: &&str| !(is_cel && *field == "requestKind");
    let fields = ADMISSION_ONLY.into_iter().filter(is_empty);
    fields.filter(|field| reads(field)).collect()
}

impl Firing {
    /// `in_audit` counts the rules that may fire while the fields `missed` are empty.
    pub(super) fn new(
        read_set: &ReadSet,
        missed: &[&str],
        names_create: bool,
        in_audit: impl FnOnce() -> Option<usize>,
    ) -> Self {
        let is_unknown = |it: &&str| !FILLED.contains(it) && !ADMISSION_ONLY.contains(it);
        if let Some(field) = read_set.review.named_fields().find(is_unknown) {
            return Self::UnknownField(field.to_owned());
        }
        let in_audit = (!missed.is_empty()).then(in_audit).flatten();
        match (in_audit, read_set.live_rules) {
            (_, Some(0)) => Self::Never,
            (Some(0), Some(_)) => Self::OnlyAtAdmission,
            (Some(fewer), Some(all)) if fewer < all => Self::PartlyAtAdmission,
            // An exception for updates or deletions takes nothing from an audit.
            _ if missed.is_empty() || (missed == ["operation"] && !names_create) => Self::Possible,
            _ => Self::Undecided,
        }
    }
}
