//! The functions that expressions can call. Each library is a table of overloads.

mod convert;
mod format;
mod lists;
mod named_formats;
mod net;
mod optional;
mod quantity;
mod regex;
mod semver;
mod strings;
mod time;
mod url;

pub(crate) use self::convert::plain_text;
pub(crate) use self::format::{check_format, go_quote};
pub(crate) use self::lists::sort_by_keys;
pub(crate) use self::named_formats::NamedFormat;
pub(crate) use self::net::Cidr;
pub(crate) use self::quantity::Quantity;
pub(crate) use self::regex::check_pattern;
pub(crate) use self::semver::semver_order;
pub(crate) use self::time::{Timestamp, duration_overflow};
use crate::budget::{Budget, Fault, Result};
use crate::kind::Kind;
use crate::tree::Call;
use crate::value::Value;

/// The most arguments that any overload takes, its receiver included.
pub(crate) const MAX_ARGS: usize = 4;

/// Gets arguments of the declared number and kinds. One pass over their text is already paid for.
type Run = for<'a> fn(&Budget<'a>, &[Value<'a>]) -> Result<Value<'a>>;

pub(crate) struct Overload {
    pub name: &'static str,
    /// Called as `receiver.name(..)`. The receiver is the first parameter.
    pub method: bool,
    params: &'static [Kind],
    pub result: Kind,
    run: Run,
}

const fn global(name: &'static str, params: &'static [Kind], result: Kind, run: Run) -> Overload {
    assert!(params.len() <= MAX_ARGS);
    Overload {
        name,
        method: false,
        params,
        result,
        run,
    }
}

const fn method(name: &'static str, params: &'static [Kind], result: Kind, run: Run) -> Overload {
    Overload {
        method: true,
        ..global(name, params, result, run)
    }
}

static LIBRARIES: [&[Overload]; 12] = [
    convert::OVERLOADS,
    strings::OVERLOADS,
    format::OVERLOADS,
    lists::OVERLOADS,
    optional::OVERLOADS,
    regex::OVERLOADS,
    time::OVERLOADS,
    quantity::OVERLOADS,
    url::OVERLOADS,
    net::OVERLOADS,
    semver::OVERLOADS,
    named_formats::OVERLOADS,
];

pub(crate) fn named(name: &str) -> impl Iterator<Item = &'static Overload> {
    let all = LIBRARIES.iter().copied().flatten();
    all.filter(move |overload| overload.name == name)
}

impl Overload {
    pub fn allows(&self, kinds: &[Kind]) -> bool {
        kinds.len() == self.params.len() && self.params.iter().zip(kinds).all(|(a, b)| a.fits(*b))
    }
}

impl Call {
    #[inline]
    pub fn invoke<'a>(&self, budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
        budget.step(1, 0)?;
        budget.scan(args.iter().map(|arg| arg.byte_len()).sum())?;
        for overload in &self.overloads {
            let mut pairs = overload.params.iter().zip(args);
            if pairs.all(|(param, arg)| param.fits(arg.kind())) {
                return (overload.run)(budget, args);
            }
        }
        Err(self.mismatch(args))
    }

    #[cold]
    fn mismatch(&self, args: &[Value]) -> Fault {
        let name = self.name;
        match name {
            "startsWith" | "endsWith" | "contains" | "matches" => Fault::no_overload(),
            "size" => Fault::new("no such overload: size"),
            _ => {
                let kinds = Kind::list(args.iter().map(|arg| arg.kind()));
                Fault::new(format!("no such overload: {name}({kinds})"))
            }
        }
    }
}
