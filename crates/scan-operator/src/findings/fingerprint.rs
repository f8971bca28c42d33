//! What makes a finding the same in two runs.
//!
//! Everything in a finding counts unless it is known to vary. An unknown scanner can therefore make
//! an old finding look new, which a reader notices, but is unlikely to hide a new one.

use std::{cell::RefCell, collections::HashMap};

use borrowed_json::Json;
use foldhash::fast::RandomState;

use super::{Finding, trivy::Vulnerability};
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
/// The endings of the attributes that name an advisory or a rule.
const RULE_IDS: &str =
    "vulnerability id, cve id, cve, rule id, check id, template id, plugin id, pluginid";
/// Parsers choose the names of fields, so the memory of [`Meaning::of`] needs limits.
const MOST_REMEMBERED: usize = 1000;
const LONGEST_REMEMBERED: usize = 100;

/// Numbers the findings of one identity in the parser's order, as a package can be in an image
/// twice. It keeps a few bytes for each identity that it is shown.
#[derive(Default)]
pub struct Numbering(HashMap<u64, u32, RandomState>);

impl Numbering {
    /// The number for [`Finding::fingerprint`]. Call it once for each finding of a file.
    pub fn next(&mut self, finding: &Finding) -> u32 {
        let count = self.0.entry(finding.identity()).or_default();
        *count += 1;
        // An accepted fingerprint must not cover a place that its finding reaches later.
        let places = finding.is_judged_by_place().then(|| finding.places());
        let digest = places.into_iter().flatten().fold(0, u64::wrapping_add);
        *count + (digest >> 40) as u32
    }
}

/// The identity of the findings that have this fingerprint, whether it is ours or a parser's.
pub fn identity_in(fingerprint: &str) -> u64 {
    own_identity_in(fingerprint).unwrap_or_else(|| text::hash(&["given", fingerprint]))
}

/// The identity in a fingerprint that has our form, as those of a saved report do.
pub fn own_identity_in(fingerprint: &str) -> Option<u64> {
    let (hash, number) = fingerprint.split_once('-')?;
    let is_ours = hash.len() == 16 && number.parse::<u32>().is_ok();
    u64::from_str_radix(hash, 16).ok().filter(|_| is_ours)
}

/// Users store fingerprints in reports and in AcceptedFindings, so the text that is hashed here
/// must never change.
pub fn identity(finding: &Finding) -> u64 {
    let [given, name, category, location] =
        ["fingerprint", "name", "category", "location"].map(|name| finding.field(name));
    if !given.is_empty() {
        return identity_in(given);
    }
    if let Some(vulnerability) = Vulnerability::of(finding) {
        return vulnerability.identity();
    }
    let location = lines_in(location).map_or(location, |(file, _)| file);
    let own = VARYING_IN.iter().find(|(it, _)| *it == category);
    let own = own.map_or("", |(_, names)| names);
    let addresses = if location.is_empty() { "" } else { ADDRESSES };
    let mut left_out = Vec::with_capacity(16);
    for names in [own, addresses, VARYING_NAMES] {
        left_out.extend(names.split_ascii_whitespace());
    }
    let attributes = finding.json.get("attributes");
    let has_attributes = matches!(attributes, Json::Object(_));
    // The name is then the advisory's title, which is often added days later.
    let has_title = !attributes.get("vulnerabilityId").text().is_empty();
    let name = if has_title { "" } else { name };
    let mut attributes = fields_of(attributes);
    attributes
        .retain(|(name, _)| own != "*" && !name.starts_with(IMPORT) && !left_out.contains(name));
    // An ID is enough to name an advisory or a rule, whose text gets revised.
    let has_id = has_attributes && (own == "*" || attributes.iter().any(names_a_rule));
    let mut fields = fields_of(&finding.json);
    let is_revised = |name: &str| has_id && name == "description" || has_title && name == "name";
    fields.retain(|(name, _)| !(OF_THE_RUN.contains(name) || is_revised(name)));

    let mut text = Vec::with_capacity(1024);
    for part in [name, "\0", category, "\0", location, "\0["] {
        text.extend_from_slice(part.as_bytes());
    }
    let write_attribute = |text: &mut Vec<u8>, name: &str, value: &Json| match (name, value) {
        ("foundIn", Json::Text(target)) => write_text(text, &without_release(target)),
        _ => write(text, value),
    };
    let has_fields = write_object(
        &mut text,
        fields,
        &mut |text, name, value| match (name, value) {
            ("location", Json::Text(_)) => write_text(text, location),
            ("attributes", Json::Object(_)) => {
                write_object(text, attributes.clone(), &mut { write_attribute })
            }
            _ => write(text, value),
        },
    );
    text.extend_from_slice(if has_fields { b"," } else { b"null," });
    let references = finding.json.get("references").items().iter();
    let advisories = references.filter(|it| !["URL", "CWE"].contains(&it.get("type").text()));
    let has_advisories = write_list(&mut text, advisories);
    text.extend_from_slice(if has_advisories { b"]" } else { b"null]" });
    text::hash_bytes(&text)
}

/// The file and the first line of a location like semgrep's `main.go:3-5`.
pub fn lines_in(location: &str) -> Option<(&str, u32)> {
    let (file, lines) = location.rsplit_once(':')?;
    let (start, end) = lines.split_once('-')?;
    end.parse::<u32>().ok().filter(|_| !file.contains("://"))?;
    Some((file, start.parse().ok()?))
}

