//! Runs the Tests of Kyverno's CLI, which are in files named `kyverno-test.yaml`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use flotilla_policy::{
    Catalog, Gvk, ObjectRef, Verdict,
    admission::{
        ADMISSION_GROUP, AdmissionPolicy, KYVERNO_GROUP, Options, Request,
        ValidatingAdmissionPolicy, ValidatingPolicy,
    },
};
use manifests::Manifest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    files::{located, read_all},
    suite::Name,
};
use crate::{
    files::Placement,
    once::NamedObject,
    policies::{PolicySources, name_of},
};

pub const TEST_FILE: &str = "kyverno-test.yaml";
const TEST_GROUP: &str = "cli.kyverno.io";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Test {
    policies: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    param_resources: Vec<PathBuf>,
    cluster_resources: Vec<PathBuf>,
    context: Option<PathBuf>,
    userinfo: Option<PathBuf>,
    variables: Option<PathBuf>,
    /// What the file of `variables` would hold.
    values: Value,
    pub results: Vec<Expected>,
}

/// The result that one policy must give some resources, or all of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Expected {
    pub policy: Name,
    /// Each is `name` or `namespace/name`.
    resources: Vec<Name>,
    resource_specs: Vec<Value>,
    operation: Option<String>,
    result: String,
}

/// The files of a Test, read.
pub struct Fixture {
    policies: Vec<Manifest>,
    resources: Vec<NamedObject>,
    /// The objects that policies can look up.
    context: Vec<NamedObject>,
    placement: Placement,
    values: Value,
    user: Value,
    options: Options,
}

/// A policy, ready to be tested.
pub struct Tested {
    /// One for each binding.
    policies: Vec<Arc<AdmissionPolicy>>,
    /// The policy without its exceptions that have `reportResult: pass`, if it has any.
    without_passing_exceptions: Option<Arc<AdmissionPolicy>>,
}

impl Test {
    /// Kyverno's CLI also takes an older form, which has no `apiVersion` and no `kind`.
    pub fn is_one(file: &Path, document: &Value) -> bool {
        let gvk = Gvk::of(document);
        (gvk.group == TEST_GROUP && gvk.kind == "Test")
            || (gvk.kind.is_empty() && document.is_object() && file.ends_with(TEST_FILE))
    }

