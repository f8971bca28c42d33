//! Strings of which a policy learns only the answers to a few tests.
//!
//! Many policies exempt some images by their prefix, and then look a container's image up among
//! the exempt ones. Two images that give the same answers are the same to them.

use memchr::memmem;

use super::{
    Expanded,
    encoding::{ARRAY, OBJECT, Reader, STRING, close, open, put_text},
};
use crate::{Detail, Selection};

/// Past this many different strings a fingerprint has their text, so that no search grows long.
const MAX_STRINGS: u8 = 64;

/// How a string is tested against a known one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    /// It is that string.
    Equals,
    /// It starts with that string.
    StartsWith,
    /// It ends with that string.
    EndsWith,
    /// It has that string anywhere.
    Contains,
}

/// Values that are compared with each other for equality, or whose strings are put to a [`Test`].
#[derive(Clone, Debug, Default)]
pub struct Tested {
    /// Where they are in the object.
    pub selection: Selection,
    pub(crate) tests: Vec<(Test, Box<[u8]>)>,
}

impl Tested {
    /// Appends bytes that are equal only for objects in which the same values are equal, and the
    /// same tests hold.
    pub fn fingerprint(&self, object: &Expanded, out: &mut Vec<u8>) {
        if self.selection != Selection::default() {
            let mut seen = Vec::with_capacity(16);
            self.write(&mut Reader(&object.0), &self.selection, &mut seen, out);
        }
    }

    fn write<'a>(
        &self,
        reader: &mut Reader<'a>,
        selection: &Selection,
        seen: &mut Vec<&'a [u8]>,
        out: &mut Vec<u8>,
    ) {
        let (tag, contents) = reader.value();
        let (start, mut rest) = (open(out, tag), Reader(contents));
        match tag {
            STRING if selection.detail() == Detail::Outline => {}
            STRING => self.write_string(contents, seen, out),
            ARRAY => {
                while let (Some(item), [_, ..]) = (selection.item(), rest.0) {
                    self.write(&mut rest, item, seen, out);
                }
            }
            OBJECT => {
                while let Some((key, field)) = rest.selected_key(selection) {
                    put_text(out, key);
                    self.write(&mut rest, field, seen, out);
                }
            }
            _ => out.extend_from_slice(contents),
        }
        close(out, start);
    }

    /// A string's number among the different ones, and the first time also the tests that it passes.
    fn write_string<'a>(&self, text: &'a [u8], seen: &mut Vec<&'a [u8]>, out: &mut Vec<u8>) {
        let known = seen.iter().position(|it| *it == text);
        let number = known.unwrap_or(seen.len()) as u8;
        out.push(number);
        if number == MAX_STRINGS {
            out.extend_from_slice(text);
        } else if known.is_none() {
            seen.push(text);
            let tests = self.tests.iter().zip(0..=u8::MAX);
            let passed = tests.filter(|((test, other), _)| test.holds(text, other));
            out.extend(passed.map(|(_, number)| number));
        }
    }
}

impl Test {
    /// A fingerprint numbers the tests in one byte. Past this many, a tested string is read in full.
    pub(crate) const MAX_COUNT: usize = 128;

    fn holds(self, text: &[u8], other: &[u8]) -> bool {
        match self {
            Self::Equals => text == other,
            Self::StartsWith => text.starts_with(other),
            Self::EndsWith => text.ends_with(other),
            Self::Contains => memmem::find(text, other).is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Projection;

    #[test]
    fn only_equality_and_the_tests_tell_strings_apart() {
        let tested = Tested {
            selection: Selection::whole(),
            tests: vec![(Test::StartsWith, b"a"[..].into())],
        };
        let fingerprint = |value: &Value| {
            let (object, mut out) = (Projection::of(value, &Selection::whole()), Vec::new());
            tested.fingerprint(&object.expand(), &mut out);
            out
        };
        let many = |last: &str| -> Value {
            let first = (0..MAX_STRINGS).map(|number| number.to_string());
            first.chain(["x", last].map(str::to_owned)).collect()
        };
        for (one, other, is_same) in [
            (json!(["ab", "c"]), json!(["ac", "other"]), true),
            (json!(["b", {"k": "b"}]), json!(["c", {"k": "c"}]), true),
            (json!(["b", {"k": "b"}]), json!(["b", {"k": "c"}]), false),
            (json!(["ab", "c"]), json!(["c", "ab"]), false),
            (json!({"k": "b"}), json!({"l": "b"}), false),
            (json!([1, "b"]), json!([2, "b"]), false),
            (many("x"), many("y"), false),
        ] {
            assert_eq!(fingerprint(&one) == fingerprint(&other), is_same, "{one}");
        }
    }
}
