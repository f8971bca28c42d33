//! Kubernetes' URL library.

use std::collections::BTreeMap;

use go_compat::url::{Url, query_pairs, unescape};

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::{self, Bool, Map, Str};
use crate::overload::{Overload, global, method};
use crate::value::Value;

const URL: Kind = Kind::Url;

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("url", &[Str], URL, |_, a| {
        let text = a[0].str()?;
        Url::parse_request(text).map_err(conversion_error)?;
        parts(Value::Url(text)).map(|_| Value::Url(text))
    }),
    global("isURL", &[Str], Bool, |_, a| Ok(Url::parse_request(a[0].str()?).is_ok().into())),
    method("getScheme", &[URL], Str, |b, a| b.string(&parts(a[0])?.scheme.to_ascii_lowercase())),
    method("getHost", &[URL], Str, |b, a| b.string(&unescape(parts(a[0])?.host))),
    method("getHostname", &[URL], Str, |b, a| {
        b.string(&unescape(parts(a[0])?.hostname_and_port().0))
    }),
    method("getPort", &[URL], Str, |_, a| Ok(parts(a[0])?.hostname_and_port().1.into())),
    method("getEscapedPath", &[URL], Str, |b, a| b.string(&parts(a[0])?.escaped_path())),
    method("getQuery", &[URL], Map, query),
];

fn conversion_error(cause: String) -> Fault {
    Fault::new(format!(
        "URL parse error during conversion from string: {cause}"
    ))
}

fn parts(url: Value<'_>) -> Result<Url<'_>> {
    Url::parse(url.url()?).map_err(conversion_error)
}

/// Malformed pairs are left out.
fn query<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in query_pairs(parts(args[0])?.query).flatten() {
        budget.reserve(size_of::<(&str, Vec<Value>, Value)>())?;
        let (key, value) = (budget.string(&key)?.str()?, budget.string(&value)?);
        values.entry(key).or_default().push(value);
    }
    let entry = |(key, list): (_, Vec<_>)| Ok((Value::Str(key), budget.list(list.into_iter())?));
    budget.map(values.into_iter().map(entry).collect::<Result<_>>()?)
}
