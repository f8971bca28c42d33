//! Reads scanners, parsers and hooks from the server, so that a step never starts on a stale one.

use ctrl_common::Context;
use flotilla_text::names::is_name;
use kube::{
    Client,
    api::{GetParams, ListParams, ObjectList},
    core::Request,
};

use crate::api::{Definition, DefinitionSpec, ResourceMode, ScanSpec, label};

/// Where a Scan's definitions come from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    client: &'a Client,
    namespace: &'a str,
    pub mode: ResourceMode,
}

impl<'a> Scope<'a> {
    pub fn new(context: &'a Context, namespace: &'a str, scan: &ScanSpec) -> Self {
        Self {
            client: context.client(),
            namespace,
            mode: scan.resource_mode,
        }
    }

    /// Names a definition for users, as in `ScanType nmap in namespace lab`.
    pub fn describe<Spec: DefinitionSpec>(self, name: &str) -> String {
        match self.mode {
            ResourceMode::NamespaceLocal => {
                format!("{} {name} in namespace {}", Spec::KIND, self.namespace)
            }
            ResourceMode::ClusterWide => format!("Cluster{} {name}", Spec::KIND),
        }
    }

    /// Our own mirrors of cluster-wide definitions do not count.
    pub async fn get<Spec: DefinitionSpec>(
        self,
        name: &str,
    ) -> kube::Result<Option<Definition<Spec>>> {
        if !is_name(name) {
            return Ok(None);
        }
        let request = self.request::<Spec>().get(name, &GetParams::default());
        let request = request.map_err(kube::Error::BuildRequest)?;
        match self.client.request::<Definition<Spec>>(request).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => Ok(Some(found?).filter(|found| !is_mirror(&found.metadata))),
        }
    }

    pub async fn list<Spec: DefinitionSpec>(self) -> kube::Result<Vec<Definition<Spec>>> {
        let request = self.request::<Spec>().list(&ListParams::default());
        let request = request.map_err(kube::Error::BuildRequest)?;
        Ok(self.client.request::<ObjectList<_>>(request).await?.items)
    }

    fn request<Spec: DefinitionSpec>(self) -> Request {
        const ROOT: &str = "/apis/execution.securecodebox.io/v1";
        let (namespace, plural) = (self.namespace, Spec::KIND.to_lowercase() + "s");
        Request::new(match self.mode {
            ResourceMode::NamespaceLocal => format!("{ROOT}/namespaces/{namespace}/{plural}"),
            ResourceMode::ClusterWide => format!("{ROOT}/cluster{plural}"),
        })
    }
}

pub fn is_mirror(metadata: &kube::api::ObjectMeta) -> bool {
    let labels = metadata.labels.as_ref();
    labels.is_some_and(|labels| labels.contains_key(label::MIRROR))
}
