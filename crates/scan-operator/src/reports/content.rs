//! The results of one Report: the most severe that fit, in memory that does not grow with their number.
//!
//! More people can read a Report than a Scan's files. So a result has none of a finding's
//! description, attributes or URL's query, which can all quote a secret.

use std::{cmp::Reverse, collections::BTreeMap};

use flotilla_text::one_line;
use kube::ResourceExt;
use report_formats::open_reports::{TRUNCATED_ANNOTATION, json_bytes};
use serde_json::{Value, json};

use super::report::Report;
use crate::{
    accepted::Acceptance,
    api::Scan,
    findings::{Severity, Summary},
};

pub const SOURCE: &str = "flotilla-scan-operator";
const MOST_BYTES: usize = 250 << 10;
/// The keys, the timestamp, and the fields that have only a few values.
const FIXED_BYTES: usize = 300;
const TEXT_LENGTH: usize = 300;

/// In the order in which results get a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Error,
    Fail,
    /// An informational finding.
    Warn,
    /// An accepted finding.
    Skip,
}

impl Outcome {
    const ALL: [Self; 4] = [Self::Error, Self::Fail, Self::Warn, Self::Skip];

    fn unless_accepted(severity: Option<Severity>) -> Self {
        match severity {
            Some(Severity::Informational) => Self::Warn,
            _ => Self::Fail,
        }
    }
}

const OUTCOMES: [&str; 4] = ["error", "fail", "warn", "skip"];

/// A result names no run, so that a run with the same findings causes no write.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    outcome: Outcome,
    severity: Reverse<Option<Severity>>,
    scan_type: String,
    rule: String,
    category: String,
    /// Policy Reporter shows results that differ in no other way only once, so this has the location.
    message: String,
    /// The name of the AcceptedFinding, and its reason.
    acceptance: Option<(String, String)>,
}

#[derive(Default)]
pub struct Content {
    /// How often each occurs.
    entries: BTreeMap<Entry, usize>,
    bytes: usize,
    /// The first that found no place. No later one gets a place, whatever the order of arrival.
    first_left_out: Option<Entry>,
    /// By [`Outcome`], with those that found no place.
    counts: [usize; 4],
    /// It comes from a Report that lacked some results.
    was_truncated: bool,
}

impl Content {
    /// What a Report shows already, for when the files are gone. A finding comes back if its
    /// acceptance is not among the `active` ones, and errors with a message in `outdated` go.
    pub fn kept(old: &Report, active: &[Acceptance], outdated: &[&str]) -> Self {
        let field = |name: &str| old.fields.get(name).unwrap_or(&Value::Null);
        let number = |value: &Value| {
            value
                .as_u64()
                .map_or(0, |it| it.min(u32::MAX.into()) as usize)
        };
        let (mut content, mut listed) = (Self::default(), [0; 4]);
        for result in field("results").as_array().into_iter().flatten() {
            let Some(mut entry) = Entry::read(result) else {
                continue;
            };
            let count = result["properties"]["occurrences"].as_str();
            let count = count.and_then(|it| it.parse::<u32>().ok()).unwrap_or(1) as usize;
            listed[entry.outcome as usize] += count;
            let has_ended =
                |(name, _): &mut (String, String)| active.iter().all(|it| it.name != *name);
            if entry.acceptance.take_if(has_ended).is_some() {
                entry.outcome = Outcome::unless_accepted(entry.severity.0);
            }
            if entry.outcome != Outcome::Error || !outdated.contains(&entry.message.as_str()) {
                content.counts[entry.outcome as usize] += count;
                content.keep(entry, count);
            }
        }
        content.was_truncated = old.annotations().contains_key(TRUNCATED_ANNOTATION);
        if content.was_truncated {
            for (index, name) in OUTCOMES.into_iter().enumerate() {
                content.counts[index] +=
                    number(&field("summary")[name]).saturating_sub(listed[index]);
            }
        }
        content
    }

    pub fn add_finding(&mut self, scan: &Scan, finding: &Summary, accepted: Option<&Acceptance>) {
        let short = |text: &str| one_line(text, TEXT_LENGTH);
        let location = match &finding.file {
            Some((file, Some(line))) => format!("{file}:{line}"),
            // trivy's query is no request's: it names the image or the workload.
            _ if finding.location.starts_with("scb://trivy/") => finding.location.to_string(),
            _ => (finding
                .location
                .split(['?', '#'])
                .next()
                .unwrap_or_default())
            .to_owned(),
        };
        self.add(Entry {
            outcome: match accepted {
                Some(_) => Outcome::Skip,
                None => Outcome::unless_accepted(Some(finding.severity)),
            },
            severity: Reverse(Some(finding.severity)),
            scan_type: short(&scan.spec.scan_type),
            rule: short(&finding.rule),
            category: short(&finding.category),
            message: match location.is_empty() {
                true => short(&finding.name),
                false => format!("{} at {}", short(&finding.name), short(&location)),
            },
            acceptance: accepted.map(|it| (it.name.clone(), short(&it.reason))),
        });
    }

