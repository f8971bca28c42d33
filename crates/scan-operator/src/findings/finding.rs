//! One finding, in secureCodeBox's format.

use std::{borrow::Cow, cell::OnceCell};

use borrowed_json::Json;
use serde_json::Value;

use super::{
    fingerprint,
    secrets::Secrets,
    trivy::{self, Vulnerability},
};
use crate::text;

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
    key: OnceCell<u64>,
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
    pub fn parse(text: &'a str, most_values: usize) -> serde_json::Result<Self> {
        let (json, length) = Json::parse(text, most_values)?;
        Ok(Self {
            json,
            source: &text.as_bytes()[..length],
            identity: OnceCell::new(),
            key: OnceCell::new(),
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

    /// What two runs are compared by. It is the identity, but for the tag or digest of an image.
    pub fn comparison_key(&self) -> u64 {
        *self.key.get_or_init(|| {
            let given = self.field("fingerprint");
            let is_ours = given.is_empty() || fingerprint::own_identity_in(given).is_some();
            let key = Vulnerability::of(self).and_then(|it| it.across_builds());
            key.filter(|_| is_ours).unwrap_or_else(|| self.identity())
        })
    }

    /// A key for each method, path and parameter at which it occurs. ZAP gives one finding for a
    /// rule and a whole site, and lists these.
    pub fn places(&self) -> Vec<u64> {
        let listed = self.json.get("attributes").get("zap_finding_urls").items();
        let mut places = Vec::from_iter(listed.iter().map(|place| {
            let [method, uri, parameter] =
                ["method", "uri", "param"].map(|it| place.get(it).text());
            let address = uri.split(['?', '#']).next().unwrap_or_default();
            let path = address.splitn(4, '/').nth(3).unwrap_or_default();
            self.comparison_key() ^ text::hash(&[method, path, parameter])
        }));
        places.sort_unstable();
        places.dedup();
        places
    }

    /// Whether a further place makes it new. Lesser findings are on nearly every page of a site.
    pub fn is_judged_by_place(&self) -> bool {
        self.severity() >= Severity::Medium
    }

    /// Whether it names only a file, so that another repository in the same folder can have its
    /// fingerprint. That of gitleaks includes the secret.
    pub fn names_only_a_file(&self) -> bool {
        let (location, attributes) = (self.field("location"), self.json.get("attributes"));
        let artifact = location.strip_prefix(trivy::ARTIFACT);
        let has = |name| !attributes.get(name).text().is_empty();
        fingerprint::lines_in(location).is_some()
            || artifact.is_some_and(|it| it.starts_with(['/', '.']))
            || (has("file") && !has("offender"))
    }

    /// The fingerprint, with the number that a [`fingerprint::Numbering`] gave it.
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
