//! The functions that expressions can call. Each library is a table of overloads.

mod convert;
mod format;
mod image;
mod kyverno;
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
use crate::dialect::Dialect;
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

static KYVERNO_LIBRARIES: [&[Overload]; 2] = [image::OVERLOADS, kyverno::OVERLOADS];

pub(crate) fn named(name: &str, dialect: &Dialect) -> impl Iterator<Item = &'static Overload> {
    let more = KYVERNO_LIBRARIES.iter().filter(|_| dialect.is_kyverno());
    let all = LIBRARIES.iter().chain(more).copied().flatten();
    all.filter(move |overload| overload.name == name)
}
