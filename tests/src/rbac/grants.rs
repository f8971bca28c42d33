//! Roles and their bindings, taken apart into single permissions.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::rbac::v1::{PolicyRule, RoleRef, Subject};
use serde::Deserialize;
use serde_json::Value;

use super::records::Request;
use crate::{read_manifests, workspace_root};

/// One verb on one resource, for one ServiceAccount. Displays as `ACCOUNT VERB RESOURCE.GROUP`.
#[derive(Clone, Debug)]
pub struct Grant {
    account: Subject,
    /// Where it holds, if not everywhere.
    namespace: Option<String>,
    verb: String,
    group: String,
    resource: String,
    names: Option<Vec<String>>,
}

impl Grant {
    pub(super) fn covers(&self, request: &Request) -> bool {
        let Subject {
            name, namespace, ..
        } = &self.account;
        let object = &request.object;
        let is = |pattern: &str, value: &str| pattern == "*" || pattern == value;
        let (resource, subresource) = self
            .resource
            .split_once('/')
            .unwrap_or((&self.resource, ""));
        request.program == *name
            && is(&self.verb, &request.verb)
            && is(&self.group, &object.api_group)
            && is(resource, &object.resource)
            // A bare * reaches subresources too, but a use of one is no reason for it.
            && subresource == object.subresource
            && self.namespace.as_ref().is_none_or(|only| *only == object.namespace)
            && self.names.as_ref().is_none_or(|names| names.contains(&object.name))
            && request.user == format!("system:serviceaccount:{}:{name}", namespace.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {} {}", self.account.name, self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(out, ".{}", self.group)?;
        }
        Ok(())
    }
}

/// What the bindings among `objects` grant. Their roles must be among them too.
pub fn grants(objects: &[Value]) -> Result<Vec<Grant>> {
    let mut grants = Vec::new();
    for binding in objects
        .iter()
        .filter(|object| object["roleRef"].is_object())
    {
        let wanted = RoleRef::deserialize(&binding["roleRef"])?;
        let namespace = &binding["metadata"]["namespace"];
        let role = objects.iter().find(|role| {
            role["kind"] == wanted.kind
                && role["metadata"]["name"] == wanted.name
                && (wanted.kind == "ClusterRole" || role["metadata"]["namespace"] == *namespace)
        });
        let role = role.with_context(|| format!("there is no {} {}", wanted.kind, wanted.name))?;
        let rules = Vec::<PolicyRule>::deserialize(&role["rules"])?;
        for account in Vec::<Subject>::deserialize(&binding["subjects"])? {
            for rule in &rules {
                grants.extend(of_rule(rule, &account, namespace.as_str()));
            }
        }
    }
    Ok(grants)
}

fn of_rule(rule: &PolicyRule, account: &Subject, namespace: Option<&str>) -> Vec<Grant> {
    let mut grants = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for resource in rule.resources.iter().flatten() {
            grants.extend(rule.verbs.iter().map(|verb| Grant {
                account: account.clone(),
                namespace: namespace.map(str::to_owned),
                verb: verb.clone(),
                group: group.clone(),
                resource: resource.clone(),
                names: rule.resource_names.clone(),
            }));
        }
    }
    grants
}

/// What the plain manifests in `deploy/` grant, the optional parts included.
pub fn shipped_grants() -> Result<Vec<Grant>> {
    let mut objects = Vec::new();
    for entry in fs::read_dir(workspace_root().join("deploy"))? {
        let folder = entry?.path();
        if folder.join("Kustomization").exists() {
            read_all_but_crds(&folder, &mut objects)?;
        }
    }
    grants(&objects)
}

fn read_all_but_crds(folder: &Path, objects: &mut Vec<Value>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            read_all_but_crds(&path, objects)?;
        } else if path.extension().is_some_and(|it| it == "yaml") && !path.ends_with("crds.yaml") {
            objects.extend(read_manifests(path)?);
        }
    }
    Ok(())
}
