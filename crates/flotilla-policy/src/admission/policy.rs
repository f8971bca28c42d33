//! An admission policy as an audit runs it.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use policy_cel::{Params, Resource};
use serde_json::{Value, json};

use super::{
    code::{self, Code},
    lookups::{Lookup, Reader},
    matching::{Clause, MatchResources},
    params::{NOT_FOUND, ParamRef},
    rule::{Rule, Target},
};
use crate::{
    catalog::{Catalog, KnownKind},
    identity::{Gvk, Names, ObjectRef},
    inventory::Inventory,
    mismatch::Mismatch,
    policy::{Needs, Policy, PolicyId, Resolved},
    reads::Reads,
    review::Review,
    serial::next_serial,
    store::{Store, Stored},
    subject::{Namespace, Subject, Wanted},
    verdict::{Enforcement, Failure, FailureKind, Message, Verdict, timed},
};

const CREATE: &str = "CREATE";

/// What the documents say, whatever the cluster serves.
pub(super) struct Definition {
    pub id: Arc<PolicyId>,
    pub enforcement: Arc<Enforcement>,
    pub rules: Vec<Arc<Rule>>,
    pub params: Option<ParamRef>,
    /// The one namespace that it is confined to.
    pub namespace: Option<String>,
    /// Tells the kinds that are never shown to it.
    pub is_exempt: fn(&Gvk) -> bool,
}

/// A ValidatingAdmissionPolicy under one binding, or one of Kyverno's ValidatingPolicies.
///
/// It finds parameters and other objects only once it is [resolved](Policy::resolve).
pub struct AdmissionPolicy {
    definition: Arc<Definition>,
    /// Unique among all that have been loaded.
    serial: u64,
    targets: HashMap<Gvk, Option<Arc<Target>>, foldhash::fast::RandomState>,
    params: Option<Lookup>,
    resources: Vec<(Resource, Lookup)>,
    /// A kind that it looks up does not exist, so it judges nothing.
    is_stuck: bool,
}

/// A request that a test makes up.
pub struct Request<'a> {
    /// Such as `CREATE`.
    pub operation: &'a str,
    /// The object, which an update also has as its old object.
    pub object: &'a Value,
    /// Its Namespace, if the test has that.
    pub namespace: Option<&'a Value>,
    /// `request.userInfo`.
    pub user: &'a Value,
}

impl AdmissionPolicy {
    pub(super) fn new(definition: Definition) -> Self {
        Self::unresolved(Arc::new(definition), next_serial())
    }

    fn unresolved(definition: Arc<Definition>, serial: u64) -> Self {
        Self {
            definition,
            serial,
            targets: HashMap::default(),
            params: None,
            resources: Vec::new(),
            is_stuck: false,
        }
    }

    fn codes(&self) -> impl Iterator<Item = &Code> {
        self.definition.rules.iter().map(|rule| &*rule.code)
    }

    fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        self.params
            .iter()
            .chain(self.resources.iter().map(|(_, it)| it))
    }

    fn find_target(
        &self,
        kind: &KnownKind,
        served: &[&str],
        operation: &str,
    ) -> Option<Arc<Target>> {
        let definition = &self.definition;
        let is_outside = definition.namespace.is_some() && kind.namespaced == Some(false);
        if is_outside || (definition.is_exempt)(&kind.gvk) {
            return None;
        }
        let mut rules = definition.rules.iter();
        rules
            .find_map(|rule| rule.target(kind, served, operation))
            .map(Arc::new)
    }

    /// Applies `then` to what the policy comes to for a kind, if it can match such an object.
    fn with_target<T>(&self, gvk: &Gvk, then: impl FnOnce(&Target) -> Option<T>) -> Option<T> {
        match self.targets.get(gvk) {
            Some(known) => then(known.as_ref()?),
            None => then(&*self.find_target(&KnownKind::unknown(gvk.clone()), &[], CREATE)?),
        }
    }

    /// The same policy for these kinds, and what keeps it from finding its objects.
    fn with_kinds(&self, catalog: &Catalog) -> (Self, Vec<String>) {
        let mut policy = Self::unresolved(self.definition.clone(), self.serial);
        let mut versions = BTreeMap::<_, Vec<&str>>::new();
        for KnownKind { gvk, .. } in catalog.kinds.iter().filter(|it| it.is_served) {
            versions
                .entry((&gvk.group, &gvk.kind))
                .or_default()
                .push(&gvk.version);
        }
        for kind in &catalog.kinds {
            let served = versions.get(&(&kind.gvk.group, &kind.gvk.kind));
            let target = self.find_target(kind, served.map_or(&[], Vec::as_slice), CREATE);
            policy.targets.insert(kind.gvk.clone(), target);
        }

        let mut missing = Vec::new();
        let mut lookup = |name: String, key: &str, is_it: &dyn Fn(&KnownKind) -> bool| {
            let mut reads = Reads::default();
            self.codes()
                .for_each(|code| reads.merge(&code.reads_of_other(key)));
            let kind = catalog.kinds.iter().find(|kind| is_it(kind)).cloned();
            let kind = kind.unwrap_or_else(|| KnownKind::unknown(Gvk::default()));
            let lookup = Lookup::new(kind, reads, catalog);
            missing.extend((!lookup.is_supplied).then_some(name));
            lookup
        };
        if let Some(ParamRef { kind, .. }) = &self.definition.params {
            let name = format!("{kind}, its spec.paramKind");
            policy.params = Some(lookup(name, Params::KEY, &|it| it.gvk == *kind));
        }
        let resources = BTreeMap::from_iter(self.resources_read().map(|it| (it.to_string(), it)));
        for (key, resource) in resources {
            let is_it = |it: &KnownKind| {
                it.gvk.api_version() == resource.api_version
                    && it.likely_plural() == resource.plural
            };
            let found = lookup(format!("{key}, which it looks up"), &key, &is_it);
            policy.resources.push((resource.clone(), found));
        }
        policy.is_stuck = catalog.is_cluster && !missing.is_empty();
        (policy, missing)
    }

    fn resources_read(&self) -> impl Iterator<Item = &Resource> {
        self.codes().flat_map(|code| code.program.resources())
    }

    /// The first clause that excludes an object. An unknown Namespace counts only if no other does.
    fn clause<'a>(
        target: &'a Target,
        object: &Names,
        namespace: Option<&Value>,
    ) -> Option<(&'a MatchResources, Clause)> {
        let criteria = target.criteria.iter();
        let clauses = criteria.filter_map(|it| Some((it, it.mismatch(object, namespace)?)));
        clauses.min_by_key(|(_, clause)| *clause == Clause::UnknownNamespace)
    }

    fn is_outside(&self, object: &Names) -> bool {
        (self.definition.namespace.as_ref()).is_some_and(|own| *own != object.namespace)
    }

    fn judge(&self, target: &Target, subject: &Subject, cluster: &Store) -> Option<Verdict> {
        let (names, code) = (&subject.names, &target.rule.code);
        let clause = Self::clause(target, names, subject.namespace.known()).map(|it| it.1);
        if self.is_outside(names) || clause.is_some_and(|it| it != Clause::UnknownNamespace) {
            return None;
        }
        let failed = |kind, cause: &str| Some(Verdict::failed(Failure::new(kind, cause)));
        match (&subject.namespace, &target.doubt) {
            (_, Some(doubt)) => return failed(FailureKind::Error, doubt),
            (Namespace::Unavailable(cause), _) if clause.is_some() || code.reads_namespace() => {
                return failed(FailureKind::Namespace, cause);
            }
            _ if clause.is_some() => {
                return failed(FailureKind::Namespace, "its Namespace is unknown");
            }
            _ => {}
        }
        Some(self.with_each_param(names, cluster, |param, reader| {
            let run = |with_stand_in| {
                let wanted = Wanted {
                    review: &target.inputs.review,
                    with_stand_in,
                    with_namespace: target.inputs.namespace.is_some(),
                };
                let complete = |request: &mut Value| complete(request, target, CREATE);
                timed(|| {
                    subject.with_cel(wanted, &complete, |review| {
                        self.run(code, review, CREATE, param, reader)
                    })
                })
            };
            // The memo's key has the parameter, and none of the other objects.
            match code.is_memoised && self.resources.is_empty() {
                true => {
                    let context = param.map_or(0, |it| it.serial);
                    (target.rule.memo).evaluate(&target.inputs, subject, context, run)
                }
                false => run(false),
            }
        }))
    }

    fn run<'a>(
        &self,
        code: &Code,
        mut review: policy_cel::Review<'a>,
        operation: &'a str,
        param: Option<&'a Stored>,
        reader: &'a Reader,
    ) -> Verdict {
        review.operation = operation;
        review.params = param.map_or(&Value::Null, Stored::json);
        review.objects = Some(reader);
        review.is_secret |= self.lookups().any(|it| it.kind.gvk.kind == "Secret");
        let outcome = code.program.evaluate(&review, Params::NONE);
        code::verdict(outcome, &self.definition.enforcement, review.params)
    }

    /// Adds up the verdicts under each parameter. A policy without parameters has one.
    fn with_each_param(
        &self,
        object: &Names,
        cluster: &Store,
        run: impl Fn(Option<&Stored>, &Reader) -> Verdict,
    ) -> Verdict {
        let reader = Reader {
            resources: &self.resources,
            cluster,
            topics: Default::default(),
        };
        let namespace = if object.gvk.is_namespace() {
            &object.name
        } else {
            &object.namespace
        };
        let mut verdict = match (&self.definition.params, &self.params) {
            (None, _) => run(None, &reader),
            (Some(_), None) => Verdict::failed(Failure::new(
                FailureKind::Error,
                "its parameters were not read",
            )),
            (Some(reference), Some(lookup)) => match reference.find(lookup, &reader, namespace) {
                Ok(params) => {
                    let verdicts = params.into_iter().map(|param| run(Some(param), &reader));
                    verdicts
                        .reduce(Verdict::and)
                        .unwrap_or_else(Verdict::skipped)
                }
                Err(problem) => misconfigured(reference, problem),
            },
        };
        verdict.topics = reader.topics.into_inner();
        verdict.topics.sort_unstable();
        verdict.topics.dedup();
        verdict
    }

    /// Its verdict on a test's request, with the documents of `catalog` as all other objects.
    /// `None` if it does not match. A Namespace that the test lacks has only its name.
    pub fn review(&self, request: &Request, catalog: &Catalog) -> Option<Verdict> {
        let Request {
            operation,
            object,
            namespace,
            user,
        } = *request;
        let (policy, names) = (self.with_kinds(catalog).0, Names::of(object));
        let kind = catalog.kinds.iter().find(|it| it.gvk == names.gvk)?;
        let target = policy.find_target(kind, &[], operation)?;
        let name_alone = json!({"metadata": {"labels": {crate::NAME_LABEL: names.namespace}}});
        let clause = Self::clause(&target, &names, namespace.or(Some(&name_alone)));
        if clause.is_some() || self.is_outside(&names) {
            return None;
        }
        if let Some(doubt) = &target.doubt {
            return Some(Verdict::failed(Failure::new(FailureKind::Error, doubt)));
        }
        let mut review = Review::of_object(object.clone())
            .in_namespace(namespace)
            .into_json();
        complete(&mut review, &target, operation);
        review["userInfo"] = user.clone();
        if operation != CREATE {
            review["oldObject"] = object.clone();
        }
        Some(
            policy.with_each_param(&names, &Store::default(), |param, reader| {
                let review = policy_cel::Review::new(&review);
                policy.run(&target.rule.code, review, operation, param, reader)
            }),
        )
    }

    /// The strongest of its actions.
    pub fn enforcement(&self) -> &Enforcement {
        &self.definition.enforcement
    }

    /// The kind of its parameters, if it has any.
    pub fn param_kind(&self) -> Option<&Gvk> {
        self.definition.params.as_ref().map(|it| &it.kind)
    }

    /// The kinds that its expressions look up, each with its plural in place of its name.
    pub fn resources(&self) -> Vec<Gvk> {
        let resources = self.resources_read();
        resources
            .map(|it| Gvk::new(&it.api_version, &it.plural))
            .collect()
    }

    /// Why it has no verdict on an object.
    pub fn mismatch(&self, object: &Value, namespace: Option<&Value>) -> Mismatch {
        let names = Names::of(object);
        if self.is_outside(&names) {
            return Mismatch::new("metadata.namespace", "it applies only in its own namespace");
        }
        let explained = self.with_target(&names.gvk, |target| {
            Some(
                match (Self::clause(target, &names, namespace), &target.doubt) {
                    (Some((criteria, clause)), _) if clause != Clause::UnknownNamespace => {
                        criteria.explain(clause, &names, namespace)
                    }
                    (_, Some(_)) => {
                        Mismatch::new("resourceRules", format!("they do not name {}", names.gvk))
                    }
                    _ => self.why_skipped(&target.rule.code),
                },
            )
        });
        let reason = || format!("they do not match the creation of a {}", names.gvk);
        explained.unwrap_or_else(|| Mismatch::new("resourceRules", reason()))
    }

    fn why_skipped(&self, code: &Code) -> Mismatch {
        let (has_params, program) = (self.definition.params.is_some(), &code.program);
        let (field, reason) = match (
            program.has_conditions(),
            has_params,
            program.has_exceptions(),
        ) {
            (false, true, _) => ("spec.paramRef", "it finds no parameter, and allows that"),
            (false, _, true) => ("PolicyException", "one applies"),
            // Only discovery tells which version of a kind the policy is shown.
            (false, ..) => ("resourceRules", "they name another version of the kind"),
            (true, true, _) => (
                "spec.matchConditions",
                "one is false, or spec.paramRef finds no parameter",
            ),
            (true, _, true) => (
                "spec.matchConditions",
                "one is false, or a PolicyException applies",
            ),
            (true, ..) => ("spec.matchConditions", "one is false"),
        };
        Mismatch::new(field, reason)
    }

    /// Whether the object could pass in the namespace that it is said to be in, and be flagged in another.
    pub fn depends_on_namespace(&self, object: &Value, has_namespaced_params: bool) -> bool {
        let (names, definition) = (Names::of(object), &self.definition);
        let has_own_params = definition
            .params
            .as_ref()
            .is_some_and(|it| it.namespace.is_empty())
            && has_namespaced_params;
        let depends = self.with_target(&names.gvk, |target| {
            let is_picky = |it: &MatchResources| {
                it.reads_namespace() || it.mismatch(&names, None) == Some(Clause::NamespaceSelector)
            };
            let is_selected = |it: &MatchResources| it.object_selector.matches(&names.labels);
            let picks = target.criteria.iter().any(is_picky) || target.rule.code.reads_namespace();
            let picks = picks || has_own_params || self.is_outside(&names);
            Some(picks && target.criteria.iter().all(is_selected))
        });
        depends == Some(true)
    }
}

