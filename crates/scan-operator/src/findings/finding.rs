//! One finding, in secureCodeBox's format.

use std::{
    borrow::Cow,
    cell::{Cell, OnceCell},
};

use serde::de::{DeserializeSeed, IgnoredAny};
use serde_json::Value;

use super::{
    fingerprint,
    json::{Budget, Json},
    secrets::Secrets,
};

/// The attributes in which upstream's parsers name an advisory or a rule.
const RULE_IDS: [&str; 3] = ["vulnerabilityId", "template_id", "id"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Informational,
    Low,
    Medium,
    High,
}

impl Severity {
    /// From the lowest to the highest, so that `severity as usize` is its place.
    pub const ALL: [Self; 4] = [Self::Informational, Self::Low, Self::Medium, Self::High];

    /// The name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Informational => "informational",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }

    /// The severity of this name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|it| it.name().eq_ignore_ascii_case(name))
    }
}

/// A finding as its parser and the hooks left it. It can hold secrets that the scanner found, so
/// take what is to be shown from [`Finding::summary`] or [`Finding::redacted`].
pub struct Finding<'a> {
    pub(super) json: Json<'a>,
    source: &'a [u8],
    identity: OnceCell<u64>,
}

/// What reports say about a finding. It has none of the secrets that the scanner found.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub severity: Severity,
    pub category: String,
    pub name: String,
    pub description: String,
    /// An address or a file, as the scanner gave it. It can be empty.
    pub location: String,
    /// The ID of the advisory or the rule if the parser gives one, and otherwise the name.
    pub rule: String,
    /// The file and the line, for a finding in source code.
    pub file: Option<(String, Option<u32>)>,
}

impl<'a> Finding<'a> {
    /// Parses the JSON value at the start of `text`, if it consists of at most `most_values` values.
    pub fn parse(text: &'a [u8], most_values: usize) -> serde_json::Result<Self> {
        let mut input = serde_json::Deserializer::from_slice(text);
        let json = Budget(&Cell::new(most_values)).deserialize(&mut input)?;
        Ok(Self {
            json,
            source: &text[..input.into_iter::<IgnoredAny>().byte_offset()],
            identity: OnceCell::new(),
        })
    }

    /// The finding's text in its file.
    pub fn source(&self) -> &'a [u8] {
        self.source
    }

    /// The text of a field, which is empty if the field is no string.
    pub fn field(&self, name: &str) -> &str {
        self.json.get(name).text()
    }

    pub fn has(&self, field: &str) -> bool {
        !matches!(self.json.get(field), Json::Null)
    }

    /// An attribute's value as text, or the values of its items if it is a list.
    pub fn attribute(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        let value = self.json.get("attributes").get(name);
        (value.items().iter().chain([value])).filter_map(Json::scalar)
    }

    /// A severity that is missing or unknown, such as `CRITICAL`, is high, so that it passes no gate.
    pub fn severity(&self) -> Severity {
        Severity::named(self.field("severity")).unwrap_or(Severity::High)
    }

    /// The field `location`, or the file for gitleaks, which gives no location.
    pub fn location(&self) -> &str {
        match self.field("location") {
            "" => self.json.get("attributes").get("file").text(),
            location => location,
        }
    }

    /// Equal for findings that are the same but for their severity and for what varies between
    /// runs. Several findings of one run can share it.
    pub fn identity(&self) -> u64 {
        *self.identity.get_or_init(|| fingerprint::identity(self))
    }

    /// The fingerprint, given that this is the `number`th finding of its identity in its file.
    pub fn fingerprint(&self, number: u32) -> String {
        match self.field("fingerprint") {
            "" => format!("{:016x}-{number}", self.identity()),
            given => given.to_owned(),
        }
    }

    pub fn summary(&self) -> Summary {
        let (secrets, attributes) = (Secrets::of(&self.json), self.json.get("attributes"));
        let clean = |text: &str| secrets.remove_from(text);
        let mut ids = RULE_IDS.iter().map(|name| attributes.get(name).text());
        let file = match (self.field("location"), attributes.get("file").text()) {
            (location, "") => {
                fingerprint::lines_in(location).map(|(file, line)| (file, Some(line)))
            }
            (_, file) => {
                let line = attributes.get("line_number").scalar();
                Some((file, line.and_then(|line| line.parse().ok())))
            }
        };
        Summary {
            severity: self.severity(),
            category: clean(self.field("category")),
            name: clean(self.field("name")),
            description: clean(self.field("description")),
            location: clean(self.location()),
            rule: clean(ids.find(|id| !id.is_empty()).unwrap_or(self.field("name"))),
            file: file.map(|(file, line)| (clean(file), line.filter(|line| *line > 0))),
        }
    }

    /// Every field, secrets included.
    pub fn whole(&self) -> Value {
        self.json.to_value()
    }

    /// Every field, with a placeholder for each secret.
    pub fn redacted(&self) -> Value {
        let mut value = self.whole();
        Secrets::of(&self.json).redact(&mut value);
        value
    }
}
