//! Which kinds the cluster serves.

use std::collections::{HashMap, HashSet};

use audit_core::{Gap, Reason, ServedKind};
use flotilla_policy::{Gvk, KnownKind, ObjectRef, gatekeeper::CONSTRAINT_GROUP};
use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Api, ApiError};
use crate::policies::Query;

const CONCURRENT_REQUESTS: usize = 8;

/// A kind that can be listed, in one version.
#[derive(Debug, Clone, PartialEq)]
pub struct Resource {
    pub gvk: Gvk,
    pub plural: String,
    pub namespaced: bool,
    pub watchable: bool,
    pub creatable: bool,
    /// Equal for two resources that are views of the same stored objects. Not every server gives it.
    pub storage_hash: Option<String>,
}

impl Resource {
    pub fn known(api_version: &str, kind: &str, plural: &str) -> Self {
        Self {
            gvk: Gvk::new(api_version, kind),
            plural: plural.to_owned(),
            namespaced: false,
            watchable: true,
            creatable: true,
            storage_hash: None,
        }
    }

    pub fn served(&self) -> ServedKind<'_> {
        ServedKind {
            gvk: &self.gvk,
            namespaced: Some(self.namespaced),
            storage_hash: self.storage_hash.as_deref(),
        }
    }

    /// The path that lists it in one namespace, or with `""` everywhere.
    pub fn collection(&self, namespace: &str) -> String {
        let root = root(&self.gvk.api_version());
        match namespace {
            "" => format!("{root}/{}", self.plural),
            _ => format!("{root}/namespaces/{namespace}/{}", self.plural),
        }
    }

    /// The path of one object. `namespace` is `""` for an object that is in none.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }

    /// The same for a name that a user has typed, which may have any characters.
    pub fn escaped_path(&self, object: &ObjectRef) -> String {
        let escape = |part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
        self.path(&escape(&object.namespace), &escape(&object.name))
    }
}

fn root(api_version: &str) -> String {
    match api_version.contains('/') {
        true => format!("/apis/{api_version}"),
        false => format!("/api/{api_version}"),
    }
}

#[derive(Default)]
pub struct Discovery {
    /// Every group that the cluster announces, wanted or not.
    pub groups: HashSet<String>,
    /// Each group's preferred version comes before its others.
    resources: Vec<Resource>,
    /// Where the first resource of each kind stands in `resources`.
    places: HashMap<Gvk, usize>,
    /// The API versions that the cluster announces but would not describe.
    pub failures: Vec<(String, ApiError)>,
}

impl Discovery {
    /// Describes the groups that are `wanted`. It asks each one, and so notices one that is down.
    pub async fn run(api: &Api, wanted: impl Fn(&str) -> bool) -> Result<Self, ApiError> {
        let announced: APIGroupList = api.discover("/apis").await?;
        let mut discovery = Self::default();
        let mut api_versions = Vec::from_iter(wanted("").then(|| "v1".to_owned()));
        for group in announced.groups {
            if wanted(&group.name) {
                let mut versions = group.versions;
                versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
                api_versions.extend(versions.into_iter().map(|version| version.group_version));
            }
            discovery.groups.insert(group.name);
        }
        let describe = |api_version: String| async move {
            let reply = api.discover::<APIResourceList>(&root(&api_version)).await;
            (reply, api_version)
        };
        let mut replies = stream::iter(api_versions)
            .map(describe)
            .buffered(CONCURRENT_REQUESTS);
        while let Some((reply, api_version)) = replies.next().await {
            match reply {
                Ok(list) => discovery.add(&api_version, list),
                // The last CRD of a group was deleted, unless an APIService points at the wrong server.
                Err(error) if error.is_not_found() && !is_aggregated(api, &api_version).await => {}
                Err(error) => discovery.failures.push((api_version, error)),
            }
        }
        Ok(discovery)
    }

    fn add(&mut self, api_version: &str, list: APIResourceList) {
        let listable = list.resources.into_iter().filter(|resource| {
            // OpenShift stores none of these. Their list tells who may create one, and refuses the others.
            let is_request = resource.name == "projectrequests"
                && api_version.starts_with("project.openshift.io/");
            !is_request
                && !resource.name.contains('/')
                && resource.verbs.iter().any(|verb| verb == "list")
        });
        for resource in listable {
            self.push(Resource {
                gvk: Gvk::new(api_version, &resource.kind),
                watchable: resource.verbs.iter().any(|verb| verb == "watch"),
                creatable: resource.verbs.iter().any(|verb| verb == "create"),
                plural: resource.name,
                namespaced: resource.namespaced,
                storage_hash: resource
                    .storage_version_hash
                    .filter(|hash| !hash.is_empty()),
            });
        }
    }