/// Adds to an audit's review what a real request has.
fn complete(request: &mut Value, target: &Target, operation: &str) {
    let ObjectRef { gvk, name, .. } = ObjectRef::of(&request["object"]);
    if gvk.is_namespace() {
        request["namespace"] = name.into();
    }
    request["operation"] = operation.into();
    request["resource"] =
        json!({"group": gvk.group, "version": gvk.version, "resource": target.plural});
    if operation == CREATE {
        request["options"] = json!({"apiVersion": "meta.k8s.io/v1", "kind": "CreateOptions"});
    }
}

/// The API server denies on such a problem whatever the binding's actions are, unless errors are
/// ignored. Only the denial for a missing parameter is what the binding's author meant, and no gap.
fn misconfigured(reference: &ParamRef, problem: &str) -> Verdict {
    let message = Message {
        text: format!("failed to configure binding: {problem}"),
        details: "null".to_owned(),
        enforcement: code::denial(),
        is_error: true,
    };
    let cause = format!(
        "its binding's spec.paramRef ({}): {problem}",
        reference.describe()
    );
    let is_meant = problem == NOT_FOUND && !reference.ignores_errors;
    Verdict {
        failure: (!is_meant).then(|| Failure::new(FailureKind::Error, cause)),
        ..Verdict::of(
            (!reference.ignores_errors)
                .then_some(message)
                .into_iter()
                .collect(),
        )
    }
}

