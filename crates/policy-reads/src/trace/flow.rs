//! All that an expression may evaluate to.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use serde_json::Value;

/// A path into the input. `None` stands for any item or field.
pub type Place = Vec<Option<Rc<str>>>;

/// Constants beyond these are not told apart.
const MAX_CONSTANTS: usize = 64;
const MAX_CONSTANT_DEPTH: usize = 8;

/// All that an expression may evaluate to. The default is nothing at all.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    /// Parts of the input, as they are.
    pub(super) places: BTreeSet<Place>,
    pub(super) strings: BTreeSet<Rc<str>>,
    /// False, and true.
    truths: [bool; 2],
    /// Any value that does not depend on what is left out of a projection.
    pub(super) computed: bool,
    /// A computed value that has no parts, such as a text or an index.
    pub(super) scalar: bool,
    /// Text into which the object's name has been printed.
    pub(super) names_object: bool,
    /// Text into which other parts of the input have been printed.
    pub(super) prints_input: bool,
    /// An object with these fields.
    pub(super) fields: BTreeMap<Rc<str>, Flow>,
    /// An array of these. If it is `computed` too, it may be an object that has them under any keys.
    pub(super) items: Option<Box<Flow>>,
    /// A set of these.
    pub(super) members: Option<Box<Flow>>,
}

impl Flow {
    /// A value made from constants and from parts of the input that are kept.
    pub fn computed() -> Self {
        Self {
            computed: true,
            ..Self::default()
        }
    }

    /// A [computed](Self::computed) value that has no parts.
    pub fn scalar() -> Self {
        Self {
            scalar: true,
            ..Self::default()
        }
    }

    /// The part of the input at a path.
    pub fn input(path: &[&str]) -> Self {
        Self {
            places: [path.iter().map(|key| Some((*key).into())).collect()].into(),
            ..Self::default()
        }
    }

    /// One known string.
    pub fn string(text: &str) -> Self {
        Self {
            strings: [text.into()].into(),
            ..Self::default()
        }
    }

    /// False, or true.
    pub fn truth(truth: bool) -> Self {
        Self {
            truths: [!truth, truth],
            ..Self::default()
        }
    }

    /// Whether it has no value but this one.
    pub fn is(&self, truth: bool) -> bool {
        *self == Self::truth(truth)
    }

    /// A known value, whose strings may come to be used as keys.
    pub fn constant(value: &Value) -> Self {
        Self::constant_within(value, MAX_CONSTANT_DEPTH)
    }

    fn constant_within(value: &Value, depth: usize) -> Self {
        let part = |part| Self::constant_within(part, depth - 1);
        match value {
            Value::String(text) => Self::string(text),
            Value::Bool(truth) => Self::truth(*truth),
            Value::Array(items) if depth > 0 && items.len() <= MAX_CONSTANTS => {
                Self::list(items.iter().map(part).collect())
            }
            Value::Object(fields) if depth > 0 && fields.len() <= MAX_CONSTANTS => {
                Self::object(fields.iter().map(|(key, value)| part(value).under(key)))
            }
            Value::Null | Value::Number(_) => Self::scalar(),
            _ => Self::computed(),
        }
    }

    /// An array of such items.
    pub fn list(items: Self) -> Self {
        Self {
            items: Some(Box::new(items)),
            ..Self::default()
        }
    }

    /// An object that has such values under computed keys.
    pub fn keyed(values: Self) -> Self {
        Self::list(values).or(Self::computed())
    }

    /// Whether it may be a map that is not empty.
    pub fn may_be_map(&self) -> bool {
        self.computed || !self.places.is_empty() || !self.fields.is_empty()
    }

    /// An object with the fields of all of these, which may be none.
    pub fn object(fields: impl Iterator<Item = Self>) -> Self {
        let empty = || Self::list(Self::default());
        fields.reduce(Self::or).unwrap_or_else(empty)
    }

    /// Whether it can have no value, so that what needs one never runs.
    pub fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    /// A set of such members.
    pub fn set(members: Self) -> Self {
        Self {
            members: Some(Box::new(members)),
            ..Self::default()
        }
    }

    /// An object that has this under `key`.
    pub fn under(self, key: &str) -> Self {
        Self {
            fields: [(key.into(), self)].into(),
            ..Self::default()
        }
    }

    /// Takes out what it has under `key`, where it is an object that the policy built.
    pub fn take_field(&mut self, key: &str) -> Self {
        self.fields.remove(key).unwrap_or_default()
    }

    /// Its members, where it is a set.
    pub fn members(&self) -> Self {
        self.members.as_deref().cloned().unwrap_or_default()
    }

    /// Either this or `other`.
    pub fn or(mut self, other: Self) -> Self {
        self.add(other);
        self
    }

    fn add(&mut self, other: Self) {
        self.places.extend(other.places);
        self.strings.extend(other.strings);
        self.truths = [0, 1].map(|at| self.truths[at] || other.truths[at]);
        self.computed |= other.computed;
        self.scalar |= other.scalar;
        self.names_object |= other.names_object;
        self.prints_input |= other.prints_input;
        for (key, field) in other.fields {
            self.fields.entry(key).or_default().add(field);
        }
        for (ours, theirs) in [
            (&mut self.items, other.items),
            (&mut self.members, other.members),
        ] {
            if let Some(theirs) = theirs {
                ours.get_or_insert_default().add(*theirs);
            }
        }
    }

    /// The strings that it may be, unless it may also be something else.
    pub fn only_strings(&self) -> Option<&BTreeSet<Rc<str>>> {
        (self.is_input_or_known() && self.places.is_empty() && self.truths == [false; 2])
            .then_some(&self.strings)
    }

    /// Whether it is a part of the input as it is, a known string, or a truth.
    pub(super) fn is_input_or_known(&self) -> bool {
        !self.computed && !self.scalar && self.parts().next().is_none()
    }

    /// The strings that it may be or hold, if all of them are known.
    pub(super) fn known_strings(&self) -> Option<BTreeSet<Rc<str>>> {
        let is_known = !self.computed && !self.scalar && self.places.is_empty();
        let mut all = is_known.then(|| self.strings.clone())?;
        for part in self.parts() {
            all.extend(part.known_strings()?);
        }
        Some(all)
    }

    /// Whether the two are sure to be different strings.
    pub fn differs_from(&self, other: &Self) -> bool {
        let strings = self.only_strings().zip(other.only_strings());
        strings.is_some_and(|(ours, theirs)| ours.is_disjoint(theirs))
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Self> {
        let collections = [&self.items, &self.members];
        (self.fields.values()).chain(collections.into_iter().flatten().map(|part| &**part))
    }

    /// What copying it costs, in which each level of nesting counts for more than the last.
    pub(super) fn cost(&self, depth: usize) -> usize {
        let places: usize = self.places.iter().map(Vec::len).sum();
        let parts: usize = self.parts().map(|part| part.cost(depth + 1)).sum();
        depth * depth + places + self.strings.len() + parts
    }
}

/// Any one of them.
impl FromIterator<Flow> for Flow {
    fn from_iter<T: IntoIterator<Item = Flow>>(flows: T) -> Self {
        flows.into_iter().fold(Self::default(), Self::or)
    }
}