    /// Says that a Scan's findings are unknown, which must not look as if it had none.
    pub fn add_error(&mut self, scan_type: &str, problem: &str) {
        self.add(Entry {
            outcome: Outcome::Error,
            severity: Reverse(None),
            scan_type: one_line(scan_type, TEXT_LENGTH),
            rule: "run".into(),
            category: String::new(),
            message: one_line(problem, TEXT_LENGTH),
            acceptance: None,
        });
    }

    pub fn merge(&mut self, other: Self) {
        if let Some(theirs) = other.first_left_out
            && self.has_place_for(&theirs)
        {
            let cut = self.entries.split_off(&theirs);
            self.bytes -= cut.keys().map(Entry::bytes).sum::<usize>();
            self.first_left_out = Some(theirs);
        }
        for (entry, count) in other.entries {
            self.keep(entry, count);
        }
        for (sum, count) in self.counts.iter_mut().zip(other.counts) {
            *sum += count;
        }
    }

    pub fn is_truncated(&self) -> bool {
        self.first_left_out.is_some() || self.was_truncated
    }

    pub fn summary(&self) -> Value {
        let counts = OUTCOMES.into_iter().zip(self.counts);
        Value::from_iter(counts.chain([("pass", 0)]))
    }

    /// The results, without their timestamps.
    pub fn results(&self) -> impl Iterator<Item = Value> {
        self.entries
            .iter()
            .map(|(entry, count)| entry.result(*count))
    }

    fn add(&mut self, entry: Entry) {
        self.counts[entry.outcome as usize] += 1;
        self.keep(entry, 1);
    }

    fn has_place_for(&self, entry: &Entry) -> bool {
        self.first_left_out
            .as_ref()
            .is_none_or(|first| entry < first)
    }

    fn keep(&mut self, entry: Entry, count: usize) {
        if !self.has_place_for(&entry) {
            return;
        }
        let bytes = entry.bytes();
        let total = self.entries.entry(entry).or_default();
        self.bytes += if *total == 0 { bytes } else { 0 };
        *total += count;
        while self.bytes > MOST_BYTES
            && let Some((last, _)) = self.entries.pop_last()
        {
            self.bytes -= last.bytes();
            self.first_left_out = Some(last);
        }
    }
}

impl Entry {
    fn read(result: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let outcome = OUTCOMES.iter().position(|it| result["result"] == *it)?;
        let severity = match result["severity"].as_str() {
            Some("info") => Some(Severity::Informational),
            name => name.and_then(Severity::named),
        };
        let (name, reason) = (
            &result["properties"]["acceptedFinding"],
            &result["properties"]["reason"],
        );
        Some(Self {
            outcome: Outcome::ALL[outcome],
            severity: Reverse(severity),
            scan_type: text(&result["policy"]),
            rule: text(&result["rule"]),
            category: text(&result["category"]),
            message: text(&result["message"]),
            acceptance: name.is_string().then(|| (text(name), text(reason))),
        })
    }

    /// At least the result's size in the API server's JSON.
    fn bytes(&self) -> usize {
        let texts = [&self.scan_type, &self.rule, &self.category, &self.message];
        let acceptance = self
            .acceptance
            .iter()
            .flat_map(|(name, reason)| [name, reason]);
        let sizes = texts.into_iter().chain(acceptance).map(|it| json_bytes(it));
        FIXED_BYTES + sizes.sum::<usize>()
    }

    fn result(&self, count: usize) -> Value {
        let mut result = json!({
            "source": SOURCE,
            "policy": self.scan_type,
            "rule": self.rule,
            "category": self.category,
            "message": self.message,
            "result": OUTCOMES[self.outcome as usize],
            "scored": true,
        });
        match self.severity.0 {
            Some(Severity::Informational) => result["severity"] = "info".into(),
            Some(severity) => result["severity"] = severity.name().into(),
            None => {}
        }
        if let Some((name, reason)) = &self.acceptance {
            result["properties"] = json!({"acceptedFinding": name, "reason": reason});
        }
        if count > 1 {
            result["properties"]["occurrences"] = count.to_string().into();
        }
        result
    }
}
