//! The flat form of a value: a tag, and then what the tag calls for.
//!
//! A string, and a key, is its length and its bytes. An array or object is the length of its
//! contents in four bytes, so that it can be stepped over, and then its items, or its keys and
//! values in turn. The form is never stored outside the process.

use flotilla_text::is_same;
use serde_json::{Number, Value};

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

#[inline(always)]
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

/// Writes a string, which is blank if only its outline is selected.
#[inline]
pub fn put_string(out: &mut Vec<u8>, text: &[u8], selection: &Selection) {
    let is_read = selection.detail() > Detail::Outline;
    out.push(STRING);
    put_text(out, if is_read { text } else { b"" });
}

pub fn put_number(out: &mut Vec<u8>, number: &Number) {
    let (tag, bytes) = match (number.as_u64(), number.as_i64()) {
        (Some(unsigned), _) => (UNSIGNED, unsigned.to_le_bytes()),
        (_, Some(signed)) => (SIGNED, signed.to_le_bytes()),
        _ => (FLOAT, number.as_f64().unwrap_or(f64::NAN).to_le_bytes()),
    };
    out.push(tag);
    out.extend_from_slice(&bytes);
}

/// Writes the selected parts of a parsed value.
pub fn put_value(out: &mut Vec<u8>, value: &Value, selection: &Selection) {
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(flag) => out.push(if *flag { TRUE } else { FALSE }),
        Value::Number(number) => put_number(out, number),
        Value::String(text) => put_string(out, text.as_bytes(), selection),
        Value::Array(items) => {
            let start = open(out, ARRAY);
            if let Some(selected) = selection.item() {
                items.iter().for_each(|item| put_value(out, item, selected));
            }
            close(out, start);
        }
        Value::Object(fields) => {
            let start = open(out, OBJECT);
            for (key, field) in fields {
                if let Some(selected) = selection.field(key) {
                    put_text(out, key.as_bytes());
                    put_value(out, field, selected);
                }
            }
            close(out, start);
        }
    }
}

/// Starts an array or object. Pass the result to [`close`] after its contents.
#[inline]
pub fn open(out: &mut Vec<u8>, tag: u8) -> usize {
    out.extend_from_slice(&[tag, 0, 0, 0, 0]);
    out.len()
}

#[inline]
pub fn close(out: &mut [u8], start: usize) {
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Reads bytes that this module wrote.
#[derive(Clone)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N));
        bytes
    }

    #[inline]
    pub fn length(&mut self) -> usize {
        u32::from_le_bytes(self.array()) as usize
    }

    #[inline]
    pub fn text(&mut self) -> &'a [u8] {
        let length = match self.array() {
            [LONG] => self.length(),
            [short] => short.into(),
        };
        self.take(length)
    }

    /// The next value's tag and contents.
    #[inline(always)]
    pub fn value(&mut self) -> (u8, &'a [u8]) {
        let [tag] = self.array();
        let length = match tag {
            STRING => return (tag, self.text()),
            ARRAY | OBJECT => self.length(),
            SIGNED | UNSIGNED | FLOAT => 8,
            _ => 0,
        };
        (tag, self.take(length))
    }

    /// Moves to a field of the next value.
    pub fn field(self, key: &str) -> Option<Self> {
        let [found] = self.fields([key]);
        found
    }

    /// The same for several fields, in one pass. Of two equal keys the later counts.
    #[inline]
    pub fn fields<const N: usize>(mut self, keys: [&str; N]) -> [Option<Self>; N] {
        let (tag, contents) = self.value();
        let (mut fields, mut found) = (Reader(contents), [const { None }; N]);
        while tag == OBJECT && !fields.0.is_empty() {
            let key = fields.text();
            if let Some(place) = keys.iter().position(|it| is_same(it.as_bytes(), key)) {
                found[place] = Some(fields.clone());
            }
            fields.value();
        }
        found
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
                while let Some((key, field)) = contents.selected_key(selection) {
                    put_text(out, key);
                    contents.copy(field, out);
                }
                close(out, start);
            }
            _ => out.extend_from_slice(&from[..from.len() - self.0.len()]),
        }
    }

    /// Steps over fields up to the next selected one, whose value the caller must then read.
    #[inline(always)]
    pub fn selected_key<'s>(&mut self, object: &'s Selection) -> Option<(&'a [u8], &'s Selection)> {
        while !self.0.is_empty() {
            let key = self.text();
            match object.field(key) {
                Some(field) => return Some((key, field)),
                None => _ = self.value(),
            }
        }
        None
    }
}
