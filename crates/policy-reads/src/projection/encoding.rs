//! The flat form of a value: a tag, and then what the tag calls for.
//!
//! A string, and a key, is its length and its bytes. An array or object is the length of its
//! contents in four bytes, so that it can be stepped over, and then its items, or its keys and
//! values in turn. The form is never stored outside the process.

use serde_json::{Map, Value};

use crate::{Detail, Selection};

pub const NULL: u8 = 0;
pub const FALSE: u8 = 1;
pub const TRUE: u8 = 2;
pub const SIGNED: u8 = 3;
pub const UNSIGNED: u8 = 4;
pub const FLOAT: u8 = 5;
pub const STRING: u8 = 6;
pub const ARRAY: u8 = 7;
pub const OBJECT: u8 = 8;

/// A length from here up follows this byte in four of its own.
const LONG: u8 = u8::MAX;

pub fn put_text(out: &mut Vec<u8>, text: &[u8]) {
    match u8::try_from(text.len()) {
        Ok(short) if short != LONG => out.push(short),
        _ => {
            out.push(LONG);
            out.extend_from_slice(&(text.len() as u32).to_le_bytes());
        }
    }
    out.extend_from_slice(text);
}

/// Starts an array or object. Pass the result to [`close`] after its contents.
pub fn open(out: &mut Vec<u8>, tag: u8) -> usize {
    out.extend_from_slice(&[tag, 0, 0, 0, 0]);
    out.len()
}

pub fn close(out: &mut [u8], start: usize) {
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Reads bytes that this module wrote.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N));
        bytes
    }

    pub fn length(&mut self) -> usize {
        u32::from_le_bytes(self.array()) as usize
    }

    pub fn text(&mut self) -> &'a [u8] {
        let length = match self.array() {
            [LONG] => self.length(),
            [short] => short.into(),
        };
        self.take(length)
    }

    /// The next value's tag and contents.
    fn value(&mut self) -> (u8, &'a [u8]) {
        let [tag] = self.array();
        let length = match tag {
            STRING => return (tag, self.text()),
            ARRAY | OBJECT => self.length(),
            SIGNED | UNSIGNED | FLOAT => 8,
            _ => 0,
        };
        (tag, self.take(length))
    }

    /// Writes the selected parts of the next value, in the same form.
    pub fn copy(&mut self, selection: &Selection, out: &mut Vec<u8>) {
        let from = self.0;
        let (tag, contents) = self.value();
        let mut contents = Reader(contents);
        match (tag, selection.detail()) {
            (STRING, Detail::Outline) => out.extend_from_slice(&[STRING, 0]),
            (ARRAY, Detail::Outline | Detail::Text) => {
                let start = open(out, tag);
                while let (Some(item), [_, ..]) = (selection.item(), contents.0) {
                    contents.copy(item, out);
                }
                close(out, start);
            }
            (OBJECT, Detail::Outline | Detail::Text) => {
                let start = open(out, tag);
                contents.fields(selection, |key, field, value| {
                    put_text(out, key);
                    value.copy(field, out);
                });
                close(out, start);
            }
            _ => out.extend_from_slice(&from[..from.len() - self.0.len()]),
        }
    }

    /// The selected parts of the next value.
    pub fn json(&mut self, selection: &Selection) -> Value {
        let string = |bytes| str::from_utf8(bytes).unwrap_or_default().to_owned();
        let (tag, contents) = self.value();
        let mut contents = Reader(contents);
        match tag {
            FALSE | TRUE => Value::Bool(tag == TRUE),
            SIGNED => i64::from_le_bytes(contents.array()).into(),
            UNSIGNED => u64::from_le_bytes(contents.array()).into(),
            FLOAT => f64::from_le_bytes(contents.array()).into(),
            STRING if selection.detail() == Detail::Outline => "".into(),
            STRING => string(contents.0).into(),
            ARRAY => {
                let mut items = Vec::new();
                while let (Some(item), [_, ..]) = (selection.item(), contents.0) {
                    items.push(contents.json(item));
                }
                items.into()
            }
            OBJECT => {
                let mut fields = Map::new();
                contents.fields(selection, |key, field, value| {
                    fields.insert(string(key), value.json(field));
                });
                fields.into()
            }
            _ => Value::Null,
        }
    }

    /// Has `read` take the value of each selected field, and steps over the others.
    fn fields(
        &mut self,
        selection: &Selection,
        mut read: impl FnMut(&'a [u8], &Selection, &mut Self),
    ) {
        while !self.0.is_empty() {
            let key = self.text();
            match selection.field(key) {
                Some(field) => read(key, field, self),
                None => _ = self.value(),
            }
        }
    }
}
