//! Finds the field that a violation is about.
//!
//! A message does not say that, and what a policy reads is more than what it objects to. So the
//! policy is run again on copies of the object, each with one of the fields that it reads changed.
//! The field whose change ends the violation is the one at fault. In doubt, the answer is a field
//! that encloses all candidates.

mod candidates;
mod probe;
mod search;

use std::{cell::Cell, sync::Arc, time::Duration};

use policy_reads::Projection;
use serde_json::Value;

use self::{probe::Probe, search::Search};
use crate::{
    inputs::Inputs,
    reads::Reads,
    subject::Subject,
    verdict::{FailureKind, Message, Verdict},
};

/// The most runs, and the most time in them, that the messages of one verdict may take.
const MAX_RUNS: u32 = 1000;
const MAX_TIME: Duration = Duration::from_secs(1);
/// For how many different objects one policy's answers are remembered.
const MAX_REMEMBERED: usize = 2048;

/// What a policy has read besides the object and its Namespace. Parameters count as part of the
/// policy, whether a file or a cluster has them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Context {
    /// Nothing, or parameters that are the same for all objects.
    Fixed,
    /// The parameters of the object's namespace.
    OfNamespace,
    /// Other objects, in which the cause of a violation may lie.
    Objects,
}

/// Fills in [`Verdict::fields`], if the subject asks for that. `run` is the code that gave the
/// verdict, and `inputs` is what that reads.
pub(crate) fn locate(
    verdict: &mut Verdict,
    subject: &Subject,
    inputs: &Inputs,
    context: Context,
    run: impl Fn(&Subject) -> Option<Verdict>,
) {
    if !subject.locates || verdict.messages.is_empty() || verdict.failure.is_some() {
        return;
    }
    let mut key = (context != Context::Objects).then(|| key_of(&verdict.messages, subject, inputs));
    if let (Some(key), Context::OfNamespace) = (&mut key, context) {
        key.extend(subject.names.namespace.bytes());
    }
    let known = key
        .as_ref()
        .and_then(|it| inputs.located.lock().get(it).cloned());
    if let Some(fields) = known {
        verdict.fields = fields;
        return;
    }

    let (runs, time) = (Cell::new(0), Cell::new(Duration::ZERO));
    let is_spent = || runs.get() >= MAX_RUNS || time.get() > MAX_TIME;
    let whole = Reads::whole();
    let run = |object: &Value| {
        if is_spent() {
            return None;
        }
        runs.set(runs.get() + 1);
        let mut copy = Subject::new(&Projection::of(object, &whole), subject.namespace.clone());
        copy.is_generated = subject.is_generated;
        let found = run(&copy)?;
        time.set(time.get() + found.work.time);
        if (found.failure.as_ref()).is_some_and(|it| it.kind == FailureKind::Limit) {
            runs.set(MAX_RUNS);
        }
        Some(found)
    };
    let object = subject.object.to_json(&Reads::with(&inputs.causes));
    let field = |message: &Message| {
        if message.is_error || is_spent() {
            return None;
        }
        let search = Search {
            probe: Probe::new(object.clone(), &verdict.messages, message, &run),
            rests_on_object: key.is_some() && inputs.namespace.is_none(),
        };
        // A search that was cut short has not ruled the other fields out.
        let path = Some(search.run(&inputs.causes)).filter(|it| !it.0.is_empty() && !is_spent());
        path.map(Arc::new)
    };
    verdict.fields = verdict.messages.iter().map(field).collect();
    if let Some(key) = key {
        let mut located = inputs.located.lock();
        if located.len() >= MAX_REMEMBERED {
            located.clear();
        }
        located.insert(key, verdict.fields.clone());
    }
}

/// Bytes that are equal only where the code sees the same object, and says the same of it.
fn key_of(messages: &[Message], subject: &Subject, inputs: &Inputs) -> Vec<u8> {
    let mut key = Vec::new();
    inputs.fingerprint(subject, &mut key);
    // A search edits the strings, and tests may then tell them apart.
    (subject.object).fingerprint(&inputs.tested.selection, &mut key);
    for message in messages {
        for part in [&message.text, &message.details] {
            for piece in part.split(&subject.names.name) {
                key.extend(piece.bytes().chain([0xfe]));
            }
            key.push(0xff);
        }
    }
    key
}
