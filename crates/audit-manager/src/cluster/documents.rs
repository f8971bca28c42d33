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
        documents.unreadable_kinds.push(Gap::new(
            Reason::PoliciesUnreadable,
            api_version,
            format!("cannot discover its kinds: {error}"),
        ));
    }
    // Constraints before templates: the template of any constraint that was read is then read too.
    let constraints = discovery
        .preferred()
        .map(|resource| (Role::Constraint, resource.clone(), ""))
        .collect();
    let mut basics = vec![
        (Role::Template, templates_resource(), ""),
        (
            Role::Config,
            Resource::known("config.gatekeeper.sh/v1alpha1", "Config", "configs"),
            namespace,
        ),
        (
            Role::SyncSet,
            Resource::known("syncset.gatekeeper.sh/v1alpha1", "SyncSet", "syncsets"),
            "",
        ),
    ];
    if with_expansions {
        basics.push((
            Role::Expansion,
            Resource::known(
                "expansion.gatekeeper.sh/v1alpha1",
                "ExpansionTemplate",
                "expansiontemplate",
            ),
            "",
        ));
    }
    for kinds in [constraints, basics] {
        let lists: Vec<_> = kinds
            .iter()
            .map(|(_, resource, namespace)| {
                Pager::new(api, resource, namespace, PAGE_SIZE).collect()
            })
            .collect();
        let lists: Vec<_> = stream::iter(lists)
            .buffered(CONCURRENT_LISTS)
            .collect()
            .await;
        for ((role, resource, _), list) in kinds.iter().zip(lists) {
            let mut gaps = Vec::new();
            match list {
                Ok(objects) => objects.iter().for_each(|object| match object.parse() {
                    Ok(value) => documents.add(
                        *role,
                        Document {
                            value,
                            origin: None,
                        },
                        namespace,
                    ),
                    Err(error) => documents.unreadable_kinds.push(Gap::new(
                        Reason::ObjectUnreadable,
                        &object.name,
                        error,
                    )),
                }),
                Err(error) if error.is_not_found() => {}
                Err(error) => gaps.push(Gap::new(
                    Reason::PoliciesUnreadable,
                    &resource.gvk,
                    format!("cannot list it: {error}"),
                )),
            }
            if *role == Role::Constraint {
                &mut documents.unreadable_kinds
            } else {
                &mut documents.unreadable_basics
            }
            .append(&mut gaps);
        }
    }
    Ok(documents)
}
