//! Builds a collection one element at a time.

use regorus::{
    Value,
    value::{Object, Set},
};

use crate::{
    meter::{self, Stop},
    value::Shape,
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

    /// An object takes its keys and values in turn. Tells whether a key got a different value.
    pub fn add(&mut self, item: &Value) -> bool {
        match self {
            Self::Array(items) => items.push(item.clone()),
            Self::Set(members) => _ = members.insert(item.clone()),
            Self::Object(fields, waiting) => match waiting.take() {
                None => *waiting = Some(item.clone()),
                Some(key) => {
                    let earlier = fields.insert(key, item.clone());
                    return earlier.is_some_and(|earlier| earlier != *item);
                }
            },
        }
        false
    }

    /// Repeating a part doubles the size of a value at no cost, so the result is weighed.
    pub fn finish(self) -> Result<Value, Stop> {
        let value = match self {
            Self::Array(items) => items.into(),
            Self::Set(members) => members.into(),
            Self::Object(fields, _) => fields.into_value(),
        };
        meter::weigh(&value).map(|_| value)
    }
}
