//! Reads the cluster's policy documents.

use audit_core::{Gap, Reason};
use futures::{StreamExt, stream};
use policy_engine::gatekeeper::CONSTRAINT_GROUP;

use super::{Api, ApiError, Discovery, Pager, Resource};
use crate::policies::{Document, Documents, Role, Source};

const CONCURRENT_LISTS: usize = 8;
const PAGE_SIZE: u32 = 500;

pub fn templates_resource() -> Resource {
    Resource::known(
        "templates.gatekeeper.sh/v1",
        "ConstraintTemplate",
        "constrainttemplates",
    )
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
    let mut documents = Documents::default();
    for (api_version, error) in &discovery.failures {
        documents.missed.push(Gap::new(
            Reason::PoliciesUnreadable,
            api_version,
            format!("cannot discover its kinds: {error}"),
        ));
    }
    let constraints: Vec<_> = discovery
        .preferred()
        .map(|resource| (Role::Constraint, resource.clone(), ""))
        .collect();
    let mut basics = Vec::new();
    for source in sources {
        let resource = Resource::known(source.api_version, source.kind, source.plural);
        // RBAC answers before routing, so to most users a group that is not there says 403.
        if discovery.groups.contains(&resource.gvk.group) {
            basics.push((
                source.role,
                resource,
                if source.namespaced { namespace } else { "" },
            ));
        }
    }

    // Constraints before templates: the template of any constraint that was read is then read too.
    for kinds in [constraints, basics] {
        let lists: Vec<_> = kinds
            .iter()
            .map(|(_, resource, scope)| Pager::new(api, resource, scope, PAGE_SIZE).collect())
            .collect();
        let lists: Vec<_> = stream::iter(lists)
            .buffered(CONCURRENT_LISTS)
            .collect()
            .await;
        for ((role, resource, _), list) in kinds.iter().zip(lists) {
            for object in list.iter().flatten() {
                match object.clone() {
                    Ok(value) => documents.add(
                        *role,
                        Document {
                            value,
                            origin: None,
                        },
                        namespace,
                    ),
                    Err(error) => documents.missed.push(Gap::new(
                        Reason::ObjectUnreadable,
                        &resource.gvk,
                        error,
                    )),
                }
            }
            if let Some(error) = list.err().filter(|error| !error.is_not_found()) {
                documents.add_unreadable(
                    *role,
                    Gap::new(
                        Reason::PoliciesUnreadable,
                        &resource.gvk,
                        format!("cannot list it: {error}"),
                    ),
                );
            }
        }
    }
    Ok(documents)
}