    fn push(&mut self, resource: Resource) {
        self.places
            .entry(resource.gvk.clone())
            .or_insert(self.resources.len());
        self.resources.push(resource);
    }

    /// Puts back each of `known` that is missing, unless the server confirms that it is gone: one
    /// that is starting announces too little. Tells whether it found nothing to put back.
    pub async fn confirm_losses(&mut self, api: &Api, known: Vec<Resource>) -> bool {
        let found = self.resources.len();
        for resource in known {
            if self.find(&resource.gvk).is_some() {
                continue;
            }
            let probe = format!("{}?limit=1", resource.collection(""));
            let is_gone =
                |reply: Result<IgnoredAny, ApiError>| reply.is_err_and(|it| it.is_not_found());
            if self.failure(&resource.gvk).is_some() || !is_gone(api.discover(&probe).await) {
                self.push(resource);
            }
        }
        self.resources.len() == found
    }

    /// Every kind in every version, the preferred first.
    pub fn known_kinds(&self) -> Vec<KnownKind> {
        let known = |resource: &Resource| KnownKind {
            gvk: resource.gvk.clone(),
            plural: Some(resource.plural.clone()),
            namespaced: Some(resource.namespaced),
            is_served: true,
            is_creatable: resource.creatable,
        };
        self.resources.iter().map(known).collect()
    }

    pub fn find(&self, gvk: &Gvk) -> Option<&Resource> {
        Some(&self.resources[*self.places.get(gvk)?])
    }

    /// Where a kind of a plan is listed. Only the Namespaces are planned without being discovered.
    pub fn resource(&self, gvk: &Gvk) -> Resource {
        let namespaces = || Resource::known("v1", "Namespace", "namespaces");
        self.find(gvk).cloned().unwrap_or_else(namespaces)
    }

    /// Where the objects of a query are, if they are served. The gap says why that is unknown.
    pub fn locate(&self, query: &Query) -> Result<Option<&Resource>, Box<Gap>> {
        let Gvk {
            group,
            version,
            kind,
        } = &query.gvk;
        let is_in_version =
            |gvk: &Gvk| gvk.group == *group && ["", &gvk.version].contains(&&**version);
        let mut resources = self.resources.iter();
        let found = resources
            .find(|it| is_in_version(&it.gvk) && [&it.gvk.kind, &it.plural].contains(&kind));
        let mut failures = self.failures.iter();
        match failures.find(|(failed, _)| is_in_version(&Gvk::new(failed, ""))) {
            Some((_, error)) if found.is_none() => {
                Err(query.gap(format!("cannot discover it: {error}")).into())
            }
            _ => Ok(found),
        }
    }

    /// Why it is unknown whether this kind is served.
    pub fn failure(&self, gvk: &Gvk) -> Option<&ApiError> {
        let api_version = gvk.api_version();
        let mut failures = self.failures.iter();
        failures.find_map(|(failed, error)| (*failed == api_version).then_some(error))
    }

    /// A gap for each version of the constraints' group that could not be discovered.
    pub fn constraint_gaps(&self) -> Vec<Gap> {
        let gap = |(api_version, error): &(String, ApiError)| {
            let message = format!("cannot discover its kinds: {error}");
            (Gvk::new(api_version, "").group == CONSTRAINT_GROUP)
                .then(|| Gap::new(Reason::PoliciesUnreadable, api_version, message))
        };
        self.failures.iter().filter_map(gap).collect()
    }

    /// Each resource once, in the most preferred version that has it.
    pub fn preferred(&self) -> impl Iterator<Item = &Resource> {
        let mut seen = HashSet::new();
        self.resources
            .iter()
            .filter(move |resource| seen.insert((&resource.gvk.group, &resource.plural)))
    }
}

/// Tells whether an APIService sends this version to another server. In doubt it says yes.
async fn is_aggregated(api: &Api, api_version: &str) -> bool {
    let Gvk { group, version, .. } = Gvk::new(api_version, "");
    let path = format!("/apis/apiregistration.k8s.io/v1/apiservices/{version}.{group}");
    match api.find::<Value>(&path).await {
        Ok(service) => service.is_some_and(|service| service["spec"]["service"].is_object()),
        Err(_) => true,
    }
}
