//! Reads the cluster's policy documents.

use futures::{StreamExt, stream};
use policy_engine::CONSTRAINT_GROUP;

use super::{Api, ApiError, Discovery, Pager, Resource};
use crate::{
    coverage::{Gap, Reason},
    policies::{Document, Documents, Role},
};

const CONCURRENT_LISTS: usize = 8;
const PAGE_SIZE: u32 = 500;

pub fn templates_resource() -> Resource {
    Resource::known(
        "templates.gatekeeper.sh/v1",
        "ConstraintTemplate",
        "constrainttemplates",
    )
}

/// A kind that the cluster does not serve has no documents. One that cannot be read is a gap.
pub async fn read_documents(
    api: &Api,
    namespace: &str,
    with_expansions: bool,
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
    let constraints = discovery
        .preferred()
        .map(|resource| (Role::Constraint, resource.clone()))
        .collect();
    let mut basics = vec![
        (Role::Template, templates_resource()),
        (
            Role::Config,
            Resource::known("config.gatekeeper.sh/v1alpha1", "Config", "configs"),
        ),
        (
            Role::SyncSet,
            Resource::known("syncset.gatekeeper.sh/v1alpha1", "SyncSet", "syncsets"),
        ),
        (
            Role::Expansion,
            Resource::known(
                "expansion.gatekeeper.sh/v1alpha1",
                "ExpansionTemplate",
                "expansiontemplate",
            ),
        ),
    ];
    // RBAC answers before routing, so to most users a group that is not there says 403.
    basics.retain(|(role, resource)| {
        discovery.groups.contains(&resource.gvk.group)
            && (with_expansions || *role != Role::Expansion)
    });

    // Constraints before templates: the template of any constraint that was read is then read too.
    for kinds in [constraints, basics] {
        let scope = |role| if role == Role::Config { namespace } else { "" };
        let lists: Vec<_> = kinds
            .iter()
            .map(|(role, resource)| Pager::new(api, resource, scope(*role), PAGE_SIZE).collect())
            .collect();
        let lists: Vec<_> = stream::iter(lists)
            .buffered(CONCURRENT_LISTS)
            .collect()
            .await;
        for ((role, resource), list) in kinds.iter().zip(lists) {
            for object in list.iter().flatten() {
                match object.parse() {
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
                        format!("{}: {error}", object.name),
                    )),
                }
            }
            if let Some(error) = list.err().filter(|error| !error.is_not_found()) {
                let gaps = if *role == Role::Constraint {
                    &mut documents.missed
                } else {
                    &mut documents.blockers
                };
                gaps.push(Gap::new(
                    Reason::PoliciesUnreadable,
                    &resource.gvk,
                    format!("cannot list it: {error}"),
                ));
            }
        }
    }
    Ok(documents)
}