    pub fn read(&self, folder: &Path, options: Options) -> Result<Fixture, String> {
        let documents = |field: &str, paths: &[PathBuf]| {
            let mut all = Vec::new();
            for file in paths
                .iter()
                .flat_map(|path| manifests::files_under(&folder.join(path)))
            {
                let file = file.map_err(|error| format!("{field}: {error}"))?;
                all.extend(read_all(Path::new(""), field, &file)?);
            }
            Ok::<_, String>(all)
        };
        // These files may lack a kind.
        let settings = |field: &str, path: &Option<PathBuf>| {
            let mut first = None;
            for path in path.iter() {
                manifests::read_documents(&folder.join(path), &mut |it| {
                    _ = first.get_or_insert(it)
                });
            }
            let first = first
                .transpose()
                .map_err(|error| format!("{field}: {error}"))?;
            Ok::<_, String>(first.map_or(Value::Null, |it| it.value))
        };
        let named = |all: Vec<Manifest>| {
            Vec::from_iter(all.iter().map(|it| NamedObject::new(&it.value, None)))
        };
        let mut context = named(documents("clusterResources", &self.cluster_resources)?);
        context.extend(named(documents("paramResources", &self.param_resources)?));
        let given = settings("context", &self.context)?;
        context.extend(
            items(&given["spec"]["resources"])
                .iter()
                .map(|it| NamedObject::new(it, None)),
        );
        let mut resources = named(documents("resources", &self.resources)?);
        let placement = Placement::new(
            &mut resources,
            Some(&context),
            None,
            &PolicySources::default(),
            &[],
        );
        let mut policies = documents("policies", &self.policies)?;
        policies.extend(documents("exceptions", &self.exceptions)?);
        Ok(Fixture {
            policies,
            resources,
            context,
            placement,
            values: match settings("variables", &self.variables)? {
                Value::Null => self.values.clone(),
                values => values,
            },
            user: settings("userinfo", &self.userinfo)?["userInfo"].take(),
            options,
        })
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Fixture {
    fn of_kind<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a Manifest> {
        let is_it =
            move |gvk: Gvk| gvk.group == group && gvk.kind.trim_start_matches("Namespaced") == kind;
        self.policies
            .iter()
            .filter(move |it| is_it(Gvk::of(&it.value)))
    }

    /// `name` may start with a namespace, which Kyverno's CLI ignores.
    pub fn policy(&self, name: &str) -> Result<Tested, String> {
        let name = name.rsplit('/').next().unwrap_or(name);
        let is_named = |it: &&Manifest| name_of(&it.value) == name;
        if let Some(policy) = self
            .of_kind(KYVERNO_GROUP, ValidatingPolicy::KIND)
            .find(is_named)
        {
            return self.kyverno_policy(policy);
        }
        if let Some(policy) = self
            .of_kind(ADMISSION_GROUP, ValidatingAdmissionPolicy::KIND)
            .find(is_named)
        {
            return self.admission_policy(policy);
        }
        Err(match self.policies.iter().find(is_named) {
            Some(other) => located(
                other,
                format!("a {} cannot be run", Gvk::of(&other.value).kind),
            ),
            None => format!("policies: there is none named {name}"),
        })
    }

    fn kyverno_policy(&self, policy: &Manifest) -> Result<Tested, String> {
        let exceptions = self.of_kind(KYVERNO_GROUP, "PolicyException");
        let now = jiff::Timestamp::now();
        let exceptions = exceptions.filter(|it| !ValidatingPolicy::has_expired(&it.value, now));
        let all = Vec::from_iter(
            exceptions.filter(|it| ValidatingPolicy::is_named_by(&policy.value, &it.value)),
        );
        let load = |exceptions: &[&Manifest]| {
            let values = Vec::from_iter(exceptions.iter().map(|it| &it.value));
            let loaded = ValidatingPolicy::load_for_test(&policy.value, &values, self.options);
            let loaded = loaded.map_err(|error| located(policy, error))?;
            match loaded.bad_exceptions.first() {
                Some((place, error)) => Err(located(exceptions[*place], error)),
                None => Ok(loaded.policy),
            }
        };
        let others = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|it| it.value["spec"]["reportResult"] != "pass"),
        );
        Ok(Tested {
            policies: vec![load(&all)?],
            without_passing_exceptions: (others.len() < all.len())
                .then(|| load(&others))
                .transpose()?,
        })
    }

