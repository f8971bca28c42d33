//! Decides which findings are accepted. It makes no calls and reads no clock.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{AcceptedFinding, Labels, Scan},
    findings::{Finding, Numbering, Severity, identity_in},
    text::quotable,
};

/// A valid AcceptedFinding.
#[derive(Clone, Debug, PartialEq)]
pub struct Acceptance {
    pub name: String,
    pub reason: String,
    pub expires: Option<Timestamp>,
    namespace: Option<String>,
    max_severity: Severity,
    spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    fingerprints: Option<BTreeSet<String>>,
    #[serde(rename = "match")]
    patterns: Option<Patterns>,
    max_severity: Option<String>,
    scan_types: Option<Vec<String>>,
    #[serde(default)]
    scan_labels: Labels,
    reason: String,
    expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Patterns {
    name: Option<String>,
    category: Option<String>,
    location: Option<String>,
    #[serde(default)]
    attributes: BTreeMap<String, Value>,
}

impl Acceptance {
    /// An error names the field.
    pub fn read(object: &AcceptedFinding) -> Result<Self, String> {
        let written = Value::Object(object.spec.fields.clone());
        refuse_blanks("spec", &written).map_err(|problem| quotable(&problem))?;
        let spec: Spec = serde_path_to_error::deserialize(&written).map_err(|error| {
            let path = format!("spec.{}", error.path());
            quotable(&format!(
                "{}: {}",
                path.trim_end_matches('.'),
                error.inner()
            ))
        })?;
        if spec.fingerprints.is_none() && spec.patterns.is_none() {
            return Err("spec: needs fingerprints or match".into());
        }
        let mut attributes = spec.patterns.iter().flat_map(|it| &it.attributes);
        if let Some((name, _)) = attributes.find(|(_, it)| it.is_array() || it.is_object()) {
            let problem = "expected a string, a number or a boolean";
            return Err(quotable(&format!(
                "spec.match.attributes.{name}: {problem}"
            )));
        }
        let max_severity = Severity::named(spec.max_severity.as_deref().unwrap_or("high"));
        Ok(Self {
            name: object.name_any(),
            reason: spec.reason.clone(),
            expires: spec.expires,
            namespace: object.namespace(),
            max_severity: max_severity
                .ok_or("spec.maxSeverity: expected informational, low, medium or high")?,
            spec,
        })
    }

    /// The listed fingerprints that look like ours without their number. A parser's own could too.
    pub fn without_number(&self) -> impl Iterator<Item = &String> {
        let listed = self.spec.fingerprints.iter().flatten();
        listed.filter(|it| it.len() == 16 && u64::from_str_radix(it, 16).is_ok())
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    pub fn applies_to(&self, scan: &Scan) -> bool {
        let has_label = |(key, wanted): (&String, &String)| {
            (scan.labels().get(key)).is_some_and(|value| matches(wanted, value))
        };
        let is_type = |wanted: &String| matches(wanted, &scan.spec.scan_type);
        self.namespace == scan.metadata.namespace
            && (self.spec.scan_types.as_ref()).is_none_or(|types| types.iter().any(is_type))
            && self.spec.scan_labels.iter().all(has_label)
    }

    fn covers(&self, finding: &Finding, fingerprint: Option<&String>) -> bool {
        let is_listed = |listed: &BTreeSet<_>| fingerprint.is_some_and(|it| listed.contains(it));
        self.spec.fingerprints.as_ref().is_none_or(is_listed)
            && (self.spec.patterns.as_ref()).is_none_or(|patterns| patterns.cover(finding))
            && finding.severity() <= self.max_severity
    }
}

impl Patterns {
    fn cover(&self, finding: &Finding) -> bool {
        let fits = |wanted: &Option<String>, text: &str| {
            wanted.as_ref().is_none_or(|wanted| matches(wanted, text))
        };
        let has = |(name, wanted): (&String, &Value)| {
            finding.attribute(name).any(|value| match wanted {
                Value::String(pattern) => matches(pattern, &value),
                other => *other.to_string() == *value,
            })
        };
        fits(&self.name, finding.field("name"))
            && fits(&self.category, finding.field("category"))
            && fits(&self.location, finding.location())
            && self.attributes.iter().all(has)
    }
}

/// A clause that a template left blank must not be read as absent, which would accept more.
fn refuse_blanks(path: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Null if path != "spec.expires" => Err(format!("{path}: must not be null")),
        Value::Array(items) if items.is_empty() => Err(format!("{path}: must not be empty")),
        Value::Object(fields) if fields.is_empty() => Err(format!("{path}: must not be empty")),
        Value::Object(fields) => (fields.iter())
            .try_for_each(|(name, value)| refuse_blanks(&format!("{path}.{name}"), value)),
        _ => Ok(()),
    }
}

/// Whether the whole text fits a pattern in which `*` stands for any text.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let find_all = |text| {
        (middle.split('*')).try_fold(text, |text: &str, part| Some(text.split_once(part)?.1))
    };
    between.and_then(find_all).is_some()
}

