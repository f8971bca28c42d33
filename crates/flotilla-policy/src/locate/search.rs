//! Narrows one message down: to one item of each list, and then to a field of that item.

use policy_reads::Selection;
use serde_json::{Value, json};

use super::{
    candidates::{Candidates, Leaf, Path, enclosing},
    probe::{Effect, Probe},
};
use crate::field_path::{FieldPath, Step};

pub struct Search<'a> {
    pub probe: Probe<'a>,
    /// Whether the policy has read nothing but the object, so that the cause must be in that.
    pub rests_on_object: bool,
}

impl Search<'_> {
    /// The path is empty if nothing less than the whole object is known to be at fault.
    pub fn run(mut self, mut reads: &Selection) -> FieldPath {
        let (mut found, mut of_root) = (Vec::new(), Vec::new());
        let rest = loop {
            if !self.probe.at(&[]).is_object() {
                break None;
            }
            let is_root = found.is_empty();
            let candidates = Candidates::of(&self.probe.at(&[]), reads, is_root);
            match self.needed_lists(&candidates)[..] {
                [] => match self.field(&candidates, &of_root) {
                    Some(Place::Root(path)) => return FieldPath(path),
                    Some(Place::Scope(path)) => break Some(path),
                    None => break None,
                },
                [(list, item)] => {
                    found.extend_from_slice(list);
                    let Some(index) = self.enter_item(list) else {
                        break None;
                    };
                    found.push(Step::Index(index));
                    reads = item;
                }
                ref several => break enclosing(several.iter().map(|(path, _)| path)),
            }
            if is_root {
                of_root = candidates.present;
            }
        };
        found.extend(rest.unwrap_or_default());
        FieldPath(found)
    }

    /// The lists without whose items there is no such message.
    fn needed_lists<'c, 's>(&mut self, all: &'c Candidates<'s>) -> Vec<&'c (Path, &'s Selection)> {
        let is_needed = |(path, _): &&(Path, _)| {
            let effect = self.probe.effect(path, Some(json!([])));
            matches!(effect, Effect::Ends | Effect::Fails)
        };
        let mut needed = Vec::from_iter(all.lists.iter().filter(is_needed));
        if needed.is_empty() {
            let emptied = all.lists.iter().map(|it| (&it.0[..], Some(json!([]))));
            let place = self.probe.single_out(&Vec::from_iter(emptied));
            needed.extend(place.map(|it| &all.lists[it]));
        }
        needed
    }

    /// Cuts a list down to the first item that causes the message by itself, and gives its place.
    fn enter_item(&mut self, list: &[Step]) -> Option<usize> {
        let items = self.probe.at(list).as_array()?.clone();
        let alone = |item| vec![(list, Some(Value::Array(vec![item])))];
        let index = match items.len() {
            1 => 0,
            _ => self.probe.follow_first(items.into_iter().map(alone))?,
        };
        self.probe.enter(list);
        Some(index)
    }

    /// The field at fault, where no list is. `of_root` has the fields outside of all lists.
    fn field(&mut self, all: &Candidates, of_root: &[Leaf]) -> Option<Place> {
        let changed = all.present.iter().map(|leaf| {
            let value = (!leaf.is_outline).then(|| another(&leaf.value));
            (leaf, self.probe.effect(&leaf.path, value))
        });
        let changed = Vec::from_iter(changed);
        let deciding = changed.iter().filter(|(_, it)| *it == Effect::Ends);
        if let Some(path) = enclosing(deciding.map(|(leaf, _)| &leaf.path)) {
            return Some(Place::Scope(path));
        }
        let switches = all.present.iter().filter(|it| it.value == true);
        let switches = Vec::from_iter(switches.map(|it| (&it.path[..], Some(json!(false)))));
        if let Some(place) = self.probe.single_out(&switches) {
            return Some(Place::Scope(switches[place].0.to_vec()));
        }

        // Where only some values are allowed, another value is wrong too. Such a field looks just
        // like one that exempts some objects, so it counts only if no other is read, or if the
        // message has its key or its value.
        let (probe, is_alone) = (&self.probe, all.paths().count() == 1);
        let text = probe.text.to_lowercase();
        let disallowed = changed.iter().filter(|(leaf, effect)| {
            let has_key =
                matches!(leaf.path.last(), Some(Step::Key(key)) if text.contains(&key.to_lowercase()));
            (is_alone || has_key || *effect == Effect::Changes)
                && !matches!(probe.effect(&leaf.path, None), Effect::Stays | Effect::Unknown)
        });
        let disallowed = Vec::from_iter(disallowed.map(|(leaf, _)| &leaf.path));
        let inherited = of_root.iter().find(|leaf| {
            disallowed.is_empty()
                && all.missing.iter().any(|it| it.last() == leaf.path.last())
                && is_gone(probe.effect_from_root(&leaf.path, Some(another(&leaf.value))))
        });
        if let Some(leaf) = inherited {
            return Some(Place::Root(leaf.path.clone()));
        }
        let required = all.missing.iter().filter(|path| {
            let mut values = [json!("1"), json!(true), json!(false)].into_iter();
            values.any(|value| is_gone(probe.effect(path, Some(value))))
        });
        let all_read = || enclosing(all.paths().chain(&all.names)).filter(|_| self.rests_on_object);
        let path = enclosing(required.chain(disallowed)).or_else(all_read);
        path.map(Place::Scope)
    }
}

/// A path, and where it starts.
enum Place {
    Scope(Path),
    /// A container that lacks a field may have the Pod's.
    Root(Path),
}

fn is_gone(effect: Effect) -> bool {
    matches!(effect, Effect::Ends | Effect::Changes)
}

/// A different value of the same type. A quantity becomes a small one.
fn another(value: &Value) -> Value {
    match value {
        Value::Bool(flag) => json!(!flag),
        Value::Number(_) => json!(u8::from(value != 1)),
        Value::String(text) if text.starts_with(|it: char| it.is_ascii_digit()) => {
            json!(if text == "1" { "0" } else { "1" })
        }
        _ => json!("other"),
    }
}