    /// Kyverno's CLI runs a policy that has no binding, too.
    fn admission_policy(&self, policy: &Manifest) -> Result<Tested, String> {
        let compiled = ValidatingAdmissionPolicy::load(&policy.value, self.options);
        let (compiled, name) = (
            compiled.map_err(|error| located(policy, error))?,
            name_of(&policy.value),
        );
        let bindings = self.of_kind(ADMISSION_GROUP, "ValidatingAdmissionPolicyBinding");
        let mut bindings =
            Vec::from_iter(bindings.filter(|it| it.value["spec"]["policyName"] == name));
        let plain = Manifest {
            value: json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}),
            origin: policy.origin.clone(),
        };
        bindings.extend(bindings.is_empty().then_some(&plain));
        let bind = |it: &Manifest| {
            compiled
                .bind(&it.value)
                .map(Arc::new)
                .map_err(|error| located(it, error))
        };
        Ok(Tested {
            policies: bindings.into_iter().map(bind).collect::<Result<_, _>>()?,
            without_passing_exceptions: None,
        })
    }

    /// The resources that a result is about, and the names in it that none has.
    pub fn resources_of(&self, expected: &Expected) -> (Vec<&NamedObject>, Vec<String>) {
        let of_spec = |spec: &Value| {
            let [namespace, name] =
                ["namespace", "name"].map(|key| spec[key].as_str().unwrap_or_default());
            format!("{namespace}/{name}")
        };
        let names = expected.resources.iter().map(|it| it.0.clone());
        let mut names = Vec::from_iter(names.chain(expected.resource_specs.iter().map(of_spec)));
        let has = |ObjectRef {
                       namespace, name, ..
                   }: &ObjectRef,
                   wanted: &str| {
            wanted == name || wanted.split_once('/') == Some((namespace, name))
        };
        let is_named =
            |it: &&NamedObject| names.is_empty() || names.iter().any(|name| has(&it.name, name));
        let found = Vec::from_iter(self.resources.iter().filter(is_named));
        names.retain(|name| !found.iter().any(|it| has(&it.name, name)));
        (found, names)
    }

    fn namespace(&self, name: &str) -> Option<Value> {
        let whole = items(&self.values["namespaces"])
            .iter()
            .find(|it| name_of(it) == name);
        let labelled = items(&self.values["namespaceSelector"])
            .iter()
            .find(|it| it["name"] == name);
        let labelled = labelled.map(|it| json!({"metadata": it}));
        let mut documents = self.context.iter().chain(&self.resources);
        let document = documents.find(|it| it.name.gvk.is_namespace() && it.name.name == name);
        whole
            .cloned()
            .or(labelled)
            .or_else(|| document?.parse().ok())
    }

    /// `None` if the policy does not match the resource, which Kyverno's CLI takes for any result.
    pub fn check(
        &self,
        tested: &Tested,
        expected: &Expected,
        resource: &NamedObject,
    ) -> Option<Result<(), String>> {
        let (object, namespace) = (
            resource.parse().ok()?,
            self.namespace(&resource.name.namespace),
        );
        let global = self.values["globalValues"]["request.operation"].as_str();
        let request = Request {
            operation: expected.operation.as_deref().or(global).unwrap_or("CREATE"),
            object: &object,
            namespace: namespace.as_ref(),
            user: &self.user,
        };
        let documents = |gvk: &Gvk, _| {
            let all = self.context.iter().filter(|it| it.name.gvk == *gvk);
            all.flat_map(NamedObject::parse).collect()
        };
        let objects = [&self.context[..], std::slice::from_ref(resource)].concat();
        let catalog = Catalog {
            kinds: self.placement.known_kinds(&objects),
            is_cluster: false,
            documents: &documents,
        };
        let verdicts = tested
            .policies
            .iter()
            .filter_map(|it| it.review(&request, &catalog));
        let mut results = Vec::from_iter(verdicts.map(|verdict| result_of(&verdict)));
        if let ([("skip", _)], Some(other)) = (&results[..], &tested.without_passing_exceptions)
            && other
                .review(&request, &catalog)
                .is_some_and(|it| !it.is_skipped)
        {
            results = vec![("pass", String::new())];
        }
        match results
            .iter()
            .find(|(result, _)| *result != expected.result)
        {
            Some((result, message)) => Some(Err(format!(
                "wanted {}, got {result}{message}",
                expected.result
            ))),
            None => (!results.is_empty() || expected.result == "skip").then_some(Ok(())),
        }
    }
}

/// Kyverno's word for a verdict, and any text to follow it.
fn result_of(verdict: &Verdict) -> (&'static str, String) {
    match (verdict.messages.first(), &verdict.failure) {
        (_, Some(failure)) => ("error", format!(": {}", failure.message)),
        (Some(first), _) if first.is_error => ("error", format!(": {}", first.text)),
        (Some(first), _) => ("fail", format!(": {}", first.text)),
        _ if verdict.is_skipped => ("skip", String::new()),
        _ => ("pass", String::new()),
    }
}
