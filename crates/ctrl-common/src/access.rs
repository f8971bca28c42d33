//! Finds out, by name, which permission or CRD a controller lacks.

use std::fmt;

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Client, Resource, api::PostParams};

/// A resource that must be served, and the verbs that must be allowed on it.
#[derive(Clone, Debug)]
pub struct Need {
    group: String,
    version: String,
    resource: String,
    verbs: &'static [&'static str],
    namespace: Option<String>,
    name: Option<String>,
}

impl Need {
    /// `verbs` on `resource` in all namespaces. `resource` is a plural, or `plural/subresource`.
    pub fn new(group: &str, version: &str, resource: &str, verbs: &'static [&'static str]) -> Self {
        Self {
            group: group.into(),
            version: version.into(),
            resource: resource.into(),
            verbs,
            namespace: None,
            name: None,
        }
    }

    /// `verbs` on the resource of `K` in all namespaces.
    pub fn of<K: Resource<DynamicType = ()>>(verbs: &'static [&'static str]) -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()), verbs)
    }

    /// Narrows it to one namespace, if one is given.
    pub fn within(self, namespace: Option<&str>) -> Self {
        Self {
            namespace: namespace.map(str::to_owned),
            ..self
        }
    }

    /// Narrows it to the object of one name.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }

    /// One sentence for each thing that is missing. An error means that the server could not tell.
    pub async fn unmet(client: &Client, needs: &[Self]) -> kube::Result<Vec<String>> {
        let problems = try_join_all(needs.iter().map(|need| need.check(client))).await?;
        Ok(problems.into_iter().flatten().collect())
    }

    async fn check(&self, client: &Client) -> kube::Result<Option<String>> {
        if !self.is_served(client).await? {
            return Ok(Some(format!(
                "the server does not serve {self} in version {}: is its CRD installed?",
                self.version
            )));
        }
        let allowed =
            try_join_all(self.verbs.iter().map(|verb| self.is_allowed(client, verb))).await?;
        let refused: Vec<_> = self
            .verbs
            .iter()
            .zip(allowed)
            .filter(|(_, allowed)| !allowed)
            .map(|(verb, _)| *verb)
            .collect();
        let scope = self
            .namespace
            .as_ref()
            .map_or("cluster-wide".to_owned(), |namespace| {
                format!("in namespace {namespace}")
            });
        Ok((!refused.is_empty()).then(|| {
            format!(
                "missing permission to {} {self} {scope}",
                refused.join(", ")
            )
        }))
    }

    async fn is_served(&self, client: &Client) -> kube::Result<bool> {
        let listed = match self.group.as_str() {
            "" => client.list_core_api_resources(&self.version).await,
            group => {
                client
                    .list_api_group_resources(&format!("{group}/{}", self.version))
                    .await
            }
        };
        match listed {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
            listed => Ok(listed?
                .resources
                .iter()
                .any(|resource| resource.name == self.resource)),
        }
    }

    async fn is_allowed(&self, client: &Client, verb: &str) -> kube::Result<bool> {
        let mut parts = self.resource.split('/').map(str::to_owned);
        let attributes = ResourceAttributes {
            group: Some(self.group.clone()),
            resource: parts.next(),
            subresource: parts.next(),
            verb: Some(verb.to_owned()),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..Default::default()
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                ..Default::default()
            },
            ..Default::default()
        };
        let review = Api::all(client.clone())
            .create(&PostParams::default(), &review)
            .await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

/// The resource as kubectl names it: `widgets.example.com`.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (plural, subresource) = self
            .resource
            .split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{plural}{dot}{}{subresource}", self.group)?;
        self.name
            .iter()
            .try_for_each(|name| write!(f, " named {name}"))
    }
}
