//! Finds the object that `KIND/NAME` stands for.

use anyhow::{Context, bail};
use audit_core::{Role, group_order};
use flotilla_policy::{Gvk, ObjectRef};
use serde_json::Value;

use crate::{
    cluster::{Api, Discovery},
    once::NamedObject,
};

const FORM: &str = "name an object as KIND/NAME or KIND/NAMESPACE/NAME";
const SHORT_NAMES: [(&str, &str); 14] = [
    ("cj", "cronjob"),
    ("cm", "configmap"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("hpa", "horizontalpodautoscaler"),
    ("ing", "ingress"),
    ("ns", "namespace"),
    ("pdb", "poddisruptionbudget"),
    ("po", "pod"),
    ("pvc", "persistentvolumeclaim"),
    ("rs", "replicaset"),
    ("sa", "serviceaccount"),
    ("sts", "statefulset"),
    ("svc", "service"),
];

pub struct Target {
    /// In lower case; singular or plural.
    kind: String,
    group: Option<String>,
    pub namespace: Option<String>,
    name: String,
}

impl Target {
    /// Takes `KIND[.GROUP]/[NAMESPACE/]NAME`.
    pub fn parse(text: &str, namespace: Option<&str>) -> anyhow::Result<Self> {
        let parts: Vec<_> = text.split('/').collect();
        let (kind, namespace, name) = match parts[..] {
            _ if parts.contains(&"") => None,
            [kind, name] => Some((kind, namespace, name)),
            [kind, own, name] if namespace.is_none_or(|given| given == own) => {
                Some((kind, Some(own), name))
            }
            _ => None,
        }
        .with_context(|| format!("{text:?} is not KIND/NAME, such as pod/web"))?;
        let kind = kind.to_lowercase();
        let (kind, group) = match kind.split_once('.') {
            Some((kind, group)) => (kind, Some(group.to_owned())),
            None => (kind.as_str(), None),
        };
        let long = SHORT_NAMES.iter().find(|(short, _)| *short == kind);
        Ok(Self {
            kind: long.map_or(kind, |(_, long)| long).to_owned(),
            group,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }

    fn is_in_group(&self, group: &str) -> bool {
        self.group.as_ref().is_none_or(|wanted| wanted == group)
    }

    fn is_of_kind(&self, gvk: &Gvk) -> bool {
        let kind = gvk.kind.to_lowercase();
        let is_kind = match self.kind.strip_suffix("ies") {
            Some(stem) if kind.strip_suffix('y') == Some(stem) => true,
            _ => matches!(self.kind.strip_prefix(&kind), Some("" | "s" | "es")),
        };
        is_kind && self.is_in_group(&gvk.group)
    }

    pub fn in_files(&self, objects: &[NamedObject]) -> anyhow::Result<NamedObject> {
        let (kind, name) = (&self.kind, &self.name);
        let is_named = |it: &&NamedObject| self.is_of_kind(&it.name.gvk) && it.name.name == *name;
        let named = objects.iter().filter(is_named);
        let (mut found, elsewhere): (Vec<_>, Vec<_>) = named.partition(|object| {
            self.namespace
                .as_ref()
                .is_none_or(|wanted| ["", wanted].contains(&object.name.namespace.as_str()))
        });
        if found.iter().any(|it| it.raw.role != Role::Context) {
            found.retain(|it| it.raw.role != Role::Context);
        }
        found.dedup_by_key(|object| object.raw.json.clone());
        let list = |objects: &[&NamedObject]| {
            let describe = |object: &&NamedObject| {
                let origin = object.raw.origin.as_ref().map(ToString::to_string);
                format!("{} ({})", object.name, origin.unwrap_or_default())
            };
            Vec::from_iter(objects.iter().map(describe)).join(", ")
        };
        match found[..] {
            [object] => Ok(object.clone()),
            [] if elsewhere.is_empty() => bail!("the files have no {kind} named {name}; {FORM}"),
            [] => bail!(
                "it is not in that namespace; the files have {}",
                list(&elsewhere)
            ),
            _ => bail!(
                "it could be {}; choose with -n or KIND.GROUP, or pass only one of these documents",
                list(&found)
            ),
        }
    }

    pub async fn in_cluster(
        &self,
        api: &Api,
        default_namespace: &str,
    ) -> anyhow::Result<NamedObject> {
        let discovery = Discovery::run(api, |group| self.is_in_group(group))
            .await
            .context("cannot discover the cluster's kinds")?;
        let resource = discovery
            .preferred()
            .filter(|resource| resource.plural == self.kind || self.is_of_kind(&resource.gvk))
            .min_by_key(|resource| group_order(&resource.gvk));
        let Some(resource) = resource else {
            let failures = discovery.failures.iter();
            let failures = failures
                .map(|(api_version, error)| format!("; {api_version} did not answer: {error}"));
            let (kind, failures) = (&self.kind, String::from_iter(failures));
            bail!("the cluster serves no kind {kind}{failures}; {FORM}");
        };
        let namespace = match resource.namespaced {
            true => self.namespace.as_deref().unwrap_or(default_namespace),
            false => "",
        };
        let name = ObjectRef {
            gvk: resource.gvk.clone(),
            namespace: namespace.to_owned(),
            name: self.name.clone(),
        };
        let object = api.find::<Value>(&resource.escaped_path(&name)).await;
        let object = object.with_context(|| format!("cannot read {name}"))?;
        match object {
            Some(object) => Ok(NamedObject::new(&object, None)),
            None if resource.namespaced && self.namespace.is_none() => {
                bail!("the cluster has no {name}; name its namespace with -n")
            }
            None => bail!("the cluster has no {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_named_as_kubectl_takes_it() {
        let cases = [
            ("Pod/a", "v1", "Pod", true),
            ("po/shop/a", "v1", "Pod", true),
            ("ingresses/a", "networking.k8s.io/v1", "Ingress", true),
            (
                "networkpolicies.networking.k8s.io/a",
                "networking.k8s.io/v1",
                "NetworkPolicy",
                true,
            ),
            ("service.serving.knative.dev/a", "v1", "Service", false),
            ("podtemplate/a", "v1", "Pod", false),
        ];
        for (text, api_version, kind, expected) in cases {
            let target = Target::parse(text, None).unwrap();
            assert_eq!(
                target.is_of_kind(&Gvk::new(api_version, kind)),
                expected,
                "{text}"
            );
        }
        for text in ["pod", "pod/", "/a", "pod/other/a", "a/b/c/d"] {
            assert!(Target::parse(text, Some("shop")).is_err(), "{text}");
        }
    }
}
