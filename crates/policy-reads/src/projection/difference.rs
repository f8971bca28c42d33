//! Where two objects differ, which is quicker to ask about than either object.

use flotilla_text::is_same;

use super::{
    Expanded,
    encoding::{ARRAY, NULL, OBJECT, Reader, STRING, close, open, put_text},
};
use crate::{Detail, Selection};

/// The arrays and objects that lead to each difference, in the flat form. A string there stands for
/// two strings, and a null for any other two values.
#[derive(PartialEq)]
pub struct Difference(Vec<u8>);

impl Difference {
    /// `None` unless the two are of one size, as a workload's replicas are.
    pub fn between(one: &Expanded, other: &Expanded) -> Option<Self> {
        (one.0.len() == other.0.len()).then(|| {
            let mut out = Vec::with_capacity(256);
            write(Reader(&one.0).value(), Reader(&other.0).value(), &mut out);
            Self(out)
        })
    }

    /// False only if `selection` cannot tell the two apart.
    pub fn shows_in(&self, selection: &Selection) -> bool {
        shows(&mut Reader(&self.0), selection)
    }
}

fn write((tag, one): (u8, &[u8]), (other_tag, other): (u8, &[u8]), out: &mut Vec<u8>) {
    let before = out.len();
    if (tag, other_tag) == (STRING, STRING) {
        return out.extend([STRING, 0]);
    }
    if tag == other_tag && matches!(tag, ARRAY | OBJECT) {
        let (start, mut one, mut other) = (open(out, tag), Reader(one), Reader(other));
        while !one.0.is_empty() && !other.0.is_empty() {
            let key = (tag == OBJECT).then(|| one.text());
            if key.is_some_and(|key| !is_same(key, other.text())) {
                break;
            }
            let values = (one.value(), other.value());
            if values.0 != values.1 {
                key.inspect(|key| put_text(out, key));
                write(values.0, values.1, out);
            }
        }
        if one.0.is_empty() && other.0.is_empty() {
            return close(out, start);
        }
    }
    out.truncate(before);
    out.push(NULL);
}

fn shows(difference: &mut Reader, selection: &Selection) -> bool {
    let (tag, contents) = difference.value();
    let (mut rest, mut is_shown) = (Reader(contents), false);
    while !is_shown && !rest.0.is_empty() {
        let part = match tag {
            OBJECT => selection.field(rest.text()),
            _ => selection.item(),
        };
        match part {
            Some(part) => is_shown = shows(&mut rest, part),
            None => _ = rest.value(),
        }
    }
    is_shown || tag == NULL || (tag == STRING && selection.detail() > Detail::Outline)
}
