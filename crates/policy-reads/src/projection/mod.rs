//! An object cut down to a [`Selection`], in one flat run of bytes.

mod decode;
mod deserialize;
mod difference;
mod encoding;
mod node;
mod packer;
mod tested;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

pub use difference::Difference;
pub use node::{Fields, Items, Node};
pub use packer::Packer;
use serde::de::Error;
use serde_json::{Map, Value};
pub use tested::{Test, Tested};

use crate::Selection;

static WHOLE: Selection = Selection::whole();

/// The selected parts of an object. Cloning it is cheap.
#[derive(Clone)]
pub struct Projection {
    bytes: Arc<[u8]>,
    /// `None` if it is not packed.
    base: Option<Arc<packer::Base>>,
}

/// A [`Projection`] made ready for reading.
#[derive(Clone)]
pub struct Expanded(Arc<[u8]>);

impl Projection {
    /// Reads a JSON object in one pass. The `given` fields take the place of its own, and
    /// `see_metadata` is shown each key of its `metadata` with the JSON of that value. What is not
    /// selected is not checked.
    pub fn decode<'a>(
        json: &'a [u8],
        given: &[(&str, &str)],
        selection: &Selection,
        mut see_metadata: impl FnMut(&[u8], &'a [u8]),
    ) -> serde_json::Result<Self> {
        let decoded = decode::decode(json, given, selection, &mut see_metadata);
        decoded.map(Self::new).ok_or_else(|| {
            let error = serde_json::from_slice::<Map<String, Value>>(json).err();
            error.unwrap_or_else(|| Error::custom("metadata: it must be a mapping"))
        })
    }

    /// The selected parts of a parsed value.
    pub fn of(value: &Value, selection: &Selection) -> Self {
        let mut out = Vec::with_capacity(1 << 10);
        encoding::put_value(&mut out, value, selection);
        Self::new(out)
    }

    fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes: bytes.into(),
            base: None,
        }
    }

    /// Its size in bytes, were it not packed.
    pub fn size(&self) -> usize {
        (self.base.as_ref()).map_or(self.bytes.len(), |base| base.size(&self.bytes))
    }

    /// Unpacks it, for as long as the result is kept.
    pub fn expand(&self) -> Expanded {
        Expanded(match &self.base {
            Some(base) => base.unpack(&self.bytes),
            None => self.bytes.clone(),
        })
    }

    /// The parts of it that `selection` keeps.
    pub fn narrow(&self, selection: &Selection) -> Self {
        let mut bytes = Vec::new();
        self.expand().fingerprint(selection, &mut bytes);
        Self::new(bytes)
    }

    /// All that it holds.
    pub fn to_json(&self) -> Value {
        self.expand().to_json(&Selection::whole())
    }
}

impl Expanded {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The parts of it that `selection` keeps.
    pub fn to_json(&self, selection: &Selection) -> Value {
        self.root(selection).into_json()
    }

    /// The same parts, to be read one at a time.
    pub fn root<'a>(&'a self, selection: &'a Selection) -> Node<'a> {
        Node::read(&mut encoding::Reader(&self.0), selection)
    }

    /// The value at a path of fields.
    pub fn at(&self, path: &[&str]) -> Option<Node<'_>> {
        Some(Node::read(&mut self.reader_at(path)?, &WHOLE))
    }

    /// The strings under some keys of the object at a path, with `""` for each that is none.
    pub fn texts<const N: usize>(&self, path: &[&str], keys: [&str; N]) -> [&str; N] {
        let found = self.reader_at(path).map(|object| object.fields(keys));
        found.unwrap_or([const { None }; N]).map(|field| {
            match field.map(|mut field| Node::read(&mut field, &WHOLE)) {
                Some(Node::String(text)) => text,
                _ => "",
            }
        })
    }

    fn reader_at(&self, path: &[&str]) -> Option<encoding::Reader<'_>> {
        let root = encoding::Reader(&self.0);
        path.iter().try_fold(root, |it, key| it.field(key))
    }

    /// The same object with another string under `key` at `path`, if that has one of the same length.
    pub fn overwritten(&self, path: &[&str], key: &str, text: &str) -> Self {
        let ([own], mut copy) = (self.texts(path, [key]), Arc::<[u8]>::from(&*self.0));
        if own.len() == text.len() && !own.is_empty() {
            let start = own.as_ptr().addr() - self.0.as_ptr().addr();
            Arc::make_mut(&mut copy)[start..][..own.len()].copy_from_slice(text.as_bytes());
        }
        Self(copy)
    }

    /// Appends bytes that are equal only for objects that `selection` cannot tell apart.
    pub fn fingerprint(&self, selection: &Selection, out: &mut Vec<u8>) {
        encoding::Reader(&self.0).copy(selection, out);
    }
}

impl PartialEq for Projection {
    fn eq(&self, other: &Self) -> bool {
        self.size() == other.size() && self.expand().0 == other.expand().0
    }
}

impl Eq for Projection {}

/// Without the contents, which may be a Secret's.
impl fmt::Debug for Projection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Projection({} bytes)", self.size())
    }
}
