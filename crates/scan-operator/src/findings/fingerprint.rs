//! What makes a finding the same in two runs.
//!
//! Everything in a finding counts unless it is known to vary. An unknown scanner can therefore make
//! an old finding look new, which a reader notices, but is unlikely to hide a new one.

use serde_json::{Map, Value, json};

use crate::text;

/// What the parser's SDK makes up on each parse.
pub const OF_THE_RUN: [&str; 4] = ["id", "parsed_at", "identified_at", "scan"];

/// A field is left out if its name ends in one of these, whatever its case and separators.
const VARYING: [&str; 6] = [
    // When and how fast.
    "time, timestamp, date, duration, elapsed, latency, ms, seconds, age, ttl",
    // How the scanner got there.
    "count, requests, request, response, curl command, download link, nonce, ffufhash",
    "request id, scan id, run id, trace id, session id, job id",
    // Edits elsewhere in a file move a finding.
    "line number, start line, end line",
    // Advisories and rules are revised.
    "severity, confidence, score, cvss, epss, riskcode, tags, fixed version, template url",
    "mitigation, solution, remediation, hint, reference, references",
];

/// What else varies in the attributes of upstream's parsers, by category. `*` is every attribute.
const VARYING_IN: [(&str, &str); 7] = [
    (
        "Open Port",
        "scripts method serviceProduct serviceVersion operating_system",
    ),
    ("Host", "operating_system"),
    ("Subdomain", "source"),
    ("Webserver Content", "length words lines"),
    ("WEB APPLICATION", "*"),
    ("Git Repository", "topics archived"),
    // The parser encrypts it anew each time.
    ("Discovered Credentials", "password"),
];
/// The same for parsers whose category is the name of a rule.
const VARYING_NAMES: &str = "zap_finding_urls zap_otherinfo wpscan_version banner";
/// The DefectDojo hook adds the IDs of each import under this prefix.
const IMPORT: &str = "defectdojo.org/";
/// What a location resolves to.
const ADDRESSES: &str = "ip ip_address ip_addresses mac_address";

/// Equal for findings that are the same but for their severity and for what varies between runs.
pub fn identity(finding: &Value) -> u64 {
    let mut fields = finding.as_object().cloned().unwrap_or_default();
    if let Some(given) = fields.get("fingerprint").and_then(Value::as_str)
        && !given.is_empty()
    {
        return text::hash(&["given", given]);
    }
    let [name, category, location] =
        ["name", "category", "location"].map(|name| super::field(finding, name));
    let location = without_lines(location);
    fields.retain(|field, _| !OF_THE_RUN.contains(&field.as_str()));
    if let Some(Value::String(whole)) = fields.get_mut("location") {
        location.clone_into(whole);
    }
    if let Some(Value::Object(attributes)) = fields.get_mut("attributes") {
        if let Some(Value::String(target)) = attributes.get_mut("foundIn") {
            *target = without_release(target);
        }
        let own = VARYING_IN.iter().find(|(it, _)| *it == category);
        let own = own.map_or("", |(_, names)| names);
        let addresses = if location.is_empty() { "" } else { ADDRESSES };
        attributes.retain(|field, _| {
            let mut names = [own, addresses, VARYING_NAMES]
                .into_iter()
                .flat_map(str::split_whitespace);
            !field.starts_with(IMPORT) && !names.any(|name| name == field || name == "*")
        });
        // An ID is enough to name an advisory or a rule, whose text gets revised.
        if attributes.iter().any(names_a_rule) || own == "*" {
            fields.remove("description");
        }
    }
    let references = finding["references"].as_array().into_iter().flatten();
    let advisories = references.filter(|it| it["type"] != "URL" && it["type"] != "CWE");
    let lasting = json!([
        lasting(&Value::Object(fields)),
        lasting(&advisories.cloned().collect())
    ]);
    text::hash(&[name, category, location, &lasting.to_string()])
}

/// Turns semgrep's `main.go:3-5` into `main.go`, since edits elsewhere in a file move a finding.
fn without_lines(location: &str) -> &str {
    let is_range = |text: &str| {
        text.split_once('-')
            .is_some_and(|(start, end)| [start, end].iter().all(|it| it.parse::<u32>().is_ok()))
    };
    match location.rsplit_once(':') {
        Some((file, lines)) if is_range(lines) && !file.contains("://") => file,
        _ => location,
    }
}

/// Turns trivy's `app:1 (alpine 3.12.0)` into `app:1`, since a rebuild can change the release.
/// In a scan of a cluster, the target stands in quotes within a longer text.
fn without_release(target: &str) -> String {
    if let Some((image, rest)) = target.rsplit_once(" (")
        && let Some((_, end)) = rest.split_once(')')
        && (end.is_empty() || end.starts_with('\''))
    {
        return format!("{image}{end}");
    }
    target.to_owned()
}

fn names_a_rule((field, value): (&String, &Value)) -> bool {
    let ids = "vulnerability id, cve id, cve, rule id, check id, template id, plugin id, pluginid";
    !value.is_null() && (field == "id" || ends_in(&words(field), ids))
}

/// The value without what varies or is empty, and with its fields and lists in a fixed order.
fn lasting(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, value)| !varies(name, value));
            let kept = kept.map(|(name, value)| (name.clone(), lasting(value)));
            let mut kept = Map::from_iter(kept.filter(|(_, value)| !value.is_null()));
            kept.sort_keys();
            json!(Some(kept).filter(|kept| !kept.is_empty()))
        }
        Value::Array(items) => {
            let mut kept = Vec::from_iter(items.iter().map(lasting).filter(|it| !it.is_null()));
            kept.sort_by_cached_key(Value::to_string);
            json!(Some(kept).filter(|kept| !kept.is_empty()))
        }
        Value::String(text) => {
            let kept = Vec::from_iter(text.split_whitespace().filter(|word| !is_time(word)));
            json!(Some(kept.join(" ")).filter(|kept| !kept.is_empty()))
        }
        other => other.clone(),
    }
}

fn varies(field: &str, value: &Value) -> bool {
    let words = words(field);
    // `seen_at` is a time, but nuclei's `matched_at` is a URL.
    VARYING.iter().any(|endings| ends_in(&words, endings))
        || (value.is_number() && ends_in(&words, "at"))
}

fn ends_in(words: &str, endings: &str) -> bool {
    let mut starts = endings.split(", ").filter_map(|it| words.strip_suffix(it));
    starts.any(|start| start.is_empty() || start.ends_with(' '))
}

/// Turns `fixedVersion`, `fixed_version` and `Fixed-Version` into `fixed version`.
fn words(field: &str) -> String {
    let (mut words, mut follows_lower) = (String::new(), false);
    for c in field.chars() {
        if c.is_uppercase() && follows_lower {
            words.push(' ');
        }
        words.push(match c.is_alphanumeric() {
            true => c.to_ascii_lowercase(),
            false => ' ',
        });
        follows_lower = c.is_lowercase();
    }
    words
}

fn is_time(word: &str) -> bool {
    let word = word.trim_matches(|c: char| c.is_ascii_punctuation());
    let digits = word.chars().take(16);
    let shape = String::from_iter(digits.map(|c| if c.is_ascii_digit() { '0' } else { c }));
    matches!(
        shape.as_str(),
        "0000-00-00" | "0000-00-00T00:00" | "00:00" | "00:00:00" | "00:00:00.000"
    )
}
