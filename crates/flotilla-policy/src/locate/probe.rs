//! Runs a policy on changed copies of an object, and tells what becomes of one message.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    field_path::Step,
    verdict::{Message, Verdict},
};

/// A path from the [probe's scope](Probe::scope), and its new value. `None` removes a key.
pub type Edit<'a> = (&'a [Step], Option<Value>);

/// What becomes of the message.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Stays,
    Ends,
    /// Another message takes its place.
    Changes,
    /// The code fails on the copy.
    Fails,
    /// The policy does not judge the copy.
    Unknown,
}

/// A changed copy, and the policy's messages about it.
struct Trial {
    effect: Effect,
    object: Value,
    messages: Arc<[Message]>,
}

pub struct Probe<'a> {
    /// The text of the message that is followed.
    pub text: String,
    /// The part of the object that edits are made in.
    scope: Vec<Step>,
    object: Value,
    /// All messages about `object`.
    messages: Arc<[Message]>,
    run: &'a dyn Fn(&Value) -> Option<Verdict>,
}

impl<'a> Probe<'a> {
    pub fn new(
        object: Value,
        messages: &Arc<[Message]>,
        message: &Message,
        run: &'a dyn Fn(&Value) -> Option<Verdict>,
    ) -> Self {
        Self {
            text: message.text.clone(),
            scope: Vec::new(),
            object,
            messages: messages.clone(),
            run,
        }
    }

    /// The value at a path from the scope, or null.
    pub fn at(&self, path: &[Step]) -> &Value {
        let steps = self.scope.iter().chain(path);
        steps.fold(&self.object, |parent, step| step.of(parent))
    }

    /// Makes the first item of this list the scope.
    pub fn enter(&mut self, list: &[Step]) {
        self.scope.extend_from_slice(list);
        self.scope.push(Step::Index(0));
    }

    pub fn effect(&self, path: &[Step], value: Option<Value>) -> Effect {
        self.trial(&[(path, value)]).effect
    }

    /// The same for a path from the object's root.
    pub fn effect_from_root(&self, path: &[Step], value: Option<Value>) -> Effect {
        self.trial_in(&[], &[(path, value)]).effect
    }

    fn trial(&self, edits: &[Edit]) -> Trial {
        self.trial_in(&self.scope, edits)
    }

    fn trial_in(&self, scope: &[Step], edits: &[Edit]) -> Trial {
        let mut object = self.object.clone();
        for (path, value) in edits {
            set(&mut object, scope.iter().chain(*path), value.clone());
        }
        let verdict = (self.run)(&object).filter(|it| !it.is_skipped);
        let effect = verdict.as_ref().map_or(Effect::Unknown, |found| {
            let mut new = self.new_among(&found.messages);
            if found.messages.iter().any(|it| it.text == self.text) {
                Effect::Stays
            } else if found.failure.is_some() || new.clone().any(|it| it.is_error) {
                Effect::Fails
            } else if found.messages.len() < self.messages.len() || new.next().is_none() {
                Effect::Ends
            } else {
                Effect::Changes
            }
        });
        Trial {
            effect,
            object,
            messages: verdict.map(|it| it.messages).unwrap_or_default(),
        }
    }

    fn new_among<'b>(&self, found: &'b [Message]) -> impl Iterator<Item = &'b Message> + Clone {
        (found.iter()).filter(|it| self.messages.iter().all(|known| known.text != it.text))
    }

    /// The one message that the trial has in place of the followed one, if it has just one.
    fn successor(&self, trial: &Trial) -> Option<String> {
        let mut new = self.new_among(&trial.messages);
        let only = new.next().filter(|it| !it.is_error && new.next().is_none());
        only.map(|it| it.text.clone())
    }

    /// Where only all of these edits together end the message, several fields cause it. This keeps
    /// all edits but one that alone leaves the message, and gives the place of that one.
    pub fn single_out(&mut self, edits: &[Edit]) -> Option<usize> {
        if edits.len() < 2 || self.trial(edits).effect != Effect::Ends {
            return None;
        }
        let trials = (0..edits.len()).map(|it| [&edits[..it], &edits[it + 1..]].concat());
        self.follow_first(trials)
    }

    /// Goes on from the first of these trials that has the message, and gives its place. A message
    /// that names all offenders is a shorter one when only one is left, and that is followed then.
    pub fn follow_first<'e>(&mut self, all: impl Iterator<Item = Vec<Edit<'e>>>) -> Option<usize> {
        let mut found = None;
        for (place, edits) in all.enumerate() {
            let trial = self.trial(&edits);
            if trial.effect == Effect::Stays {
                found = Some((place, self.text.clone(), trial));
                break;
            } else if found.is_none() {
                found = self.successor(&trial).map(|text| (place, text, trial));
            }
        }
        let (place, text, trial) = found?;
        (self.text, self.object, self.messages) = (text, trial.object, trial.messages);
        Some(place)
    }
}

/// It adds the maps that the path lacks, and does nothing where the path meets another type.
fn set<'a>(object: &mut Value, path: impl Iterator<Item = &'a Step>, value: Option<Value>) {
    let (mut slot, mut path) = (object, path.peekable());
    while let Some(step) = path.next() {
        if slot.is_null() {
            *slot = Value::Object(Default::default());
        }
        slot = match (slot, step) {
            (Value::Object(fields), Step::Key(key)) if value.is_none() && path.peek().is_none() => {
                fields.remove(key);
                return;
            }
            (Value::Object(fields), Step::Key(key)) => fields.entry(key).or_insert(Value::Null),
            (Value::Array(items), Step::Index(index)) => match items.get_mut(*index) {
                Some(item) => item,
                None => return,
            },
            _ => return,
        };
    }
    *slot = value.unwrap_or_default();
}
