//! Follows calls whose arguments are known strings, such as a parameter without its last character.

use std::rc::Rc;

use super::{Flow, Trace};

/// How many such calls one analysis makes, and the longest text that goes in or comes out.
const MAX_CALLS: usize = 1000;
const MAX_TEXT: usize = 256;

impl Trace {
    /// All that `call` gives for these arguments, if they are known and it gives something for each.
    pub fn call_on_known(
        &mut self,
        arguments: &[Flow],
        call: impl Fn(&[Rc<str>]) -> Option<Flow>,
    ) -> Option<Flow> {
        let is_short = |flow: &Flow| flow.strings.iter().all(|it| it.len() <= MAX_TEXT);
        let mut calls = vec![Vec::new()];
        for argument in arguments {
            let texts = argument.only_strings();
            let texts = texts.filter(|it| !it.is_empty() && is_short(argument))?;
            let total = self.calls + calls.len() * texts.len();
            self.calls = (total <= MAX_CALLS).then_some(total)?;
            let longer = |call: &Vec<Rc<str>>| {
                let with = |text| call.iter().chain([text]).cloned().collect();
                Vec::from_iter(texts.iter().map(with))
            };
            calls = calls.iter().flat_map(longer).collect();
        }
        calls.iter().map(|it| call(it).filter(is_short)).collect()
    }
}
