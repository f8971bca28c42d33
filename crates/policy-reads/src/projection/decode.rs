//! From JSON text straight into the flat form, with no tree in between.
//!
//! What is not selected is skimmed. serde_json reads the numbers and the strings that have escapes.

use flotilla_text::is_same;

use super::encoding::{self, close, open, put_number, put_string, put_text};
use crate::{Selection, skim::Cursor};

/// The deepest nesting that is kept. It is the same as serde_json's.
const MAX_DEPTH: u8 = 127;

/// Is shown each field of an object's `metadata`, with the JSON of its value.
pub type SeeMetadata<'s, 'a> = &'s mut dyn FnMut(&[u8], &'a [u8]);

/// The selected parts of an object, in which the `given` fields take the place of its own.
/// `None` if it is no JSON object, or if its `metadata` is none.
pub fn decode<'a>(
    json: &'a [u8],
    given: &[(&str, &str)],
    selection: &Selection,
    see: SeeMetadata<'_, 'a>,
) -> Option<Vec<u8>> {
    let (mut cursor, mut out) = (
        Cursor::new(json),
        Vec::with_capacity(json.len().min(16 << 10)),
    );
    let start = open(&mut out, encoding::OBJECT);
    for (key, text) in given {
        if let Some(field) = selection.field(key) {
            put_text(&mut out, key.as_bytes());
            put_string(&mut out, text.as_bytes(), field);
        }
    }
    cursor.fields(|key, cursor| {
        let is_given = given
            .iter()
            .any(|(given, _)| is_same(given.as_bytes(), key));
        let selected = selection.field(key).filter(|_| !is_given);
        match (key, cursor.peek()?) {
            (b"metadata", b'{') => metadata(cursor, selected, &mut out, see),
            (b"metadata", first) if first != b'n' => None,
            _ => field(key, cursor, selected, &mut out, 1),
        }
    })?;
    close(&mut out, start);
    cursor.peek().is_none().then_some(out)
}

fn metadata<'a>(
    cursor: &mut Cursor<'a>,
    selection: Option<&Selection>,
    out: &mut Vec<u8>,
    see: SeeMetadata<'_, 'a>,
) -> Option<()> {
    let start = selection.map(|_| {
        put_text(out, b"metadata");
        open(out, encoding::OBJECT)
    });
    cursor.fields(|key, cursor| {
        let selected = selection.and_then(|it| it.field(key));
        let json = cursor.text_of(|cursor| field(key, cursor, selected, out, 2))?;
        see(key, json);
        Some(())
    })?;
    start.inspect(|start| close(out, *start));
    Some(())
}

/// Writes a key and the value that follows it, or else steps over that value.
#[inline]
fn field(
    key: &[u8],
    cursor: &mut Cursor,
    selection: Option<&Selection>,
    out: &mut Vec<u8>,
    depth: u8,
) -> Option<()> {
    let Some(selection) = selection else {
        return cursor.value().map(drop);
    };
    put_text(out, key);
    value(cursor, selection, out, depth)
}

/// `depth` counts the arrays and objects around the value.
fn value(cursor: &mut Cursor, selection: &Selection, out: &mut Vec<u8>, depth: u8) -> Option<()> {
    match cursor.peek()? {
        b'"' => put_string(out, &cursor.string()?, selection),
        b'{' | b'[' if depth == MAX_DEPTH => return None,
        b'{' => {
            let start = open(out, encoding::OBJECT);
            cursor
                .fields(|key, cursor| field(key, cursor, selection.field(key), out, depth + 1))?;
            close(out, start);
        }
        b'[' => {
            let start = open(out, encoding::ARRAY);
            match selection.item() {
                Some(item) => cursor.items(|cursor| value(cursor, item, out, depth + 1))?,
                None => _ = cursor.value()?,
            }
            close(out, start);
        }
        _ => match cursor.value()? {
            b"null" => out.push(encoding::NULL),
            b"false" => out.push(encoding::FALSE),
            b"true" => out.push(encoding::TRUE),
            number => put_number(out, &serde_json::from_slice(number).ok()?),
        },
    }
    Some(())
}
