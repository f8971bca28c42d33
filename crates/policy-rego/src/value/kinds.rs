//! Sets of Rego's types.

use std::fmt;

use regorus::Value;

/// The type of a literal or a comprehension.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Array,
    Set,
    Object,
}

/// In OPA's sort order. The letters spell signatures, where `*` is any type.
const TYPES: [(u8, &str); 7] = [
    (b'z', "null"),
    (b'b', "boolean"),
    (b'n', "number"),
    (b's', "string"),
    (b'a', "array"),
    (b'o', "object"),
    (b't', "set"),
];

/// The types that a value may have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kinds(u8);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const ANY: Self = Self(0x7f);

    pub const fn with(self, letter: u8) -> Self {
        if letter == b'*' {
            return Self::ANY;
        }
        let mut bit = 0;
        while TYPES[bit].0 != letter {
            bit += 1;
        }
        Self(self.0 | 1 << bit)
    }

    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => const { Self::NONE.with(b'z') },
            Value::Bool(_) => const { Self::NONE.with(b'b') },
            Value::Number(_) => const { Self::NONE.with(b'n') },
            Value::String(_) => const { Self::NONE.with(b's') },
            Value::Array(_) => const { Self::NONE.with(b'a') },
            Value::Object(_) => const { Self::NONE.with(b'o') },
            Value::Set(_) => const { Self::NONE.with(b't') },
            Value::Undefined => Self::NONE,
        }
    }

    pub fn of_shape(shape: Shape) -> Self {
        Self::NONE.with(match shape {
            Shape::Array => b'a',
            Shape::Object => b'o',
            Shape::Set => b't',
        })
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let included = TYPES
            .iter()
            .enumerate()
            .filter(|(bit, _)| self.0 & 1 << bit != 0);
        f.write_str(
            &included
                .map(|(_, (_, name))| *name)
                .collect::<Vec<_>>()
                .join(" or "),
        )
    }
}
