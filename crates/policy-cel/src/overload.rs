//! One form of a function: the types that it takes and gives, and its code.

use crate::budget::Budget;
use crate::fault::Result;
use crate::kind::Kind;
use crate::value::Value;

/// The most arguments that any overload takes, its receiver included.
pub(crate) const MAX_ARGS: usize = 4;

/// Gets arguments of the declared number and kinds. One pass over their text is already paid for.
pub(crate) type Run = for<'a> fn(&Budget<'a>, &[Value<'a>]) -> Result<Value<'a>>;

pub(crate) struct Overload {
    pub name: &'static str,
    /// Called as `receiver.name(..)`. The receiver is the first parameter.
    pub method: bool,
    pub params: &'static [Kind],
    pub result: Kind,
    pub run: Run,
}

pub(crate) const fn global(
    name: &'static str,
    params: &'static [Kind],
    result: Kind,
    run: Run,
) -> Overload {
    assert!(params.len() <= MAX_ARGS);
    Overload {
        name,
        method: false,
        params,
        result,
        run,
    }
}

pub(crate) const fn method(
    name: &'static str,
    params: &'static [Kind],
    result: Kind,
    run: Run,
) -> Overload {
    Overload {
        method: true,
        ..global(name, params, result, run)
    }
}

impl Overload {
    pub fn allows(&self, kinds: &[Kind]) -> bool {
        kinds.len() == self.params.len() && self.params.iter().zip(kinds).all(|(a, b)| a.fits(*b))
    }
}
