//! The input and the variables of one evaluation, and how terms are read from them.

use std::{borrow::Cow, cell::OnceCell};

use regorus::Value;

use crate::{
    plan::{Slot, Term},
    value::{self, field},
};

/// A variable's value. One that outlives the evaluation, such as a part of the input, is borrowed,
/// because counting a reference takes an atomic operation.
pub type Held<'a> = Cow<'a, Value>;

pub const UNDEFINED: Held<'static> = Cow::Borrowed(&Value::Undefined);

/// Above this many fields, regorus's binary search is quicker than comparing each name.
const FEW_FIELDS: usize = 24;

pub struct Frames<'a> {
    pub review: &'a Value,
    pub parameters: &'a Value,
    /// The object that holds both, which few policies need.
    pub input: &'a OnceCell<Value>,
    /// The slots of every open rule or function, callers first.
    pub slots: Vec<Held<'a>>,
    /// Where the innermost one's slots start.
    pub base: usize,
}

impl<'a> Frames<'a> {
    #[inline]
    pub fn set(&mut self, slot: Slot, value: Held<'a>) {
        self.slots[self.base + slot] = value;
    }

    #[inline]
    pub fn read(&self, term: &'a Term) -> &Value {
        match term {
            Term::Constant(value) => value,
            Term::Slot(slot) => &self.slots[self.base + slot],
            Term::Review => self.review,
            Term::Parameters => self.parameters,
            Term::Input => self.input(),
            Term::Lookup(root, keys) => self.look_up(root, keys),
        }
    }

    /// The value of a term, to be kept.
    #[inline]
    pub fn hold(&self, term: &'a Term) -> Held<'a> {
        match term {
            Term::Lookup(root, keys) => self.hold_part(root, keys),
            _ => self.hold_part(term, &[]),
        }
    }

    /// The value at some keys below a term, to be kept.
    pub fn hold_part(&self, root: &'a Term, keys: &'a [Term]) -> Held<'a> {
        let lasting = match root {
            Term::Constant(value) => value,
            Term::Review => self.review,
            Term::Parameters => self.parameters,
            Term::Input => self.input(),
            Term::Slot(slot) => match &self.slots[self.base + slot] {
                Cow::Borrowed(value) => *value,
                Cow::Owned(value) => return Cow::Owned(self.follow(value, keys).clone()),
            },
            Term::Lookup(..) => match self.hold(root) {
                Cow::Borrowed(value) => value,
                Cow::Owned(value) => return Cow::Owned(self.follow(&value, keys).clone()),
            },
        };
        Cow::Borrowed(self.follow(lasting, keys))
    }

    fn look_up(&self, root: &'a Term, keys: &'a [Term]) -> &Value {
        self.follow(self.read(root), keys)
    }

    #[inline]
    fn follow<'v>(&self, mut value: &'v Value, keys: &'a [Term]) -> &'v Value {
        for key in keys {
            value = match (value, self.read(key)) {
                (Value::Object(fields), Value::String(name)) if fields.len() <= FEW_FIELDS => {
                    field(fields, name).unwrap_or(&Value::Undefined)
                }
                (Value::Undefined, _) => break,
                (_, key) => &value[key],
            };
        }
        value
    }

    #[cold]
    fn input(&self) -> &'a Value {
        (self.input).get_or_init(|| value::input(self.review, self.parameters))
    }
}

pub fn is_defined(value: &Value) -> bool {
    !matches!(value, Value::Undefined)
}
