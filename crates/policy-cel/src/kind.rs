//! CEL's types, without their parameters.

use std::fmt;

/// The type of a value, or what is known of an expression's type before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Not known until run time. No value has this kind.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    Str,
    Bytes,
    List,
    Map,
    Optional,
    Type,
    Duration,
    Timestamp,
    Quantity,
    Url,
    Ip,
    Cidr,
    Semver,
    Format,
    Image,
}

const NAMES: [(Kind, &str); 20] = [
    (Kind::Null, "null_type"),
    (Kind::Bool, "bool"),
    (Kind::Int, "int"),
    (Kind::Uint, "uint"),
    (Kind::Double, "double"),
    (Kind::Str, "string"),
    (Kind::Bytes, "bytes"),
    (Kind::List, "list"),
    (Kind::Map, "map"),
    (Kind::Optional, "optional_type"),
    (Kind::Type, "type"),
    (Kind::Duration, "google.protobuf.Duration"),
    (Kind::Timestamp, "google.protobuf.Timestamp"),
    (Kind::Quantity, "kubernetes.Quantity"),
    (Kind::Url, "kubernetes.URL"),
    (Kind::Ip, "net.IP"),
    (Kind::Cidr, "net.CIDR"),
    (Kind::Semver, "kubernetes.Semver"),
    (Kind::Format, "kubernetes.NamedFormat"),
    (Kind::Image, "kubernetes.Image"),
];

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        let row = NAMES.iter().find(|row| row.0 == self);
        row.map_or("dyn", |row| row.1)
    }

    /// Whether one value could have both types.
    pub fn fits(self, other: Self) -> bool {
        self == other || self == Self::Dyn || other == Self::Dyn
    }

    /// The type of a value that has one type or the other, unless CEL forbids mixing them.
    pub fn unify(self, other: Self) -> Option<Self> {
        let loose = |kind| matches!(kind, Self::Dyn | Self::Null);
        if self == other {
            Some(self)
        } else {
            (loose(self) || loose(other)).then_some(Self::Dyn)
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub fn is_ordered(self) -> bool {
        use Kind::*;
        self.is_number() || matches!(self, Bool | Str | Bytes | Duration | Timestamp)
    }

    /// Kinds as the inside of an argument list.
    pub fn list(kinds: impl IntoIterator<Item = Self>) -> String {
        let names: Vec<_> = kinds.into_iter().map(Self::name).collect();
        names.join(", ")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
