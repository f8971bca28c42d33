//! Finds the values of which a policy learns only the answers to some tests.

use super::{Flow, ReadSet, Trace, flow::Place, may_hold_name, raise};
use crate::{Detail, Test};

impl Trace {
    /// Notes that the two are compared for equality.
    pub fn equate(&mut self, one: &Flow, other: &Flow) -> Flow {
        let both = one.clone().or(other.clone());
        // A fingerprint tells only whether a value equals a known string or another tested value.
        if !(both.is_input_or_known() && both.places.iter().all(is_testable)) {
            return self.consume(&both);
        }
        let known = both.strings.iter().map(|it| Flow::string(it)).collect();
        self.test(&both, Test::Equals, &known)
    }

    /// Notes that the strings in `subject` are tested against those in `others`.
    pub fn test(&mut self, subject: &Flow, test: Test, others: &Flow) -> Flow {
        // Only ASCII is sure to be held as it is: Rego encodes the bytes that are no UTF-8.
        let known = others.known_strings().filter(|known| {
            self.tests.len() + known.len() <= Test::MAX_COUNT
                && known.iter().all(|it| it.is_ascii())
        });
        let mut rest = subject.clone();
        if let Some(known) = known {
            for place in rest.places.extract_if(.., is_testable) {
                self.mark(&place, Detail::Outline);
                raise(&mut self.tested, &place, Detail::Whole);
                self.tests.extend(known.iter().map(|it| (test, it.clone())));
            }
        }
        self.consume(others);
        self.consume(&rest)
    }
}

/// Only the object has a fingerprint of this kind, and its name may be a stand-in.
fn is_testable(place: &Place) -> bool {
    let start = place.iter().take(2).map(Option::as_deref);
    start.eq([Some(ReadSet::REVIEW), Some("object")]) && !may_hold_name(place)
}
