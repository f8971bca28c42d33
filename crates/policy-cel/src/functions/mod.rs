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

pub(crate) use self::format::check_format;
pub(crate) use self::lists::sort_by_keys;
pub(crate) use self::regex::check_pattern;
use crate::overload::Overload;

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
