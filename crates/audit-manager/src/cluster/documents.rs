//! Reads the cluster's policy documents.

use audit_core::{Gap, Reason};
use flotilla_policy::gatekeeper::CONSTRAINT_GROUP;
use futures::{StreamExt, stream};

use super::{Api, ApiError, Discovery, Pager, Resource};
use crate::policies::{Documents, Role, Source};

const CONCURRENT_LISTS: usize = 8;
const PAGE_SIZE: u32 = 500;

impl From<&Source> for Resource {
    fn from(source: &Source) -> Self {
        Self {
            namespaced: source.namespaced,
            ..Self::known(source.api_version, source.kind, source.plural)
        }
    }
}

pub fn templates_resource() -> Resource {
    Source::templates().into()
}

pub fn crds_resource() -> Resource {
    Resource::known(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    )
}

/// The constraints and `sources`. A kind that the cluster does not serve has no documents. One that
/// cannot be read is a gap.
pub async fn read_documents(
    api: &Api,
    namespace: &str,
    sources: Vec<&'static Source>,
) -> Result<Documents, ApiError> {
    let discovery = Discovery::run(api, |group| group == CONSTRAINT_GROUP).await?;
    let mut documents = Documents {
        missed: discovery.constraint_gaps(),
        ..Documents::default()
    };
    let constraints = discovery
        .preferred()
        .map(|it| (Role::Constraint, it.clone(), ""));
    let others = sources.into_iter().map(|source| {
        let scope = if source.namespaced { namespace } else { "" };
        (source.role, Resource::from(source), scope)
    });
    // RBAC answers before routing, so to most users a group that is not there says 403.
    let others = others.filter(|(_, resource, _)| discovery.groups.contains(&resource.gvk.group));

    // Constraints before templates: the template of any constraint that was read is then read too.
    for kinds in [Vec::from_iter(constraints), Vec::from_iter(others)] {
        let lists: Vec<_> = kinds
            .iter()
            .map(|(_, resource, scope)| Pager::new(api, resource, scope, PAGE_SIZE).collect())
            .collect();
        let lists = stream::iter(lists).buffered(CONCURRENT_LISTS);
        for ((role, resource, _), list) in kinds.iter().zip(lists.collect::<Vec<_>>().await) {
            match list {
                Ok(objects) => documents.add_listed(*role, &resource.gvk, objects, namespace),
                Err(error) if error.is_not_found() => {}
                Err(error) => {
                    let message = format!("cannot list it: {error}");
                    let gap = Gap::new(Reason::PoliciesUnreadable, &resource.gvk, message);
                    documents.add_unreadable(*role, gap);
                }
            }
        }
    }
    Ok(documents)
}
