//! Builds a collection one element at a time, so that the clock is read in between.

use regorus::{
    Value,
    value::{Object, Set},
};

use super::{Attempt, GiveUp};
use crate::{
    meter::{self, NODE},
    syntax::Shape,
};

pub enum Collector {
    Array(Vec<Value>),
    Set(Set),
    /// With the key whose value comes next.
    Object(Object, Option<Value>),
}

impl Collector {
    pub fn new(shape: Shape) -> Self {
        match shape {
            Shape::Array => Self::Array(Vec::new()),
            Shape::Set => Self::Set(Set::default()),
            Shape::Object => Self::Object(Object::new(), None),
        }
    }

    /// An object takes its keys and values in turn.
    pub fn add(&mut self, item: &Value) -> Attempt<()> {
        meter::charge(2 * NODE).map_err(|_| GiveUp)?;
        match self {
            Self::Array(items) => items.push(item.clone()),
            Self::Set(members) => _ = members.insert(item.clone()),
            Self::Object(fields, waiting) => match waiting.take() {
                None => *waiting = Some(item.clone()),
                Some(key) => {
                    let earlier = fields.insert(key, item.clone());
                    if earlier.is_some_and(|earlier| earlier != *item) {
                        return Err(GiveUp);
                    }
                }
            },
        }
        Ok(())
    }

    pub fn finish(self) -> Value {
        match self {
            Self::Array(items) => items.into(),
            Self::Set(members) => members.into(),
            Self::Object(fields, _) => fields.into_value(),
        }
    }

    /// Repeating a part doubles the size of a value at no cost, so it has to be checked.
    pub fn weighed(self) -> Attempt {
        let value = self.finish();
        meter::weigh(&value).map_err(|_| GiveUp)?;
        Ok(value)
    }
}
