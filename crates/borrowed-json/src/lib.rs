//! A JSON value that borrows its text. It is several times cheaper to build than serde_json's.
//!
//! scan-operator reads findings with it. As a crate of its own it is optimised for speed, while the
//! operator is optimised for size.

use std::{borrow::Cow, cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

/// A name in an object, and its value.
pub type Field<'a> = (Cow<'a, str>, Json<'a>);

/// Any JSON value.
#[derive(Debug)]
pub enum Json<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string, which is copied only if it has an escape.
    Text(Cow<'a, str>),
    /// An array.
    List(Vec<Json<'a>>),
    /// An object's fields, in the order of the text.
    Object(Vec<Field<'a>>),
}

impl<'a> Json<'a> {
    /// The value at the start of `text` and its length in bytes, if it consists of at most
    /// `most_values` values.
    pub fn parse(text: &'a str, most_values: usize) -> serde_json::Result<(Self, usize)> {
        let mut input = serde_json::Deserializer::from_str(text);
        let json = Budget(&Cell::new(most_values)).deserialize(&mut input)?;
        Ok((json, input.into_iter::<IgnoredAny>().byte_offset()))
    }

    /// The field of an object, or null.
    pub fn get(&self, name: &str) -> &Json<'a> {
        let found = self.fields().iter().rfind(|(field, _)| field == name);
        found.map_or(&Json::Null, |(_, value)| value)
    }

    /// The text of a string. Any other value has none.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// The fields of an object. Any other value has none.
    pub fn fields(&self) -> &[Field<'a>] {
        match self {
            Self::Object(fields) => fields,
            _ => &[],
        }
    }

    /// The items of an array. Any other value has none.
    pub fn items(&self) -> &[Json<'a>] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    /// The text of a string, a number or a boolean.
    pub fn scalar(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Number(number) => Some(number.to_string().into()),
            Self::Bool(value) => Some(value.to_string().into()),
            _ => None,
        }
    }

    /// A copy as serde_json's value.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(number) => Value::Number(number.clone()),
            Self::Text(text) => Value::from(&**text),
            Self::List(items) => items.iter().map(Self::to_value).collect(),
            Self::Object(fields) => (fields.iter())
                .map(|(name, value)| (&**name, value.to_value()))
                .collect(),
        }
    }
}

/// Builds a [`Json`] of at most as many values as the cell allows, since a value can take far more
/// memory than its text.
#[derive(Clone, Copy)]
struct Budget<'b>(&'b Cell<usize>);

impl<'de> DeserializeSeed<'de> for Budget<'_> {
    type Value = Json<'de>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Json<'de>, D::Error> {
        let left = self.0.get().checked_sub(1);
        self.0
            .set(left.ok_or_else(|| D::Error::custom("it has too many values"))?);
        input.deserialize_any(self)
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Budget<'_> {
    type Value = Json<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'de>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'de>, E> {
        Ok(Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Json<'de>, E> {
        Ok(Json::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'de>, E> {
        Ok(Json::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Json<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Json<'de>, A::Error> {
        let mut fields = Vec::new();
        while let Some(Name(name)) = input.next_key()? {
            fields.push((name, input.next_value_seed(self)?));
        }
        Ok(Json::Object(fields))
    }
}
