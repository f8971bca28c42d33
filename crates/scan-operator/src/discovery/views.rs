//! What discovery keeps in memory of the objects that it follows.

use std::net::IpAddr;

use ctrl_common::{Index, Key, Kind, Meta, Object};
use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Namespace, ObjectReference, Pod, Service, ServicePort},
    discovery::v1::EndpointSlice,
    networking::v1::{Ingress, IngressBackend},
};
use kube::{ResourceExt, core::PartialObjectMeta};

use super::OPT_IN;
use crate::api::{Labels, label};

#[derive(Clone, Debug, Default)]
pub struct NamespaceView {
    pub name: String,
    uid: String,
    /// `None` unless the namespace has opted in.
    pub labels: Option<Labels>,
    /// It has the label with another value, which may be a slip and so deletes no findings.
    pub is_unclear: bool,
}

impl NamespaceView {
    pub fn of(namespace: &PartialObjectMeta<Namespace>) -> Self {
        let labels = namespace.labels();
        let has_opted_in = labels.get(OPT_IN.0).is_some_and(|it| it == OPT_IN.1);
        Self {
            name: namespace.name_any(),
            uid: namespace.id().into(),
            is_unclear: !has_opted_in && labels.contains_key(OPT_IN.0),
            labels: (has_opted_in && !namespace.is_deleted()).then(|| labels.clone()),
        }
    }
}

impl Object for NamespaceView {
    fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Namespace".into()),
            name: Some(self.name.clone()),
            // Its Events would otherwise go to `default`, where its tenants cannot read them.
            namespace: Some(self.name.clone()),
            uid: Some(self.uid.clone()),
            ..Default::default()
        }
    }

    fn revision(&self) -> Option<u64> {
        None
    }
}

/// An object's identity, and the facts that discovery reads from it.
#[derive(Debug, PartialEq)]
pub struct View<F> {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub facts: F,
}

pub trait Facts: PartialEq + Send + Sync + Sized + 'static {
    type Of: Kind + std::fmt::Debug;

    /// `None` if the object does not matter.
    fn of(object: &Self::Of) -> Option<Self>;
}

impl<F: Facts> View<F> {
    pub const BY_NAMESPACE: Index<Self> = Index {
        name: "namespace",
        keys: |view| vec![Key::global(&view.namespace)],
    };

    pub fn of(mut object: F::Of) -> Option<Self> {
        Some(Self {
            facts: F::of(&object)?,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            uid: object.id().into(),
            created: object.creation_timestamp().map(|time| time.0),
            labels: std::mem::take(object.labels_mut()),
        })
    }

    pub fn reference(&self) -> ObjectReference {
        use kube::Resource;
        ObjectReference {
            api_version: Some(F::Of::api_version(&()).into()),
            kind: Some(F::Of::kind(&()).into()),
            namespace: Some(self.namespace.clone()),
            name: Some(self.name.clone()),
            uid: Some(self.uid.clone()),
            ..Default::default()
        }
    }
}

/// `externalIPs`, load balancers and node ports are left out, since a tenant can claim any of those.
#[derive(Debug, PartialEq)]
pub struct ServiceFacts {
    pub is_external_name: bool,
    pub has_selector: bool,
    /// `None` for a headless Service.
    pub cluster_ip: Option<IpAddr>,
    pub ports: Vec<ServicePort>,
}

impl Facts for ServiceFacts {
    type Of = Service;

    fn of(service: &Service) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        Some(Self {
            is_external_name: spec.type_.as_deref() == Some("ExternalName"),
            has_selector: spec.selector.as_ref().is_some_and(|it| !it.is_empty()),
            cluster_ip: spec.cluster_ip.as_ref().and_then(|ip| ip.parse().ok()),
            ports: spec.ports.clone().unwrap_or_default(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct SliceFacts {
    pub service: String,
    /// Those that are not ready count too, as some proxies use them.
    pub addresses: Vec<String>,
    pub has_ready_endpoint: bool,
}

impl Facts for SliceFacts {
    type Of = EndpointSlice;

    fn of(slice: &EndpointSlice) -> Option<Self> {
        let endpoints = slice.endpoints.iter();
        let mut ready = (endpoints.clone()).map(|it| it.conditions.as_ref()?.ready);
        Some(Self {
            service: slice.labels().get("kubernetes.io/service-name")?.clone(),
            addresses: endpoints.flat_map(|it| it.addresses.clone()).collect(),
            has_ready_endpoint: ready.any(|it| it != Some(false)),
        })
    }
}

/// These come from the pod's status, which its kubelet writes.
#[derive(Debug, PartialEq)]
pub struct PodFacts {
    /// The addresses that are the pod's alone.
    pub addresses: Vec<IpAddr>,
    /// The IDs of the images that its containers have been started from.
    pub images: Vec<String>,
}

impl Facts for PodFacts {
    type Of = Pod;

    fn of(pod: &Pod) -> Option<Self> {
        let status = pod.status.as_ref()?;
        // A pod on the host's network has the node's address, and one that has ended gave its own back.
        let has_addresses = pod.spec.as_ref()?.host_network != Some(true)
            && !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let addresses = status.pod_ips.iter().flatten().filter(|_| has_addresses);
        // The pods of scans would otherwise cause scans of their own images.
        let (key, ours) = label::MANAGED_BY;
        let is_ours = pod.labels().get(key).is_some_and(|it| it == ours);
        let containers = [&status.init_container_statuses, &status.container_statuses];
        let images = containers.into_iter().flatten().flatten();
        let images = images.filter(|it| !is_ours && !it.image_id.is_empty());
        Some(Self {
            addresses: addresses.filter_map(|it| it.ip.parse().ok()).collect(),
            images: images.map(|it| it.image_id.clone()).collect(),
        })
    }
}

#[derive(Debug, PartialEq)]
pub struct IngressFacts {
    /// The hosts of its rules, wildcards included.
    pub hosts: Vec<String>,
    pub tls_hosts: Vec<String>,
    /// A host, which is empty for any, and the Service behind it. `None` is another kind of backend.
    pub backends: Vec<(String, Option<String>)>,
    /// Whether an ingress controller has given it an address.
    pub is_served: bool,
}

pub const INGRESSES_BY_HOST: Index<View<IngressFacts>> = Index {
    name: "host",
    keys: |ingress| Vec::from_iter(ingress.facts.hosts.iter().map(|it| Key::global(it))),
};

impl Facts for IngressFacts {
    type Of = Ingress;

    fn of(ingress: &Ingress) -> Option<Self> {
        let spec = ingress.spec.as_ref()?;
        let service = |backend: &IngressBackend| Some(backend.service.as_ref()?.name.clone());
        let default = spec.default_backend.iter();
        let mut backends = Vec::from_iter(default.map(|it| (String::new(), service(it))));
        let mut hosts = Vec::new();
        for rule in spec.rules.iter().flatten() {
            let host = rule.host.clone().unwrap_or_default();
            let paths = rule.http.iter().flat_map(|http| &http.paths);
            backends.extend(paths.map(|path| (host.clone(), service(&path.backend))));
            hosts.extend(Some(host).filter(|host| !host.is_empty()));
        }
        let tls = spec.tls.iter().flatten();
        let status = ingress.status.as_ref();
        let addresses = status.and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref());
        Some(Self {
            hosts,
            tls_hosts: tls.filter_map(|it| it.hosts.clone()).flatten().collect(),
            backends,
            is_served: addresses.is_some_and(|it| !it.is_empty()),
        })
    }
}
