//! What a policy does with strings that it compares, and with strings that are known.

use std::rc::Rc;

use super::{Flow, ReadSet, Trace, flow::Place, may_hold_name, raise};
use crate::{Detail, Test};

/// How many calls on known strings one analysis makes, and the longest result that it follows.
const MAX_CALLS: usize = 1000;
const MAX_TEXT: usize = 256;

impl Trace {
    /// Notes that the two are compared for equality.
    pub fn equate(&mut self, one: &Flow, other: &Flow) -> Flow {
        let both = one.clone().or(other.clone());
        // What is equal to a computed string, or to a value that is read whole, cannot be listed.
        match both.is_input_or_known() && both.places.iter().all(is_testable) {
            true => self.test(&both, Test::Equals, &both.known_part()),
            false => self.consume(&both),
        }
    }

    /// Notes that the strings in `subject` are tested against those in `others`.
    pub fn test(&mut self, subject: &Flow, test: Test, others: &Flow) -> Flow {
        // A language may hold bytes that are no UTF-8 in a form of its own.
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

    /// All that `call` gives for arguments that are known strings, if it gives something for each.
    pub fn call_on_known(
        &mut self,
        arguments: &[Flow],
        call: impl Fn(&[Rc<str>]) -> Option<Flow>,
    ) -> Option<Flow> {
        let mut calls = vec![Vec::new()];
        for argument in arguments {
            let texts = argument.only_strings().filter(|it| !it.is_empty())?;
            self.calls += calls.len() * texts.len();
            if self.calls > MAX_CALLS {
                return None;
            }
            let longer = |call: &Vec<Rc<str>>| {
                let with = |text| call.iter().chain([text]).cloned().collect();
                Vec::from_iter(texts.iter().map(with))
            };
            calls = calls.iter().flat_map(longer).collect();
        }
        let is_short = |result: &Flow| result.strings.iter().all(|it| it.len() <= MAX_TEXT);
        calls.iter().map(|it| call(it).filter(is_short)).collect()
    }
}

/// Only the object has a fingerprint of this kind, and its name may be a stand-in.
fn is_testable(place: &Place) -> bool {
    let start = place.iter().take(2).map(Option::as_deref);
    start.eq([Some(ReadSet::REVIEW), Some("object")]) && !may_hold_name(place)
}
