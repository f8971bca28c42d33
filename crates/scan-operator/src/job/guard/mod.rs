//! Keeps the right to create a Scan from being the right to create any pod.
//!
//! `fields` lists what a Scan may hold. A type whose own pod goes beyond such a list is powerful,
//! and its Scans may not choose the code that runs. A type's annotation allows more.

mod fields;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use self::secrets::Reference;
pub use self::secrets::{Found, references};
use super::{LURKER, security, shape::scanner::own_account};
use crate::api::{ScanSpec, ScanTypeDefinition, annotation};

/// A type with this entry lets init containers run as the user that their image names.
const ANY_USER: &str = "initContainers.securityContext.runAsUser";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Overrides {
    /// No init containers, volumes or references to Secrets
    None,
    /// Only what stays within the pod, and no code of its own in a powerful type
    Safe,
    /// Anything, as upstream allows
    All,
}

/// Why a Scan gets no Job.
#[derive(Debug, PartialEq)]
pub enum Denial {
    Refused(String),
    /// A Secret cannot be judged before it exists.
    Waiting(String),
}

/// Something in a Scan that only the type's annotation can allow.
struct Excess {
    /// The field's path, and what is wrong with it.
    problem: String,
    /// What the annotation must list.
    entry: String,
}

pub struct Guard<'a> {
    level: Overrides,
    scan: &'a ScanSpec,
    kind: &'a ScanTypeDefinition,
    pod: PodSpec,
    scan_json: Value,
    pod_json: Value,
}

impl<'a> Guard<'a> {
    pub fn new(level: Overrides, scan: &'a ScanSpec, kind: &'a ScanTypeDefinition) -> Self {
        let pod = kind.spec.pod().cloned().unwrap_or_default();
        Self {
            level,
            scan,
            kind,
            scan_json: json!(scan),
            pod_json: json!(pod),
            pod,
        }
    }

    /// The names of the Secrets that [`Self::review`] must be told about.
    pub fn secrets(&self) -> BTreeSet<String> {
        if self.level == Overrides::All {
            return BTreeSet::new();
        }
        let mut wanted = self.checked_references();
        if !self.own_code().is_empty() {
            // The Scan's code would read the type's Secrets too.
            wanted.extend(references(&self.pod_json));
        }
        wanted.into_iter().map(|secret| secret.name).collect()
    }

    /// The Scan's spec as it goes into the Job.
    pub fn review(&self, secrets: &BTreeMap<String, Found>) -> Result<ScanSpec, Denial> {
        let mut spec = self.scan.clone();
        if self.level == Overrides::All {
            return Ok(spec);
        }
        let mut excesses = self.excesses(secrets);
        excesses.retain(|excess| !self.allows(&excess.entry));
        if let Some(first) = excesses.first() {
            let entries = BTreeSet::from_iter(excesses.iter().map(|it| it.entry.as_str()));
            return Err(Denial::Refused(self.refusal(&first.problem, entries)));
        }

        let mut missing = self.checked_references();
        missing.retain(|secret| secrets.get(&secret.name) != Some(&Found::Ordinary));
        if let Some(Reference { path, name, .. }) = missing.iter().find(|it| !it.is_optional) {
            return Err(Denial::Waiting(format!(
                "spec.{path} names Secret {name}, which does not exist"
            )));
        }
        secrets::leave_out(&mut spec, |name| missing.iter().any(|it| it.name == name));
        for container in spec.init_containers.iter_mut().flatten() {
            security::confine(container, &self.pod);
            if !self.allows(ANY_USER) {
                security::forbid_root(container, &self.pod);
            }
        }
        Ok(spec)
    }

    fn excesses(&self, secrets: &BTreeMap<String, Found>) -> Vec<Excess> {
        let unlisted = fields::SCAN.breaches(&self.scan_json).into_iter();
        let mut excesses = Vec::from_iter(unlisted.map(|path| Excess {
            entry: entry_for(&path),
            problem: format!("{path} is set"),
        }));
        let power = self.power(secrets);
        let (additions, what) = match (&power, self.level) {
            (Some(power), _) => (self.own_code(), format!("could run its own code {power}")),
            (None, Overrides::None) => (self.additions(), "adds to the pod".to_owned()),
            (None, _) => Default::default(),
        };
        excesses.extend(additions.into_iter().map(|(path, entry)| Excess {
            problem: format!("{path} {what}"),
            entry,
        }));
        excesses.extend(self.checked_references().into_iter().filter_map(|secret| {
            let why = match secrets.get(&secret.name) {
                Some(Found::Restricted(why)) => why,
                _ if self.level == Overrides::None && !secret.is_expanded => {
                    "the type does not list"
                }
                // A powerful pod may make the Secret itself, so the reference cannot be left out.
                Some(Found::Missing) if secret.is_optional && power.is_some() => {
                    "does not exist yet"
                }
                _ => return None,
            };
            Some(Excess {
                problem: format!("{} reads Secret {}, which {why}", secret.path, secret.name),
                entry: format!("secrets.{}", secret.name),
            })
        }));
        excesses
    }

    fn refusal(&self, problem: &str, entries: BTreeSet<&str>) -> String {
        let level = match self.level {
            Overrides::None => "none",
            _ => "safe",
        };
        let risk = match entries.iter().any(|entry| reaches_the_node(entry)) {
            true => ", who could then take over the node",
            false => "",
        };
        format!(
            "spec.{problem}; --scan-overrides={level} does not allow that. \
             The owner of scan type {} can allow it for everyone who may create its Scans{risk}. \
             To do so, create this Scan again after adding to the type's annotation {}: {}",
            self.kind.name(),
            annotation::SCAN_OVERRIDES,
            Vec::from_iter(entries).join(", ")
        )
    }

