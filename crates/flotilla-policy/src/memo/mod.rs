//! One policy's latest results, by all that it could see of each object.

mod cache;

use std::sync::Arc;

use flotilla_text::push_replaced;

use self::cache::Cache;
use crate::{
    inputs::{Inputs, NameUse},
    serial::next_serial,
    subject::Subject,
    verdict::{Failure, FailureKind, Findings, Message, Verdict},
};

/// A larger object takes no pass from another, as printing its fields could run into a limit.
const MAX_PASS_BYTES: usize = 16 << 10;

pub(crate) struct Memo {
    id: u64,
    /// Whether the code's results are a set, as in Rego.
    is_of_sets: bool,
    /// By all that the code reads. It has the passes too that the other cannot take.
    results: Cache,
    /// The results without a message, by what [decides](Inputs::deciding) that.
    passes: Cache,
}

impl Default for Memo {
    fn default() -> Self {
        Self {
            id: next_serial(),
            is_of_sets: false,
            results: Cache::default(),
            passes: Cache::default(),
        }
    }
}

impl Memo {
    pub fn of_sets() -> Self {
        Self {
            is_of_sets: true,
            ..Self::default()
        }
    }

    /// The verdict of `run`, which is not called for what the code cannot tell from an object that it
    /// has seen. `context` stands for all else that the code reads. The argument of `run` tells whether
    /// the object is to have its stand-in for a name.
    pub fn evaluate(
        &self,
        inputs: &Inputs,
        subject: &Subject,
        context: u64,
        run: impl Fn(bool) -> Verdict,
    ) -> Verdict {
        let (key, is_shared) = ([self.id, context], inputs.name != NameUse::Decides);
        let tested = &inputs.tested.selection;
        let with_stand_in = inputs.name == NameUse::Printed;
        let rests_on = |found: &Findings| match &inputs.deciding {
            Some(deciding) if found.is_pass() => [tested, deciding],
            _ => [tested, &inputs.nameless],
        };
        let known = is_shared.then(|| subject.shared_result(key, rests_on));
        let mut verdict = match known.flatten() {
            Some(found) => found.into_verdict(),
            None => {
                let verdict = self.recall_or(inputs, subject, context, || run(with_stand_in));
                if is_shared && verdict.rests_on_subject() {
                    subject.share(key, [tested, &inputs.nameless], &verdict);
                }
                verdict
            }
        };
        // An error may quote the name.
        let is_error = |failure: &Failure| failure.kind != FailureKind::Limit;
        if with_stand_in && verdict.failure.as_ref().is_some_and(is_error) {
            let mut named = run(false);
            named.work += verdict.work;
            return named;
        }
        if with_stand_in {
            self.restore_name(subject, &mut verdict.messages);
        }
        verdict
    }

    /// Puts the name where the stand-in was printed. In a set, that may make two results one.
    fn restore_name(&self, subject: &Subject, messages: &mut Arc<[Message]>) {
        let Some(stand_in) = subject.stand_in.filter(|_| !messages.is_empty()) else {
            return;
        };
        let restore = |message: &Message| {
            let mut text = String::with_capacity(message.text.len());
            push_replaced(&mut text, &message.text, stand_in, &subject.names.name);
            Message {
                text,
                details: message.details.clone(),
                enforcement: message.enforcement.clone(),
                is_error: message.is_error,
            }
        };
        if !self.is_of_sets || messages.len() == 1 {
            *messages = messages.iter().map(restore).collect();
            return;
        }
        let mut named = Vec::from_iter(messages.iter().map(restore));
        named.sort();
        named.dedup();
        *messages = named.into();
    }

    fn recall_or(
        &self,
        inputs: &Inputs,
        subject: &Subject,
        context: u64,
        run: impl FnOnce() -> Verdict,
    ) -> Verdict {
        let whole_key = |out: &mut Vec<u8>| {
            out.extend(context.to_le_bytes());
            inputs.fingerprint(subject, out);
        };
        let is_small = subject.object.size() <= MAX_PASS_BYTES;
        let Some(deciding) = inputs.deciding.as_ref().filter(|_| is_small) else {
            return (self.results).recall_or(whole_key, run, Verdict::rests_on_subject);
        };
        let deciding_key = |out: &mut Vec<u8>| {
            out.extend(context.to_le_bytes());
            inputs.fingerprint_of(deciding, subject, out);
        };
        let is_pass = |it: &Verdict| it.rests_on_subject() && it.messages.is_empty();
        let is_violation = |it: &Verdict| it.rests_on_subject() && !it.messages.is_empty();
        let run = || self.results.recall_or(whole_key, run, is_violation);
        self.passes.recall_or(deciding_key, run, is_pass)
    }
}
