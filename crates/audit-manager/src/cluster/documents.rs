//! Reads the cluster's policy documents.

use audit_core::{Gap, Reason};
use flotilla_policy::gatekeeper::CONSTRAINT_GROUP;
use futures::{StreamExt, stream};

use super::{Api, ApiError, Discovery, Form, Pager, Resource};
use crate::policies::{Documents, Found, GatekeeperKind, Query, Role};

const CONCURRENT_LISTS: usize = 8;
const PAGE_SIZE: u32 = 500;

impl From<&GatekeeperKind> for Resource {
    fn from(kind: &GatekeeperKind) -> Self {
        Self {
            namespaced: kind.namespaced,
            ..Self::known(kind.api_version, kind.kind, kind.plural)
        }
    }
}

pub fn templates_resource() -> Resource {
    GatekeeperKind::templates().into()
}

pub fn crds_resource() -> Resource {
    Resource::known(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    )
}

/// The least of a kind's objects that answers these queries. Without any, the objects are whole.
pub fn form_for<'a>(queries: impl IntoIterator<Item = &'a Query>) -> Form {
    let reads_all = queries.into_iter().map(|it| it.label_prefix.is_none());
    match reads_all.max() {
        Some(false) => Form::Metadata,
        _ => Form::Whole,
    }
}

/// Answers the queries of the sources other than Gatekeeper. `namespace_of` names the one namespace
/// that matters to a query, or `""`.
pub async fn answer<'a>(
    api: &Api,
    queries: &[Query],
    namespace_of: impl Fn(&Query) -> &'a str,
) -> Result<Vec<Found>, ApiError> {
    let is_wanted = |group: &str| {
        queries
            .iter()
            .any(|it| !it.is_for_files && it.gvk.group == group)
    };
    let discovery = Discovery::run(api, is_wanted).await?;
    let mut answers = Vec::new();
    for query in queries {
        let resource = match discovery.locate(query) {
            _ if query.is_for_files => {
                answers.push(Found::NOTHING);
                continue;
            }
            Ok(Some(resource)) => resource,
            missing => {
                answers.push(
                    missing
                        .err()
                        .map_or(Found::NOTHING, |gap| Found::unreadable(*gap)),
                );
                continue;
            }
        };
        let list = match namespace_of(query) {
            // A Role can allow this, while no Role allows a list of Namespaces.
            name if resource.gvk.is_namespace() && !name.is_empty() => {
                let found = api.get(&resource.path("", name)).await;
                found.map(|it| vec![Ok(it)])
            }
            name => {
                let scope = if resource.namespaced { name } else { "" };
                let pager = Pager::new(api, resource, scope, PAGE_SIZE);
                pager.in_form(form_for([query])).collect().await
            }
        };
        let mut found = Found {
            is_namespaced: Some(resource.namespaced),
            ..Found::NOTHING
        };
        match list {
            Ok(objects) => objects
                .into_iter()
                .for_each(|it| found.add_listed(query, it)),
            Err(error) if error.is_not_found() => found = Found::NOTHING,
            Err(error) => {
                found.is_forbidden = error.is_forbidden();
                let is_one = resource.gvk.is_namespace() && !namespace_of(query).is_empty();
                let verb = if is_one { "get" } else { "list" };
                let gap = query.gap(format!("cannot {verb} it: {error}"));
                found.gaps.push(gap);
            }
        }
        answers.push(found);
    }
    Ok(answers)
}

/// Gatekeeper's documents of these kinds, and with the templates their constraints. A kind that the
/// cluster does not serve has no documents. One that cannot be read is a gap.
pub async fn read_documents(
    api: &Api,
    namespace: &str,
    kinds: Vec<&'static GatekeeperKind>,
) -> Result<Documents, ApiError> {
    let has_constraints = kinds.iter().any(|it| it.role == Role::Template);
    let discovery =
        Discovery::run(api, |group| has_constraints && group == CONSTRAINT_GROUP).await?;
    let mut documents = Documents {
        missed: discovery.constraint_gaps(),
        ..Documents::default()
    };
    let constraints = discovery
        .preferred()
        .map(|it| (Role::Constraint, it.clone(), ""));
    let others = kinds.into_iter().map(|kind| {
        let scope = if kind.namespaced { namespace } else { "" };
        (kind.role, Resource::from(kind), scope)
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
