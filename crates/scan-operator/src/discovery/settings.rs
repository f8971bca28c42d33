//! The section `discovery` of the operator's ConfigMap.

use std::{collections::BTreeMap, time::Duration};

use flotilla_text::names::{is_label_key, is_name, is_namespace};
use go_compat::duration;
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString};
use kube::core::Selector;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::template::{self, NAMESPACE};
use crate::{
    api::{Labels, ScheduledScan, ScheduledScanSpec},
    schedule,
};

const DEFAULT_LIMIT: usize = 50;
/// This covers a daily CronJob that misses one run.
const DEFAULT_KEEP: Duration = Duration::from_secs(48 * 3600);

#[derive(Debug)]
pub struct Settings {
    max_schedules: BTreeMap<String, usize>,
    /// How long an image's schedule outlives its last pod.
    pub keep_unused_images: Duration,
    pub templates: Vec<Template>,
}

/// Which objects to scan, and with what ScheduledScan.
#[derive(Debug)]
pub struct Template {
    pub name: String,
    pub kind: Kind,
    pub namespace_selector: Selector,
    pub selector: Selector,
    /// The numbers, names or application protocols of a Service's ports. Empty is all of them.
    pub ports: Vec<IntOrString>,
    pub protocol: Protocol,
    /// The patterns of the hosts that an Ingress may have scanned.
    pub hosts: Vec<String>,
    /// The patterns of the images' repositories. Empty is all of them.
    pub repositories: Vec<String>,
    /// The ScheduledScan's `metadata` and `spec`, with placeholders.
    pub schedule: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Kind {
    Service,
    Ingress,
    Image,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenSettings {
    #[serde(default)]
    max_schedules: BTreeMap<String, usize>,
    keep_unused_images: Option<String>,
    templates: Vec<WrittenTemplate>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WrittenTemplate {
    name: String,
    kind: Kind,
    namespace_selector: Option<Value>,
    selector: Option<Value>,
    ports: Option<Vec<IntOrString>>,
    protocol: Option<Protocol>,
    hosts: Option<Vec<String>>,
    repositories: Option<Vec<String>>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Labels,
    spec: Value,
}

impl Settings {
    pub fn read(section: &Value) -> Result<Self, String> {
        let written = serde_path_to_error::deserialize::<_, WrittenSettings>(section);
        Self::try_from(written.map_err(|error| format!("discovery: {error}"))?)
    }

    /// How many discovered schedules the namespace may have.
    pub fn limit(&self, namespace: &str) -> usize {
        let limits = &self.max_schedules;
        let limit = limits.get(namespace).or(limits.get("*"));
        limit.copied().unwrap_or(DEFAULT_LIMIT)
    }

    /// Whether there is a template for any of these kinds.
    pub fn has(&self, kinds: &[Kind]) -> bool {
        self.templates.iter().any(|it| kinds.contains(&it.kind))
    }
}

impl TryFrom<WrittenSettings> for Settings {
    type Error = String;

    fn try_from(written: WrittenSettings) -> Result<Self, String> {
        let keep = written.keep_unused_images.as_deref();
        let keep = keep.map_or(Ok(DEFAULT_KEEP), duration::parse);
        let mut templates = Vec::<Template>::new();
        for template in written.templates {
            let name = template.name.clone();
            let template = match templates.iter().any(|earlier| earlier.name == name) {
                true => Err("name: an earlier template has it too".into()),
                false => template.check(),
            };
            templates.push(template.map_err(|it| format!("discovery template {name}: {it}"))?);
        }
        Ok(Self {
            max_schedules: written.max_schedules,
            keep_unused_images: keep.map_err(|it| format!("discovery.keepUnusedImages: {it}"))?,
            templates,
        })
    }
}

impl WrittenTemplate {
    fn check(self) -> Result<Template, String> {
        if !is_namespace(&self.name) {
            return Err("name: expected up to 63 lower-case letters, digits and dashes".into());
        }
        for (field, is_set, kind) in [
            ("ports", self.ports.is_some(), Kind::Service),
            ("protocol", self.protocol.is_some(), Kind::Service),
            ("hosts", self.hosts.is_some(), Kind::Ingress),
            ("repositories", self.repositories.is_some(), Kind::Image),
        ] {
            if is_set && kind != self.kind {
                return Err(format!("{field}: only the kind {kind:?} has this field"));
            }
        }
        let hosts = self.hosts.unwrap_or_default();
        if self.kind == Kind::Ingress && hosts.is_empty() {
            return Err("hosts: list your own domains, as an Ingress can name anyone's".into());
        }
        if let Some(host) = hosts.iter().find(|host| !is_host_pattern(host)) {
            return Err(format!(
                "hosts: {host:?} is not a name such as www.example.com or *.{NAMESPACE}.example.com"
            ));
        }
        // Any tenant can write an Ingress for any name, whichever server that name leads to.
        let namespace_selector = selector("namespaceSelector", self.namespace_selector)?;
        for host in hosts.iter().filter(|host| !host.contains(NAMESPACE)) {
            if let Some(domain) = host.strip_prefix("*.") {
                return Err(format!(
                    "hosts: {host:?} lets a tenant have any server in that domain scanned; list the names, or use *.{NAMESPACE}.{domain}"
                ));
            }
            if namespace_selector.selects_all() {
                return Err(format!(
                    "hosts: {host:?} needs a namespaceSelector that says whose it is"
                ));
            }
        }
        let has_tag = |it: &&String| {
            it.split_once('/')
                .map_or(it.as_str(), |it| it.1)
                .contains([':', '@'])
        };
        if let Some(name) = self.repositories.iter().flatten().find(has_tag) {
            return Err(format!(
                "repositories: {name:?} has a tag or a digest, and would match nothing"
            ));
        }
        let mut keys = self.labels.keys().chain(self.annotations.keys());
        if let Some(key) = keys.find(|key| !is_label_key(key)) {
            return Err(format!("{key:?} cannot name a label or an annotation"));
        }

        let mut spec: ScheduledScanSpec = strictly("spec", &self.spec)?;
        // With this, a schedule waits for a type that its namespace still lacks.
        spec.retrigger_on_scan_type_change |= self.spec["retriggerOnScanTypeChange"].is_null();
        let mut schedule = ScheduledScan::new(&self.name, spec);
        schedule.metadata.labels = Some(self.labels);
        schedule.metadata.annotations = Some(self.annotations);
        schedule::validate(&schedule).map_err(|failure| failure.to_string())?;
        let schedule = as_applied(&schedule);
        template::check(&schedule, self.kind)?;
        Ok(Template {
            name: self.name,
            kind: self.kind,
            namespace_selector,
            selector: selector("selector", self.selector)?,
            ports: self.ports.unwrap_or_default(),
            protocol: self.protocol.unwrap_or_default(),
            hosts,
            repositories: self.repositories.unwrap_or_default(),
            schedule,
        })
    }
}

/// A `*` may stand for the first label. The last two are fixed, so that the admin names a domain.
fn is_host_pattern(pattern: &str) -> bool {
    let domain = pattern.strip_prefix("*.").unwrap_or(pattern);
    let fixed = domain.rsplit('.').take_while(|it| !it.contains(NAMESPACE));
    fixed.count() >= 2 && is_name(&domain.replace(NAMESPACE, "a"))
}

fn selector(field: &str, written: Option<Value>) -> Result<Selector, String> {
    let selector: LabelSelector = strictly(field, &written.unwrap_or(json!({})))?;
    Selector::try_from(selector).map_err(|error| format!("{field}: {error}"))
}

/// Reads one of the API's types, which by themselves pass over a mistyped field.
fn strictly<T: DeserializeOwned + Serialize>(field: &str, written: &Value) -> Result<T, String> {
    let typed: T =
        serde_path_to_error::deserialize(written).map_err(|error| format!("{field}: {error}"))?;
    match dropped_field(written, &json!(typed)) {
        Some(path) => Err(format!("{field}{path}: there is no such field")),
        None => Ok(typed),
    }
}

fn dropped_field(written: &Value, kept: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| {
            let rest = match kept.get(name) {
                Some(kept) => dropped_field(value, kept),
                None => (!value.is_null()).then(String::new),
            };
            Some(format!(".{name}{}", rest?))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("[{index}]{}", dropped_field(item, &kept[index])?))
        }),
        _ => None,
    }
}

/// The fields that discovery owns. `suspend: false` is not among them, so that a user can suspend.
fn as_applied(schedule: &ScheduledScan) -> Value {
    fn tidy(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, it| !(it.is_null() || (name == "suspend" && *it == false)));
                fields.values_mut().for_each(tidy);
            }
            Value::Array(items) => items.iter_mut().for_each(tidy),
            _ => {}
        }
    }
    let mut value = json!(schedule);
    tidy(&mut value);
    value
}
