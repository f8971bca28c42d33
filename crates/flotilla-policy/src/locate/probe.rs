//! Runs a policy on changed copies of an object, and tells what becomes of one message.

use std::{
    cell::{Ref, RefCell},
    mem,
    sync::Arc,
};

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

/// What the policy makes of a changed copy.
struct Trial {
    effect: Effect,
    messages: Arc<[Message]>,
}

pub struct Probe<'a> {
    /// The text of the message that is followed.
    pub text: String,
    /// The part of the object that edits are made in.
    scope: Vec<Step>,
    /// A trial edits it and puts it back, as a copy would cost more than the policy's run.
    object: RefCell<Value>,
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
            object: object.into(),
            messages: messages.clone(),
            run,
        }
    }

    /// The value at a path from the scope, or null.
    pub fn at(&self, path: &[Step]) -> Ref<'_, Value> {
        let steps = self.scope.iter().chain(path);
        Ref::map(self.object.borrow(), |object| {
            steps.fold(object, |parent, step| step.of(parent))
        })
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
        let mut object = self.object.borrow_mut();
        let apply =
            |(path, value): &Edit| set(&mut object, scope.iter().chain(*path), value.clone());
        let undoing = Vec::from_iter(edits.iter().map(apply));
        let verdict = (self.run)(&object).filter(|it| !it.is_skipped);
        for ((path, _), undo) in edits.iter().zip(undoing).rev() {
            if let Some((steps, old)) = undo {
                set(&mut object, scope.iter().chain(*path).take(steps), old);
            }
        }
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
                found = Some((place, self.text.clone(), trial, edits));
                break;
            } else if found.is_none() {
                found = self
                    .successor(&trial)
                    .map(|text| (place, text, trial, edits));
            }
        }
        let (place, text, trial, edits) = found?;
        for (path, value) in edits {
            set(self.object.get_mut(), self.scope.iter().chain(path), value);
        }
        (self.text, self.messages) = (text, trial.messages);
        Some(place)
    }
}

/// It adds the maps that the path lacks, and does nothing where the path meets another type. The
/// result is the edit that takes this one back: how many of the steps it has, and its value.
fn set<'a>(
    object: &mut Value,
    path: impl Iterator<Item = &'a Step>,
    value: Option<Value>,
) -> Option<(usize, Option<Value>)> {
    let (mut slot, mut path, mut steps, mut undo) = (object, path.peekable(), 0, None);
    while let Some(step) = path.next() {
        if slot.is_null() {
            *slot = Value::Object(Default::default());
            undo.get_or_insert((steps, Some(Value::Null)));
        }
        steps += 1;
        slot = match (slot, step) {
            (Value::Object(fields), Step::Key(key)) if value.is_none() && path.peek().is_none() => {
                let old = fields.remove(key);
                return undo.or(Some((steps, old)));
            }
            (Value::Object(fields), Step::Key(key)) => fields.entry(key).or_insert_with(|| {
                undo.get_or_insert((steps, None));
                Value::Null
            }),
            (Value::Array(items), Step::Index(index)) if *index < items.len() => &mut items[*index],
            _ => return undo,
        };
    }
    let old = mem::replace(slot, value.unwrap_or_default());
    undo.or(Some((steps, Some(old))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_edit_can_be_taken_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let before = json!({"a": {"a": null, "b": [{"a": 1}, null]}, "b": "text"});
        for _ in 0..2000 {
            let step = |number| match number {
                0..2 => Step::Index(number),
                _ => ["a", "b"][number % 2].into(),
            };
            let length = random.usize(..5);
            let path = Vec::from_iter((0..length).map(|_| step(random.usize(..8))));
            let mut object = before.clone();
            let value = random.bool().then_some(json!(true));
            if let Some((steps, old)) = set(&mut object, path.iter(), value) {
                set(&mut object, path[..steps].iter(), old);
            }
            assert_eq!(object, before, "{path:?}");
        }
    }
}
