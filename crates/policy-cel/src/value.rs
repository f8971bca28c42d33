//! Values. All of them borrow, from the documents, the program or the evaluation's arena, so
//! copying one is free and none is ever dropped.

use std::cmp::Ordering;
use std::net::IpAddr;

use flotilla_text::is_same;
use ipnet::IpNet;
use serde_json::Value as Json;

use crate::fault::{Fault, Result};
use crate::kind::Kind;
use crate::quantity::Quantity;
use crate::time::Timestamp;

/// 2^63: the doubles from its negative up to but excluding it fit an `i64`.
pub(crate) const INT_BOUND: f64 = 9_223_372_036_854_775_808.0;

// With a tag of one byte, a value is copied in overlapping pieces, on which the processor stalls.
#[repr(u64)]
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Value<'a>]),
    JsonList(&'a [Json]),
    /// Sorted by [`key_order`], without duplicates.
    Map(&'a [(Value<'a>, Value<'a>)]),
    JsonMap(&'a serde_json::Map<String, Json>),
    Optional(Option<&'a Value<'a>>),
    Type(Kind),
    /// Nanoseconds.
    Duration(i64),
    Timestamp(&'a Timestamp),
    Quantity(&'a Quantity),
    /// Text that is known to parse.
    Url(&'a str),
    Ip(&'a IpAddr),
    Cidr(&'a IpNet),
    /// Text that is known to parse.
    Semver(&'a str),
    Format(&'static NamedFormat),
    /// Text that is known to parse.
    Image(&'a str),
}

/// A format of strings, such as `dns1123Label`.
pub(crate) struct NamedFormat {
    pub name: &'static str,
    pub problems: fn(&str) -> Vec<String>,
}

/// Defines methods that unwrap one variant, or fail as CEL does on an operand of the wrong type.
macro_rules! accessors {
    ($($name:ident: $variant:ident => $inner:ty,)*) => {$(
        #[inline]
        pub fn $name(self) -> Result<$inner> {
            match self {
                Self::$variant(inner) => Ok(inner),
                _ => Err(Fault::no_overload()),
            }
        }
    )*};
}

impl<'a> Value<'a> {
    accessors! {
        bool: Bool => bool,
        int: Int => i64,
        str: Str => &'a str,
        bytes: Bytes => &'a [u8],
        optional: Optional => Option<&'a Value<'a>>,
        duration: Duration => i64,
        timestamp: Timestamp => &'a Timestamp,
        quantity: Quantity => &'a Quantity,
        url: Url => &'a str,
        ip: Ip => &'a IpAddr,
        cidr: Cidr => &'a IpNet,
        semver: Semver => &'a str,
        image: Image => &'a str,
        format: Format => &'static NamedFormat,
    }

    #[inline]
    pub fn from_number(number: &serde_json::Number) -> Self {
        number.as_i64().map(Self::Int).unwrap_or_else(|| {
            // Kubernetes stores `2.0` as `2`.
            let double = number.as_f64().unwrap_or(f64::NAN);
            whole(double).map_or(Self::Double(double), Self::Int)
        })
    }

    #[inline]
    pub fn list(self) -> Result<List<'a>> {
        self.as_list().ok_or_else(Fault::no_overload)
    }

    #[inline]
    pub fn as_list(self) -> Option<List<'a>> {
        match self {
            Self::List(items) => Some(List::Built(items)),
            Self::JsonList(items) => Some(List::Json(items)),
            _ => None,
        }
    }

    #[inline]
    pub fn as_map(self) -> Option<Map<'a>> {
        match self {
            Self::Map(entries) => Some(Map::Built(entries)),
            Self::JsonMap(map) => Some(Map::Json(map)),
            _ => None,
        }
    }

    /// The length of a string or bytes, for the budget; 0 for anything else.
    #[inline]
    pub fn byte_len(self) -> usize {
        match self {
            Self::Str(text) | Self::Url(text) | Self::Semver(text) | Self::Image(text) => {
                text.len()
            }
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::Null => Kind::Null,
            Self::Bool(_) => Kind::Bool,
            Self::Int(_) => Kind::Int,
            Self::Uint(_) => Kind::Uint,
            Self::Double(_) => Kind::Double,
            Self::Str(_) => Kind::Str,
            Self::Bytes(_) => Kind::Bytes,
            Self::List(_) | Self::JsonList(_) => Kind::List,
            Self::Map(_) | Self::JsonMap(_) => Kind::Map,
            Self::Optional(_) => Kind::Optional,
            Self::Type(_) => Kind::Type,
            Self::Duration(_) => Kind::Duration,
            Self::Timestamp(_) => Kind::Timestamp,
            Self::Quantity(_) => Kind::Quantity,
            Self::Url(_) => Kind::Url,
            Self::Ip(_) => Kind::Ip,
            Self::Cidr(_) => Kind::Cidr,
            Self::Semver(_) => Kind::Semver,
            Self::Format(_) => Kind::Format,
            Self::Image(_) => Kind::Image,
        }
    }
}

impl<'a> From<&'a Json> for Value<'a> {
    #[inline]
    fn from(json: &'a Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::String(text) => Self::Str(text),
            Json::Array(items) => Self::JsonList(items),
            Json::Object(map) => Self::JsonMap(map),
            Json::Number(number) => Self::from_number(number),
        }
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Str(text)
    }
}

/// The integer that a double equals, if there is one.
pub(crate) fn whole(double: f64) -> Option<i64> {
    (double.fract() == 0.0 && (-INT_BOUND..INT_BOUND).contains(&double)).then_some(double as i64)
}

#[derive(Clone, Copy)]
pub(crate) enum List<'a> {
    Built(&'a [Value<'a>]),
    Json(&'a [Json]),
}

impl<'a> List<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Built(items) => items.len(),
            Self::Json(items) => items.len(),
        }
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Value<'a>> {
        match self {
            Self::Built(items) => items.get(index).copied(),
            Self::Json(items) => items.get(index).map(Value::from),
        }
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Value<'a>> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |index| self.get(index).unwrap_or(Value::Null))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Map<'a> {
    Built(&'a [(Value<'a>, Value<'a>)]),
    Json(&'a serde_json::Map<String, Json>),
}

impl<'a> Map<'a> {
    pub fn len(self) -> usize {
        match self {
            Self::Built(entries) => entries.len(),
            Self::Json(map) => map.len(),
        }
    }

    #[inline]
    pub fn get(self, key: Value<'_>) -> Option<Value<'a>> {
        match (self, key) {
            (Self::Json(map), Value::Str(key)) => map.get(key).map(Value::from),
            (Self::Json(_), _) => None,
            // Most keys differ in length, which is quicker to tell than their order.
            (Self::Built(entries), Value::Str(key)) if entries.len() <= 16 => {
                let is_key = |own: Value| matches!(own, Value::Str(own) if is_same(own.as_bytes(), key.as_bytes()));
                let found = entries.iter().find(|entry| is_key(entry.0));
                found.map(|entry| entry.1)
            }
            (Self::Built(entries), _) => {
                let found = entries.binary_search_by(|entry| key_order(entry.0, key));
                found.ok().map(|index| entries[index].1)
            }
        }
    }

    /// The entries in the order of their keys.
    pub fn iter(self) -> impl Iterator<Item = (Value<'a>, Value<'a>)> {
        let (built, json) = match self {
            Self::Built(entries) => (entries, None),
            Self::Json(map) => (&[][..], Some(map)),
        };
        let json = json.into_iter().flatten();
        let json = json.map(|(key, value)| (Value::Str(key), value.into()));
        built.iter().copied().chain(json)
    }
}

#[inline]
pub(crate) fn partial_order(left: Value, right: Value) -> Option<Ordering> {
    use Value::*;
    Some(match (left, right) {
        (Int(a), Int(b)) | (Duration(a), Duration(b)) => a.cmp(&b),
        (Str(a), Str(b)) => a.cmp(b),
        (Bool(a), Bool(b)) => a.cmp(&b),
        (Uint(a), Uint(b)) => a.cmp(&b),
        (Bytes(a), Bytes(b)) => a.cmp(b),
        (Timestamp(a), Timestamp(b)) => a.utc.cmp(&b.utc),
        (Int(a), Uint(b)) => i128::from(a).cmp(&b.into()),
        (Uint(a), Int(b)) => i128::from(a).cmp(&b.into()),
        _ => return as_double(left)?.partial_cmp(&as_double(right)?),
    })
}

pub(crate) fn as_double(value: Value) -> Option<f64> {
    match value {
        Value::Int(int) => Some(int as f64),
        Value::Uint(uint) => Some(uint as f64),
        Value::Double(double) => Some(double),
        _ => None,
    }
}

/// A total order on the values that can be map keys. Numbers of all types sort together.
pub(crate) fn key_order(left: Value, right: Value) -> Ordering {
    // Rounding to a double merges large integers, which the exact part then tells apart.
    let number = |value| {
        let double = as_double(value)?;
        let exact = match value {
            Value::Int(int) => i128::from(int),
            Value::Uint(uint) => i128::from(uint),
            _ => double as i128,
        };
        Some((double + 0.0, exact))
    };
    match (number(left), number(right)) {
        (Some(a), Some(b)) => a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)),
        _ => partial_order(left, right)
            .unwrap_or_else(|| (left.kind() as u8).cmp(&(right.kind() as u8))),
    }
}
