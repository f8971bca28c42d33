//! What is known of a review before its object is.

use policy_reads::Flow;

use crate::inputs::Fact;

/// What an audit leaves empty, as no request is under way.
pub fn of_audit(is_cel: bool) -> Vec<Fact> {
    let (nothing, empty) = (Flow::default, || Flow::string(""));
    let mut facts: Vec<Fact> = vec![
        (&["operation"], empty()),
        (&["userInfo"], Flow::list(nothing())),
        (&["oldObject"], nothing()),
        (&["options"], nothing()),
        (&["subResource"], nothing()),
        (&["requestSubResource"], nothing()),
        (&["resource", "group"], empty()),
        (&["resource", "version"], empty()),
        (&["resource", "resource"], empty()),
    ];
    // Kubernetes fills these for CEL.
    if !is_cel {
        facts.push((&["dryRun"], nothing()));
        facts.push((&["requestKind"], nothing()));
        facts.push((&["requestResource"], nothing()));
    }
    facts
}
