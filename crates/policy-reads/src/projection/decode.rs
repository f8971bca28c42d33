//! From JSON text straight into the flat form, with no tree in between.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::encoding::{self, close, open, put_text};
use crate::{Detail, Selection};

/// Writes the selected parts of one value.
pub struct Keep<'a> {
    selection: &'a Selection,
    out: &'a mut Vec<u8>,
}

/// [`Keep`] for an object, some of whose fields are given.
pub struct Root<'a>(pub Keep<'a>, pub &'a [(&'a str, &'a str)]);

/// Writes a key, if its field is selected and not given, and answers with that selection.
struct Key<'a, 'o> {
    parent: &'a Selection,
    given: &'a [(&'a str, &'a str)],
    out: &'o mut Vec<u8>,
}

impl<'a> Keep<'a> {
    pub fn new(selection: &'a Selection, out: &'a mut Vec<u8>) -> Self {
        Self { selection, out }
    }

    fn put<E>(self, tag: u8, contents: &[u8]) -> Result<(), E> {
        self.out.push(tag);
        self.out.extend_from_slice(contents);
        Ok(())
    }

    fn object<'de, A: MapAccess<'de>>(
        self,
        given: &[(&str, &str)],
        mut fields: A,
    ) -> Result<(), A::Error> {
        let (parent, out) = (self.selection, self.out);
        let start = open(out, encoding::OBJECT);
        for (key, text) in given {
            if let Some(field) = parent.field(key) {
                put_text(out, key.as_bytes());
                Keep::new(field, out).visit_str(text)?;
            }
        }
        while let Some(field) = fields.next_key_seed(Key { parent, given, out })? {
            match field {
                Some(field) => fields.next_value_seed(Keep::new(field, out))?,
                None => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        close(out, start);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Keep<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Keep<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.put(encoding::NULL, &[])
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.put([encoding::FALSE, encoding::TRUE][usize::from(flag)], &[])
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.put(encoding::SIGNED, &number.to_le_bytes())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.put(encoding::UNSIGNED, &number.to_le_bytes())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.put(encoding::FLOAT, &number.to_le_bytes())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        let is_read = self.selection.detail() > Detail::Outline;
        self.out.push(encoding::STRING);
        put_text(self.out, if is_read { text.as_bytes() } else { b"" });
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let out = self.out;
        let start = open(out, encoding::ARRAY);
        match self.selection.item() {
            Some(item) => while items.next_element_seed(Keep::new(item, out))?.is_some() {},
            None => while items.next_element::<IgnoredAny>()?.is_some() {},
        }
        close(out, start);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        self.object(&[], fields)
    }
}

impl<'de> DeserializeSeed<'de> for Root<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Root<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        self.0.object(self.1, fields)
    }
}

impl<'de, 'a> DeserializeSeed<'de> for Key<'a, '_> {
    type Value = Option<&'a Selection>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a, '_> {
    type Value = Option<&'a Selection>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        let is_given = self.given.iter().any(|(given, _)| *given == key);
        let field = self.parent.field(key).filter(|_| !is_given);
        Ok(field.inspect(|_| put_text(self.out, key.as_bytes())))
    }
}
