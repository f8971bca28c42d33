//! Keeps the passwords and keys that a scanner found or used out of reports.

use serde_json::Value;

use super::json::Json;

const PLACEHOLDER: &str = "[redacted]";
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
        let text = without_credentials(text);
        (self.values.iter()).fold(text, |text, secret| text.replace(secret, PLACEHOLDER))
    }

    pub fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.remove_from(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    let mut hidden = SECRETS.iter().chain(&EVIDENCE);
                    let is_hidden = hidden.any(|it| it.eq_ignore_ascii_case(name))
                        || (self.hides_line && name == "line");
                    match is_hidden && !value.is_null() {
                        true => *value = PLACEHOLDER.into(),
                        false => self.redact(value),
                    }
                }
            }
            _ => {}
        }
    }
}

/// Replaces the user and the password in each URL, as in `https://ci:token@git.example`.
fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| "/?#".contains(c) || c.is_whitespace());
        clean += "://";
        match part[..end.unwrap_or(part.len())].rfind('@') {
            Some(at) => clean.extend([PLACEHOLDER, &part[at..]]),
            None => clean += part,
        }
    }
    clean
}
