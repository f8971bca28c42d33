//! Decides what a template may scan in a namespace.
//!
//! A tenant writes the Services, EndpointSlices and Ingresses, and can make each point anywhere.
//! So an address is a target only if all that stands behind it is a pod of the same namespace.

use std::{
    collections::{BTreeMap, HashSet},
    net::{IpAddr, SocketAddr},
};

use flotilla_text::names::is_name;
use k8s_openapi::{
    api::core::v1::{ObjectReference, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::core::SelectorExt;

use super::{
    observe::Observed,
    settings::{Kind, Protocol, Template},
    template::{self, ADDRESS, HOST, IMAGE, NAME, NAMESPACE, PORT, SCHEME, URL, Values},
    views::{ServiceFacts, View},
};

/// One thing to scan.
pub struct Target {
    /// The object that asks for it.
    pub object: ObjectReference,
    /// Tells it from the template's other targets, for as long as it exists.
    pub id: String,
    /// The readable part of its schedule's name.
    pub stem: String,
    /// What is scanned.
    pub address: String,
    pub values: Values,
    pub hold: Option<Hold>,
}

/// Why a target is not scanned for now.
#[derive(Clone)]
pub enum Hold {
    /// A scan would find nothing, and look clean.
    NotReady(&'static str),
    /// A scan could reach something outside the namespace.
    Unsafe(String),
}

impl Hold {
    pub fn reason(&self) -> &str {
        match self {
            Self::NotReady(reason) => reason,
            Self::Unsafe(reason) => reason,
        }
    }
}

/// An object that suits the template but cannot be scanned, and the reason.
pub type Refusal = (Box<ObjectReference>, String);

const NO_READY_POD: Hold = Hold::NotReady("no pod behind it is ready");

pub struct Finder<'a> {
    seen: &'a Observed,
    pod_addresses: HashSet<IpAddr>,
}

impl<'a> Finder<'a> {
    pub fn new(seen: &'a Observed) -> Self {
        let addresses = seen.pods.iter().flat_map(|pod| &pod.facts.addresses);
        Self {
            seen,
            pod_addresses: addresses.copied().collect(),
        }
    }

    pub fn targets(&self, template: &Template) -> Vec<Result<Target, Refusal>> {
        let mut targets = match template.kind {
            Kind::Service => self.services(template),
            Kind::Ingress => self.hosts(template),
            Kind::Image => self.images(template),
        };
        for found in &mut targets {
            let Ok(target) = found else { continue };
            (target.values).push((NAMESPACE, self.seen.namespace.name.clone()));
            if let Err(problem) = template::check_labels(&template.schedule, &target.values) {
                *found = Err((target.object.clone().into(), problem));
            }
        }
        targets
    }

    fn services(&self, template: &Template) -> Vec<Result<Target, Refusal>> {
        let mut targets = Vec::new();
        for service in &self.seen.services {
            let ports = service.facts.ports.iter();
            let ports = Vec::from_iter(ports.filter_map(|port| suited_port(template, port)));
            if ports.is_empty() || !template.selector.matches(&service.labels) {
                continue;
            }
            // The cluster IP stays with the Service, but its DNS name follows a later `externalName`.
            let ip = match (leads_elsewhere(&service.facts), service.facts.cluster_ip) {
                (None, Some(ip)) => ip,
                (problem, _) => {
                    let problem = problem.unwrap_or("has no cluster IP");
                    targets.push(Err((
                        service.reference().into(),
                        format!("the Service {problem}"),
                    )));
                    continue;
                }
            };
            let hold = self.hold_of(service);
            targets.extend(ports.into_iter().map(|(port, scheme)| {
                let (id, address) = (
                    format!("{}-{port}", service.name),
                    SocketAddr::new(ip, port),
                );
                Ok(Target {
                    object: service.reference(),
                    stem: id.clone(),
                    id,
                    address: address.to_string(),
                    values: vec![
                        (NAME, service.name.clone()),
                        (HOST, ip.to_string()),
                        (PORT, port.to_string()),
                        (ADDRESS, address.to_string()),
                        (SCHEME, scheme.into()),
                        (URL, format!("{scheme}://{address}")),
                    ],
                    hold: hold.clone(),
                })
            }));
        }
        targets
    }

    /// Anyone who may write EndpointSlices can add one to a Service, even if it has a selector.
    fn hold_of(&self, service: &View<ServiceFacts>) -> Option<Hold> {
        let name = &service.name;
        if let Some(problem) = leads_elsewhere(&service.facts) {
            return Some(Hold::Unsafe(format!("Service {name} {problem}")));
        }
        let is_own = |it: &String| it.parse().is_ok_and(|ip| self.pod_addresses.contains(&ip));
        let mut slices = (self.seen.slices.iter()).filter(|slice| slice.facts.service == *name);
        let foreign = slices.clone().find_map(|slice| {
            let address = slice.facts.addresses.iter().find(|it| !is_own(it))?;
            Some((&slice.name, address))
        });
        match foreign {
            Some((slice, address)) => Some(Hold::Unsafe(format!(
                "EndpointSlice {slice} has {address}, which is not a pod's own address in this namespace"
            ))),
            None if slices.any(|slice| slice.facts.has_ready_endpoint) => None,
            None => Some(NO_READY_POD),
        }
    }

    fn hosts(&self, template: &Template) -> Vec<Result<Target, Refusal>> {
        let ingresses = self.seen.ingresses.iter();
        let mut ingresses =
            Vec::from_iter(ingresses.filter(|it| template.selector.matches(&it.labels)));
        // The oldest Ingress of a host owns its schedule, which a short-lived one would take with it.
        ingresses.sort_by_key(|ingress| ingress.created);
        let (mut targets, mut met) = (Vec::new(), HashSet::new());
        for ingress in ingresses {
            for host in ingress.facts.hosts.iter().filter(|host| met.insert(*host)) {
                let namespace = &self.seen.namespace.name;
                let allows = |it: &&String| covers(&it.replace(NAMESPACE, namespace), host);
                let patterns = Vec::from_iter(template.hosts.iter().filter(allows));
                if !is_name(host) || patterns.is_empty() {
                    let problem = match is_name(host) {
                        true => "is not among the template's hosts",
                        false => "names no single host",
                    };
                    targets.push(Err((
                        ingress.reference().into(),
                        format!("{host} {problem}"),
                    )));
                    continue;
                }
                // The admin has given such a host to this namespace, whoever else claims it.
                let is_assigned = patterns.iter().any(|it| it.contains(NAMESPACE));
                let hold = match !is_assigned && self.seen.shared_hosts.contains(host) {
                    true => Some(Hold::Unsafe(format!(
                        "an Ingress in another namespace also has {host}"
                    ))),
                    false => self.hold_of_backends(host),
                };
                let unserved = Hold::NotReady("no ingress controller has given it an address");
                let all = self.seen.ingresses.iter();
                let has_tls = (all.flat_map(|it| &it.facts.tls_hosts)).any(|it| covers(it, host));
                let (scheme, port) = if has_tls {
                    ("https", 443)
                } else {
                    ("http", 80)
                };
                targets.push(Ok(Target {
                    object: ingress.reference(),
                    id: host.clone(),
                    stem: host.clone(),
                    address: host.clone(),
                    values: vec![
                        (NAME, ingress.name.clone()),
                        (HOST, host.clone()),
                        (PORT, port.to_string()),
                        (ADDRESS, format!("{host}:{port}")),
                        (SCHEME, scheme.into()),
                        (URL, format!("{scheme}://{host}")),
                    ],
                    hold: hold.or((!ingress.facts.is_served).then_some(unserved)),
                }));
            }
        }
        targets
    }

    /// A scan of a host reaches every backend that any of the namespace's Ingresses gives it.
    fn hold_of_backends(&self, host: &str) -> Option<Hold> {
        let backends = self.seen.ingresses.iter().flat_map(|it| &it.facts.backends);
        let mut is_ready = false;
        for (_, name) in backends.filter(|(rule, _)| rule.is_empty() || covers(rule, host)) {
            let Some(name) = name else {
                return Some(Hold::Unsafe(format!(
                    "a backend of {host} is not a Service"
                )));
            };
            let service = self.seen.services.iter().find(|it| it.name == *name);
            match service.map_or(Some(NO_READY_POD), |it| self.hold_of(it)) {
                None => is_ready = true,
                Some(Hold::NotReady(_)) => {}
                not_safe => return not_safe,
            }
        }
        (!is_ready).then_some(NO_READY_POD)
    }

    fn images(&self, template: &Template) -> Vec<Result<Target, Refusal>> {
        let is_suited = |repository: &str| {
            let matches = |pattern: &String| match pattern.strip_suffix('*') {
                Some(start) => {
                    repository.starts_with(start)
                        || full_name(repository).starts_with(&full_name(start))
                }
                None => full_name(repository) == full_name(pattern),
            };
            template.repositories.is_empty() || template.repositories.iter().any(matches)
        };
        let pods = self.seen.pods.iter();
        let (mut by_digest, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
        for pod in pods.filter(|pod| template.selector.matches(&pod.labels)) {
            for id in &pod.facts.images {
                match repository_and_digest(id) {
                    Some((repository, digest)) if is_suited(repository) => {
                        let first = by_digest.entry(digest).or_insert((repository, pod));
                        if repository < first.0 {
                            *first = (repository, pod);
                        }
                    }
                    Some(_) => {}
                    None => _ = unreadable.entry(id).or_insert(pod),
                }
            }
        }
        let targets = by_digest.into_iter().map(|(digest, (repository, pod))| {
            let image = format!("{repository}@{digest}");
            Ok(Target {
                object: pod.reference(),
                id: digest.into(),
                stem: repository.rsplit('/').next().unwrap_or_default().into(),
                address: image.clone(),
                values: vec![(IMAGE, image)],
                hold: None,
            })
        });
        let refusals = unreadable.into_iter().map(|(id, pod)| {
            let problem = format!("the image ID {id:?} is not a repository with a digest");
            Err((pod.reference().into(), problem))
        });
        targets.chain(refusals).collect()
    }
}

fn leads_elsewhere(service: &ServiceFacts) -> Option<&'static str> {
    match (service.is_external_name, service.has_selector) {
        (true, _) => Some("is of type ExternalName"),
        (_, false) => Some("has no selector"),
        _ => None,
    }
}

/// The port's number and its likely scheme, if the template suits it.
fn suited_port(template: &Template, port: &ServicePort) -> Option<(u16, &'static str)> {
    let names = || [&port.name, &port.app_protocol].into_iter().flatten();
    let protocol = match port.protocol.as_deref() {
        Some("UDP") => Protocol::Udp,
        Some("SCTP") => Protocol::Sctp,
        _ => Protocol::Tcp,
    };
    let is_it = |wanted: &IntOrString| match wanted {
        IntOrString::Int(number) => *number == port.port,
        IntOrString::String(text) => *text == port.port.to_string() || names().any(|it| it == text),
    };
    let is_listed = template.ports.is_empty() || template.ports.iter().any(is_it);
    let has_tls = [443, 8443].contains(&port.port) || names().any(|it| it.starts_with("https"));
    let number = u16::try_from(port.port).ok()?;
    (is_listed && protocol == template.protocol)
        .then_some((number, if has_tls { "https" } else { "http" }))
}

/// `*.example.com` for `www.example.com`.
pub fn wildcard_over(host: &str) -> String {
    format!("*.{}", host.split_once('.').unwrap_or_default().1)
}

/// A `*` stands for one label, as it does in an Ingress.
fn covers(pattern: &str, host: &str) -> bool {
    pattern == host || pattern == wildcard_over(host)
}

/// `docker.io/library/nginx` for `nginx`. Admins and container runtimes write either.
fn full_name(repository: &str) -> String {
    match repository.split_once('/') {
        None => format!("docker.io/library/{repository}"),
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => repository.into(),
        Some(_) => format!("docker.io/{repository}"),
    }
}

/// Splits a container's `imageID`. A scanner could take any other form for a flag or a local path.
fn repository_and_digest(id: &str) -> Option<(&str, &str)> {
    let reference = id.strip_prefix("docker-pullable://").unwrap_or(id);
    let (repository, digest) = reference.split_once('@')?;
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.ends_with(|last: char| last.is_ascii_alphanumeric())
            && (word.chars()).all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
    };
    let (registry, path) = repository.split_once('/').unwrap_or((repository, "x"));
    let (host, port) = registry.split_once(':').unwrap_or((registry, "1"));
    let (algorithm, hex) = digest.split_once(':')?;
    let is_valid = is_word(host)
        && port.bytes().all(|it| it.is_ascii_digit())
        && path.split('/').all(is_word)
        && matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128))
        && hex.bytes().all(|it| it.is_ascii_hexdigit());
    (is_valid && !port.is_empty()).then_some((repository, digest))
}