impl Policy for AdmissionPolicy {
    fn id(&self) -> &Arc<PolicyId> {
        &self.definition.id
    }

    fn may_match_group(&self, group: &str) -> bool {
        let policies = self
            .definition
            .rules
            .iter()
            .filter_map(|it| it.criteria().first());
        let mut rules = policies.flat_map(|it| &it.resource_rules);
        rules.any(|rule| rule.covers_creation() && rule.covers_group(group))
            || self
                .definition
                .params
                .iter()
                .any(|it| it.kind.group == group)
            || (self.resources_read()).any(|it| Gvk::new(&it.api_version, "").group == group)
    }

    fn resolve(&self, catalog: &Catalog) -> Option<Resolved> {
        let (policy, missing) = self.with_kinds(catalog);
        let served = policy.lookups().filter(|it| it.kind.is_served);
        let lookups = served
            .map(|it| (it.kind.gvk.clone(), it.reads.clone()))
            .collect();
        let matched = catalog
            .kinds
            .iter()
            .filter(|it| it.is_served && policy.targets[&it.gvk].is_some());
        Some(Resolved {
            versions: matched.map(|it| it.gvk.clone()).collect(),
            lookups,
            missing,
            policy: Arc::new(policy),
        })
    }

    fn needs(&self, gvk: &Gvk, _: Option<bool>) -> Option<Needs> {
        let lookups = self
            .lookups()
            .map(|it| (&it.kind.gvk, it.kind.namespaced, it.kind.is_served));
        let lookups = Vec::from_iter(lookups);
        self.with_target(gvk, |target| {
            let code = &target.rule.code;
            let read = target
                .inputs
                .namespace
                .as_ref()
                .filter(|_| code.reads_namespace());
            let is_selected = target.criteria.iter().any(MatchResources::reads_namespace);
            let rules = target
                .criteria
                .iter()
                .map(|it| (it.resource_rules.len(), it.exclude_resource_rules.len()));
            let version = (self.serial, &target.plural, &lookups, Vec::from_iter(rules));
            (!self.is_stuck).then(|| Needs {
                object: target.inputs.object.clone(),
                namespace: read
                    .map(Reads::with)
                    .or_else(|| is_selected.then(Reads::default)),
                is_volatile: code.is_volatile,
                version: BuildHasherDefault::<DefaultHasher>::default().hash_one(version),
            })
        })
    }

    fn reads_inventory(&self) -> bool {
        false
    }

    fn inventory_reads(&self, _: &Gvk) -> Reads {
        Reads::default()
    }

    fn looks_up(&self) -> bool {
        self.lookups().any(|it| it.kind.is_served)
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        self.with_target(&subject.names.gvk, |target| {
            self.judge(target, subject, &inventory.looked_up)
        })
    }
}
