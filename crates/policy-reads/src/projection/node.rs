//! Reads a projection one value at a time, so that a language can build its own values from it.

use serde_json::Value;

use super::encoding::{self, Reader};
use crate::{Detail, Selection};

/// One value of a projection, as far as a selection keeps it.
#[derive(Clone)]
pub enum Node<'a> {
    /// JSON's `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number, exactly as serde_json read it.
    Number(serde_json::Number),
    /// A string, which is empty if only its outline is kept.
    String(&'a str),
    /// An array.
    Array(Items<'a>),
    /// An object.
    Object(Fields<'a>),
}

/// The items of an array.
#[derive(Clone)]
pub struct Items<'a>(Collection<'a>);

/// The selected fields of an object, in the order of its text. Of two equal keys the later counts.
#[derive(Clone)]
pub struct Fields<'a>(Collection<'a>);

#[derive(Clone)]
struct Collection<'a> {
    /// With its tag.
    encoded: &'a [u8],
    unread: Reader<'a>,
    selection: &'a Selection,
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn read(reader: &mut Reader<'a>, selection: &'a Selection) -> Self {
        let from = reader.0;
        let (tag, contents) = reader.value();
        let collection = |unread| Collection {
            encoded: &from[..from.len() - reader.0.len()],
            unread,
            selection,
        };
        let mut contents = Reader(contents);
        match tag {
            encoding::FALSE | encoding::TRUE => Self::Bool(tag == encoding::TRUE),
            encoding::SIGNED => Self::Number(i64::from_le_bytes(contents.array()).into()),
            encoding::UNSIGNED => Self::Number(u64::from_le_bytes(contents.array()).into()),
            encoding::FLOAT => serde_json::Number::from_f64(f64::from_le_bytes(contents.array()))
                .map_or(Self::Null, Self::Number),
            encoding::STRING if selection.detail() == Detail::Outline => Self::String(""),
            encoding::STRING => Self::String(text(contents.0)),
            encoding::ARRAY => Self::Array(Items(collection(contents))),
            encoding::OBJECT => Self::Object(Fields(collection(contents))),
            _ => Self::Null,
        }
    }

    /// For an array or object that is kept whole: bytes that are equal only for equal values.
    #[inline]
    pub fn whole_bytes(&self) -> Option<&'a [u8]> {
        match self {
            Self::Array(Items(all)) | Self::Object(Fields(all)) => {
                (all.selection.detail() == Detail::Whole).then_some(all.encoded)
            }
            _ => None,
        }
    }

    /// The value as a tree.
    pub fn into_json(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Number(number) => number.into(),
            Self::String(text) => text.into(),
            Self::Array(items) => items.map(Self::into_json).collect(),
            Self::Object(fields) => fields.map(|(key, node)| (key, node.into_json())).collect(),
        }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let item = (self.0.selection.item()).filter(|_| !self.0.unread.0.is_empty())?;
        Some(Node::read(&mut self.0.unread, item))
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, field) = self.0.unread.selected_key(self.0.selection)?;
        Some((text(key), Node::read(&mut self.0.unread, field)))
    }
}

/// The encoder writes only strings, so the bytes are always valid.
fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}
