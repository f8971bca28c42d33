//! Reads scanners, parsers and hooks from the server, so that a step never starts on a stale one.

use kube::{
    Client,
    api::{GetParams, ListParams},
    core::Request,
};
use serde::Deserialize;

use crate::{
    api::{Definition, ResourceMode, Twinned, label},
    text,
};

/// Where a Scan's definitions come from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub mode: ResourceMode,
}

impl Scope<'_> {
    /// Such as `ScanType nmap in namespace lab`.
    pub fn describe<Spec: Twinned>(self, name: &str) -> String {
        match self.mode {
            ResourceMode::NamespaceLocal => {
                format!("{} {name} in namespace {}", Spec::KIND, self.namespace)
            }
            ResourceMode::ClusterWide => format!("Cluster{} {name}", Spec::KIND),
        }
    }

    /// Our own mirrors of cluster-wide definitions do not count.
    pub async fn get<Spec: Twinned>(self, name: &str) -> kube::Result<Option<Definition<Spec>>> {
        if !text::is_name(name) {
            return Ok(None);
        }
        let request = self.request::<Spec>().get(name, &GetParams::default());
        match self
            .client
            .request::<Definition<Spec>>(request.map_err(kube::Error::BuildRequest)?)
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => Ok(Some(found?).filter(|found| !is_mirror(&found.metadata))),
        }
    }

    pub async fn list<Spec: Twinned>(self) -> kube::Result<Vec<Definition<Spec>>> {
        #[derive(Deserialize)]
        struct List<T> {
            items: Vec<T>,
        }
        let request = self.request::<Spec>().list(&ListParams::default());
        Ok(self
            .client
            .request::<List<_>>(request.map_err(kube::Error::BuildRequest)?)
            .await?
            .items)
    }

    fn request<Spec: Twinned>(self) -> Request {
        let (root, plural) = (
            "/apis/execution.securecodebox.io/v1",
            Spec::KIND.to_lowercase() + "s",
        );
        Request::new(match self.mode {
            ResourceMode::NamespaceLocal => {
                format!("{root}/namespaces/{}/{plural}", self.namespace)
            }
            ResourceMode::ClusterWide => format!("{root}/cluster{plural}"),
        })
    }
}

pub fn is_mirror(metadata: &kube::api::ObjectMeta) -> bool {
    metadata
        .labels
        .as_ref()
        .is_some_and(|labels| labels.contains_key(label::MIRROR))
}