/// Judges the findings of one Scan. Its memory does not grow with their number.
///
/// Show it the file from its start until [`Acceptor::starts_again`] says no.
pub struct Acceptor<'a> {
    /// The one that lasts longest comes first.
    acceptances: Vec<&'a Acceptance>,
    /// Only findings of these identities can have a listed fingerprint, so only they are numbered.
    identities: HashMap<u64, Equals>,
    numbering: Numbering,
    /// Why listed fingerprints have accepted nothing.
    pub warnings: BTreeSet<String>,
}

/// The findings of one identity. Only their order tells them apart, and an edit can change it. So
/// their fingerprints count only if all of them are listed.
#[derive(Default)]
struct Equals {
    has_listed: bool,
    has_unlisted: bool,
    is_refused: bool,
}

impl<'a> Acceptor<'a> {
    pub fn new(all: &'a [Acceptance], scan: &Scan) -> Self {
        let mut acceptances = Vec::from_iter(all.iter().filter(|it| it.applies_to(scan)));
        acceptances.sort_by_key(|&it| (Reverse(it.expires.unwrap_or(Timestamp::MAX)), &it.name));
        let listed = acceptances.iter().flat_map(|it| &it.spec.fingerprints);
        Self {
            identities: listed
                .flatten()
                .map(|it| (identity_in(it), Equals::default()))
                .collect(),
            acceptances,
            numbering: Numbering::default(),
            warnings: BTreeSet::new(),
        }
    }

    /// Of the acceptances that cover the finding, the one that lasts longest. The finding is
    /// accepted if that one [is active](Acceptance::is_active), and has come back otherwise.
    ///
    /// Call it once for each finding, in the file's order, since fingerprints follow that order.
    pub fn covering(&mut self, finding: &Finding) -> Option<&'a Acceptance> {
        let fingerprint = self.listed_fingerprint(finding);
        let warnings = &mut self.warnings;
        let covering = self.acceptances.iter().copied();
        covering.filter(|it| it.covers(finding, fingerprint.as_ref())).find(|it| {
            let is_vague = it.spec.fingerprints.is_some() && it.spec.scan_labels.is_empty() && finding.names_only_a_file();
            warnings.extend(is_vague.then(|| format!(
                "AcceptedFinding {} needs scanLabels that name the repository, since the fingerprint of a finding in a file does not",
                it.name
            )));
            !is_vague
        })
    }

    fn listed_fingerprint(&mut self, finding: &Finding) -> Option<String> {
        if self.identities.is_empty() {
            return None;
        }
        let equals = self.identities.get_mut(&finding.identity())?;
        let fingerprint = finding.fingerprint(self.numbering.next(finding));
        let mut lists = self.acceptances.iter().flat_map(|it| &it.spec.fingerprints);
        let is_listed = lists.any(|list| list.contains(&fingerprint));
        equals.has_listed |= is_listed;
        equals.has_unlisted |= !is_listed;
        if is_listed && equals.is_refused {
            self.warnings.insert(format!(
                "the fingerprint {fingerprint} accepts nothing until those that differ from it only in their number are listed too"
            ));
        }
        (is_listed && !equals.is_refused).then_some(fingerprint)
    }

    /// Ends a reading of the file, and returns whether its answers are void.
    pub fn starts_again(&mut self) -> bool {
        self.numbering = Numbering::default();
        let mut is_void = false;
        for equals in self.identities.values_mut() {
            let must_refuse = equals.has_listed && equals.has_unlisted;
            is_void |= must_refuse && !equals.is_refused;
            equals.is_refused = must_refuse;
        }
        is_void
    }
}