    /// Whether the type's annotation lists `entry`, or its start followed by `*`.
    fn allows(&self, entry: &str) -> bool {
        let annotations = self.kind.metadata.annotations.as_ref();
        let listed = annotations.and_then(|all| all.get(annotation::SCAN_OVERRIDES));
        let mut patterns = listed
            .into_iter()
            .flat_map(|list| list.split([',', ' ', '\n']));
        patterns.any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => entry.starts_with(start),
            None => pattern == entry,
        })
    }

    /// The Scan's references to Secrets, except those that the type allows by name.
    fn checked_references(&self) -> Vec<Reference> {
        let mut all = references(&self.scan_json);
        all.extend(self.expanded_references());
        all.retain(|secret| !self.allows(&format!("secrets.{}", secret.name)));
        all
    }

    /// The Secrets behind the scanner's variables, if the Scan has a `$(NAME)` for the kubelet to
    /// expand. The name is not compared, since one variable can be made of others.
    fn expanded_references(&self) -> Vec<Reference> {
        let values = items(&self.scan_json, "env").map(|(path, it)| (path, &it["value"]));
        let mut texts = items(&self.scan_json, "parameters").chain(values);
        let expands = |text: &Value| text.as_str().is_some_and(|text| text.contains("$("));
        let Some((path, _)) = texts.find(|(_, text)| expands(text)) else {
            return Vec::new();
        };
        let all = references(&self.pod_json).into_iter();
        all.filter(|secret| secret.path.starts_with("containers[0].env"))
            .map(|secret| Reference {
                path: format!("{path} has a $(…), and the scan type's {}", secret.path),
                is_expanded: true,
                ..secret
            })
            .collect()
    }

    /// Names the privilege of the type's pod that a Scan's own code must not get, if it has one.
    fn power(&self, secrets: &BTreeMap<String, Found>) -> Option<String> {
        if own_account(&self.pod).is_some_and(|account| account != LURKER) {
            return Some("as the scan type's ServiceAccount".into());
        }
        let restricted = references(&self.pod_json)
            .into_iter()
            .filter(|secret| matches!(secrets.get(&secret.name), Some(Found::Restricted(_))));
        let unlisted = fields::TYPE.breaches(&self.pod_json).into_iter();
        let path = unlisted
            .chain(restricted.map(|secret| secret.path))
            .next()?;
        Some(format!("with the scan type's {path}"))
    }

    /// The path and the entry of each init container and volume.
    fn additions(&self) -> Vec<(String, String)> {
        let containers = items(&self.scan_json, "initContainers");
        let mut found = Vec::from_iter(containers.map(|(path, _)| (path, "initContainers".into())));
        for (path, volume) in items(&self.scan_json, "volumes") {
            let fields = volume.as_object().into_iter().flat_map(|it| it.keys());
            let mut sources = Vec::from_iter(fields.map(String::as_str).filter(|it| *it != "name"));
            if sources.is_empty() {
                sources.push("emptyDir");
            }
            let entries = sources.iter().map(|source| format!("volumes.{source}"));
            found.extend(entries.map(|entry| (path.clone(), entry)));
        }
        found
    }

    /// The path and the entry of each field by which the Scan could choose what runs. A mount can
    /// cover the scanner's executable, and no list of variables that load code is ever complete.
    fn own_code(&self) -> Vec<(String, String)> {
        let name = |item: &Value| item["name"].as_str().unwrap_or_default().to_owned();
        let mut found = self.additions();
        let env = items(&self.scan_json, "env");
        found.extend(env.map(|(path, variable)| (path, format!("env.{}", name(variable)))));
        let mut mounts = Vec::from_iter(items(&self.scan_json, "volumeMounts"));
        found.extend(
            mounts
                .iter()
                .map(|it| (it.0.clone(), "volumeMounts".into())),
        );
        for (outer, container) in items(&self.scan_json, "initContainers") {
            let inner = items(container, "volumeMounts");
            mounts.extend(inner.map(|(path, mount)| (format!("{outer}.{path}"), mount)));
        }
        for (path, mount) in mounts {
            let volume = name(mount);
            if self
                .pod
                .volumes
                .iter()
                .flatten()
                .any(|it| it.name == volume)
            {
                found.push((path, format!("typeVolumes.{volume}")));
            }
        }
        let command = &self.pod_json["containers"][0]["command"];
        if command[0].is_null() && !self.scan.parameters.is_empty() {
            let path = "parameters, as the type has no command,";
            found.push((path.into(), "parameters".into()));
        }
        found
    }
}

/// The items of a list in `object`, with their paths.
fn items<'a>(object: &'a Value, field: &'a str) -> impl Iterator<Item = (String, &'a Value)> {
    let list = object[field].as_array().into_iter().flatten().enumerate();
    list.map(move |(index, item)| (format!("{field}[{index}]"), item))
}

/// The entry that allows a field. Both ways of asking for root need the same one.
fn entry_for(path: &str) -> String {
    match without_indexes(path) {
        entry if entry == "initContainers.securityContext.runAsNonRoot" => ANY_USER.into(),
        entry => entry,
    }
}

fn reaches_the_node(entry: &str) -> bool {
    let is_privilege = entry.starts_with("initContainers.securityContext.") && entry != ANY_USER;
    is_privilege || entry == "volumes.hostPath"
}

/// Turns `volumes[0].nfs` into `volumes.nfs`.
fn without_indexes(path: &str) -> String {
    path.split(['[', ']']).step_by(2).collect()
}
