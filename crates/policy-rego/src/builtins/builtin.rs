//! A builtin's signature, and how it is called and metered.

use regorus::Value;

use super::calls::{Arguments, OrUndefined, Outcome, delegate};
use crate::{
    meter::{self, NODE, Stop},
    value::{Kinds, text},
};

pub struct Builtin {
    pub name: &'static str,
    pub parameters: [Kinds; 4],
    pub arity: usize,
    pub result: Kinds,
    implementation: Implementation,
}

#[derive(Clone, Copy)]
pub enum Implementation {
    Builds(fn(Arguments<'_>) -> Outcome),
    /// Returns an argument or a part of one, so there is nothing to meter.
    Selects(fn(Arguments<'_>) -> Outcome),
    /// regorus's builtin of the same name agrees with OPA's.
    Regorus,
    /// One of the operators that compare.
    Comparison(&'static str),
    Impure,
    Missing,
}

impl Builtin {
    /// `signature` lists each parameter's [`Kinds`] and a space, then the result's.
    pub(super) const fn new(
        name: &'static str,
        signature: &str,
        implementation: Implementation,
    ) -> Self {
        let (mut parameters, mut arity, mut kinds) = ([Kinds::NONE; 4], 0, Kinds::NONE);
        let mut letters = signature.as_bytes();
        while let [letter, rest @ ..] = letters {
            if *letter == b' ' {
                parameters[arity] = kinds;
                (arity, kinds) = (arity + 1, Kinds::NONE);
            } else {
                kinds = kinds.with(*letter);
            }
            letters = rest;
        }
        Self {
            name,
            parameters,
            arity,
            result: kinds,
            implementation,
        }
    }

    pub fn comparison(&self) -> Option<&'static str> {
        if let Implementation::Comparison(symbol) = self.implementation {
            Some(symbol)
        } else {
            None
        }
    }

    /// Whether the builtin reads the clock or external data.
    pub fn is_volatile(&self) -> bool {
        matches!(self.name, "time.now_ns" | "external_data")
    }

    /// Whether its result depends on more than its arguments.
    pub fn varies(&self) -> bool {
        self.is_volatile() || self.name == "candidates"
    }

    pub fn is_deprecated(&self) -> bool {
        matches!(
            self.name,
            "all" | "any" | "net.cidr_overlap" | "re_match" | "set_diff"
        ) || self.name.starts_with("cast_")
    }

    /// What follows "is not supported", if it is not.
    pub fn refusal(&self) -> Option<&'static str> {
        match self.implementation {
            Implementation::Impure => {
                Some(": a policy cannot reach the network or the host, or be random")
            }
            Implementation::Missing => Some(""),
            _ => None,
        }
    }

    pub fn call(&self, arguments: Arguments<'_>) -> Outcome {
        if !arguments
            .iter()
            .zip(self.parameters)
            .all(|(given, wanted)| Kinds::of(given).overlaps(wanted))
            // This one finds nothing in a value of another type.
            && self.name != "net.cidr_contains_matches"
        {
            // These answer for a value of any type.
            return self
                .name
                .ends_with("is_valid")
                .then_some(false.into())
                .or_undefined();
        }
        let value = match self.implementation {
            Implementation::Selects(select) => return select(arguments),
            Implementation::Builds(build) => build(arguments)?,
            Implementation::Regorus => delegate(self.name, arguments)?,
            Implementation::Comparison(symbol) => return Ok(compare(symbol, arguments).into()),
            Implementation::Impure | Implementation::Missing => return Err(Stop::Undefined),
        };
        let length = match &value {
            Value::String(text) => return meter::charge(text.len() as u64).map(|()| value),
            Value::Array(items) => items.len(),
            Value::Set(items) => items.len(),
            Value::Object(fields) => 2 * fields.len(),
            _ => return Ok(value),
        };
        meter::charge(length as u64 * NODE)?;
        meter::weigh(&value)?;
        Ok(value)
    }
}

fn compare(symbol: &str, operands: Arguments<'_>) -> bool {
    let (a, b) = (operands[0], operands[1]);
    match symbol {
        "==" => a == b,
        "!=" => a != b,
        "<" => text::compare(a, b).is_lt(),
        "<=" => text::compare(a, b).is_le(),
        ">" => text::compare(a, b).is_gt(),
        _ => text::compare(a, b).is_ge(),
    }
}
