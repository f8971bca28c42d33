//! Keeps the passwords and keys that a scanner found or used out of reports.

use serde_json::Value;

use crate::text::{REDACTED, without_url_secrets};
use borrowed_json::Json;

/// The attributes whose value is a secret: gitleaks' `offender`, ncrack's `password` and the like.
const SECRETS: [&str; 4] = ["offender", "password", "secret", "token"];
/// The attributes that quote what nuclei and ZAP sent or received, such as a cookie or a key.
const EVIDENCE: [&str; 7] = [
    "request",
    "response",
    "curl_command",
    "extracted_results",
    "evidence",
    "otherinfo",
    "zap_otherinfo",
];
/// The fields that link to advisories, whose queries say which advisory is meant.
const LINKS: [&str; 3] = ["references", "reference", "zap_reference"];
/// A password such as `ssh` would otherwise be cut out of unrelated words, which would reveal it.
const SHORTEST_SEARCHED: usize = 6;

/// The secrets of one finding. A hook may have copied them into other fields.
pub struct Secrets<'a> {
    values: Vec<&'a str>,
    /// gitleaks quotes the line that has the secret.
    hides_line: bool,
}

impl<'a> Secrets<'a> {
    pub fn of(finding: &'a Json) -> Self {
        let attributes = finding.get("attributes");
        let values = SECRETS.iter().map(|name| attributes.get(name).text());
        Self {
            values: Vec::from_iter(values.filter(|it| it.len() >= SHORTEST_SEARCHED)),
            hides_line: !matches!(attributes.get("offender"), Json::Null),
        }
    }

    pub fn remove_from(&self, text: &str) -> String {
        self.clean(text, false)
    }

    pub fn redact(&self, value: &mut Value) {
        self.walk(value, false);
    }

    fn clean(&self, text: &str, is_link: bool) -> String {
        let text = without_url_secrets(text, !is_link);
        (self.values.iter()).fold(text, |text, secret| text.replace(secret, REDACTED))
    }

    fn walk(&self, value: &mut Value, is_link: bool) {
        match value {
            Value::String(text) => *text = self.clean(text, is_link),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item, is_link)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    let mut hidden = SECRETS.iter().chain(&EVIDENCE);
                    let is_hidden = hidden.any(|it| it.eq_ignore_ascii_case(name))
                        || (self.hides_line && name == "line");
                    match is_hidden && !value.is_null() {
                        true => *value = REDACTED.into(),
                        false => self.walk(value, is_link || LINKS.contains(&name.as_str())),
                    }
                }
            }
            _ => {}
        }
    }
}