/// Turns trivy's `app:1 (alpine 3.12.0)` into `app:1`, since a rebuild can change the release.
/// In a scan of a cluster, the target stands in quotes within a longer text.
pub fn without_release(target: &str) -> String {
    if let Some((image, rest)) = target.rsplit_once(" (")
        && let Some((_, end)) = rest.split_once(')')
        && (end.is_empty() || end.starts_with('\''))
    {
        return format!("{image}{end}");
    }
    target.to_owned()
}

fn fields_of<'a>(object: &'a Json<'a>) -> Vec<(&'a str, &'a Json<'a>)> {
    Vec::from_iter(object.fields().iter().map(|(name, value)| (&**name, value)))
}

fn names_a_rule((field, value): &(&str, &Json)) -> bool {
    !matches!(value, Json::Null) && Meaning::of(field) == Meaning::RuleId
}

/// Writes the value as JSON without what varies or is empty, and with its fields and lists in a
/// fixed order. Like the functions below, it returns whether anything was left to write.
fn write(text: &mut Vec<u8>, value: &Json) -> bool {
    match value {
        Json::Object(_) => write_object(text, fields_of(value), &mut |text, _, it| write(text, it)),
        Json::List(items) => write_list(text, items.iter()),
        Json::Text(words) => write_text(text, words),
        scalar => (scalar.scalar()).is_some_and(|it| {
            text.extend_from_slice(it.as_bytes());
            true
        }),
    }
}

type WriteField<'a> = &'a mut dyn FnMut(&mut Vec<u8>, &str, &Json) -> bool;

fn write_object(text: &mut Vec<u8>, mut fields: Vec<(&str, &Json)>, write: WriteField) -> bool {
    fields.retain(|(name, value)| !matches!(value, Json::Null) && !varies(name, value));
    fields.sort_by_key(|(name, _)| *name);
    let start = text.len();
    for (name, value) in fields {
        let before = text.len();
        text.push(if before == start { b'{' } else { b',' });
        quote(text, name);
        text.push(b':');
        if !write(text, name, value) {
            text.truncate(before);
        }
    }
    text.extend((text.len() > start).then_some(b'}'));
    text.len() > start
}

fn write_list<'a>(text: &mut Vec<u8>, items: impl Iterator<Item = &'a Json<'a>>) -> bool {
    let mut written = Vec::from_iter(items.filter_map(|item| {
        let mut text = Vec::with_capacity(64);
        write(&mut text, item).then_some(text)
    }));
    written.sort_unstable();
    for (place, item) in written.iter().enumerate() {
        text.push(if place == 0 { b'[' } else { b',' });
        text.extend_from_slice(item);
    }
    text.extend((!written.is_empty()).then_some(b']'));
    !written.is_empty()
}

fn write_text(text: &mut Vec<u8>, words: &str) -> bool {
    let mut kept = String::with_capacity(words.len());
    for word in words.split_whitespace().filter(|word| !is_time(word)) {
        if !kept.is_empty() {
            kept.push(' ');
        }
        kept.push_str(word);
    }
    if !kept.is_empty() {
        quote(text, &kept);
    }
    !kept.is_empty()
}

fn quote(text: &mut Vec<u8>, string: &str) {
    serde_json::to_writer(text, string).expect("memory takes every write");
}

fn varies(field: &str, value: &Json) -> bool {
    match Meaning::of(field) {
        Meaning::Varying => true,
        // `seen_at` is a time, but nuclei's `matched_at` is a URL.
        Meaning::TimeOrPlace => matches!(value, Json::Number(_)),
        Meaning::RuleId | Meaning::Other => false,
    }
}

/// What a field's name says about its value.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Varying,
    TimeOrPlace,
    RuleId,
    Other,
}

impl Meaning {
    /// Every finding of a file has the same few names, so the answers are remembered.
    fn of(field: &str) -> Self {
        thread_local! {
            static KNOWN: RefCell<HashMap<String, Meaning, RandomState>> = RefCell::default();
        }
        KNOWN.with_borrow_mut(|known| {
            known.get(field).copied().unwrap_or_else(|| {
                let meaning = Self::read(field);
                if known.len() == MOST_REMEMBERED {
                    known.clear();
                }
                if field.len() <= LONGEST_REMEMBERED {
                    known.insert(field.to_owned(), meaning);
                }
                meaning
            })
        })
    }

    fn read(field: &str) -> Self {
        let words = words(field);
        let ends_in = |endings: &str| {
            let mut starts = endings.split(", ").filter_map(|it| words.strip_suffix(it));
            starts.any(|start| start.is_empty() || start.ends_with(' '))
        };
        if VARYING.into_iter().any(ends_in) {
            Self::Varying
        } else if ends_in("at") {
            Self::TimeOrPlace
        } else if field == "id" || ends_in(RULE_IDS) {
            Self::RuleId
        } else {
            Self::Other
        }
    }
}

/// Turns `fixedVersion`, `fixed_version` and `Fixed-Version` into `fixed version`.
fn words(field: &str) -> String {
    let (mut words, mut follows_lower) = (String::with_capacity(field.len() + 4), false);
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
    if !word.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let digits = word.chars().take(16);
    let shape = String::from_iter(digits.map(|c| if c.is_ascii_digit() { '0' } else { c }));
    matches!(
        shape.as_str(),
        "0000-00-00" | "0000-00-00T00:00" | "00:00" | "00:00:00" | "00:00:00.000"
    )
}
