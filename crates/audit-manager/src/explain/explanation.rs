//! What each constraint made of one object, and of those that it would create.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use audit_core::{Coverage, Covered, Gap, Violation, Warning};
use flotilla_policy::{
    ExceptionRef, Gvk, Hidden, ObjectRef, Policy, PolicyId, Review,
    gatekeeper::{Constraint, Evaluator, expansion::Child},
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    once::{self, NamedObject},
    policies::{LoadedPolicy, Policies},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub complete: bool,
    /// `file:line`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(flatten)]
    pub original: Reviewed,
    pub generated: Vec<Reviewed>,
    pub secrets_hidden: bool,
    pub gaps: Vec<Gap>,
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reviewed {
    pub object: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expansion_template: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mutators: Vec<String>,
    pub constraints: Vec<Explained>,
    /// Rego's `input.review`.
    pub review: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    pub constraint: PolicyId,
    #[serde(flatten)]
    pub result: ConstraintResult,
    /// The violations that exceptions excuse, which `result` leaves out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excepted: Vec<CoveredMessage>,
    /// Those in `result` that an exception excused until it expired.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expired: Vec<CoveredMessage>,
    /// What it reads of a request that an audit does not have.
    pub admission_only: Vec<&'static str>,
    /// What runs a constraint's code. `None` if it did not load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluator: Option<&'static str>,
    /// Why that is the interpreter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluator_reason: Option<String>,
    /// The lines of Rego's `print`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub prints: Vec<String>,
}

#[derive(Serialize)]
pub struct CoveredMessage {
    pub message: String,
    pub exception: Arc<ExceptionRef>,
}

#[derive(Serialize)]
#[serde(
    tag = "result",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum ConstraintResult {
    Violated(Evaluation),
    /// Exceptions cover all its violations.
    Excepted(Evaluation),
    Passed(Evaluation),
    /// The constraint did not load, or did not reach an answer.
    Unknown {
        reason: String,
    },
    Excluded {
        field: String,
        reason: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluation {
    pub action: String,
    pub messages: Vec<String>,
    /// How many of the messages are those of errors in the policy.
    pub policy_errors: usize,
    pub parameters: Value,
    pub reads_inventory: bool,
    /// For Pod Security, each level and version that the object is held to, with its action.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub standards: BTreeMap<String, String>,
}

impl Explained {
    fn new(id: &PolicyId, result: ConstraintResult) -> Self {
        Self {
            constraint: id.clone(),
            result,
            excepted: Vec::new(),
            expired: Vec::new(),
            admission_only: Vec::new(),
            evaluator: None,
            evaluator_reason: None,
            prints: Vec::new(),
        }
    }

    /// Takes its own from `covered`: those of its policy whose message starts with `prefix`.
    fn with_exceptions(mut self, covered: &mut Vec<Covered>, prefix: &str) -> Self {
        let is_own = |Covered { violation, .. }: &mut Covered| {
            *violation.policy == self.constraint && violation.message.starts_with(prefix)
        };
        let own = covered.extract_if(.., is_own).map(|it| CoveredMessage {
            message: it.violation.message,
            exception: it.exception,
        });
        (self.expired, self.excepted) = own.partition(|it| it.exception.is_expired);
        self.result = match self.result {
            ConstraintResult::Passed(evaluation) if !self.excepted.is_empty() => {
                ConstraintResult::Excepted(evaluation)
            }
            result => result,
        };
        self
    }
}

impl ConstraintResult {
    fn excluded_by_config() -> Self {
        Self::Excluded {
            field: "Config spec.match.excludedNamespaces".to_owned(),
            reason: "the Config excludes this namespace from the audit".to_owned(),
        }
    }
}

impl Explanation {
    /// The violations in `outcome` are those of a real audit of the object, as `check` reports them.
    pub fn new(
        policies: &Policies,
        object: &NamedObject,
        namespace: Option<&Value>,
        outcome: once::Outcome,
    ) -> anyhow::Result<Self> {
        let (name, value) = (&object.name, object.parse()?);
        let settings = &policies.plan.settings;
        let is_shown_pod = |id| policies.judges_pods_of(id, &name.gvk);
        let pods = policies.pods.as_ref();
        let pods = pods.filter(|_| policies.loaded.keys().any(is_shown_pod));
        let pod = pods.and_then(|it| it.pod_of(&value, namespace));
        let mut explainer = Explainer {
            policies,
            pod: pod.as_ref().map(|it| &it.object),
            namespace,
            is_excluded: settings.excludes_from_audit(&name.gvk, &name.namespace, &name.name),
            violations: outcome.violations.iter().collect(),
            covered: (outcome
                .violations
                .excepted()
                .chain(outcome.violations.returned()))
            .collect(),
            prints: outcome.prints,
            versions: outcome.versions,
            coverage: outcome.summary.coverage,
        };
        explainer.violations.sort();
        explainer.covered.sort();
        let expansions = policies.expansions.iter();
        let expansions = expansions.filter(|_| !explainer.is_excluded);
        let children =
            Vec::from_iter(expansions.flat_map(|it| it.expand(&value, namespace).children));
        let generated = children
            .iter()
            .map(|child| explainer.explain(&child.object, Some(child)));
        let mut generated = Vec::from_iter(generated);
        // The verdicts on this Pod are those of its workload.
        generated.extend(pod.iter().map(|pod| {
            Reviewed {
                object: ObjectRef::of(&pod.object),
                expansion_template: None,
                mutators: pod.mutators.iter().map(ToString::to_string).collect(),
                constraints: Vec::new(),
                review: (Review::of_object(pod.object.clone()).in_namespace(namespace))
                    .as_json()
                    .clone(),
            }
        }));
        Ok(Self {
            generated,
            original: explainer.explain(&value, None),
            complete: explainer.coverage.is_complete(),
            source: object.raw.origin.as_ref().map(ToString::to_string),
            secrets_hidden: false,
            gaps: explainer.coverage.gaps,
            warnings: explainer.coverage.warnings,
        })
    }
}

struct Explainer<'a> {
    policies: &'a Policies,
    /// That of the object's template, if a policy judges it.
    pod: Option<&'a Value>,
    namespace: Option<&'a Value>,
    is_excluded: bool,
    /// The violations and the prints that no object has taken yet.
    violations: Vec<Violation>,
    covered: Vec<Covered>,
    prints: Vec<(Arc<PolicyId>, String)>,
    coverage: Coverage,
    versions: BTreeMap<PolicyId, Gvk>,
}

impl Explainer<'_> {
    /// `child` is the object, if it was generated. The original must come last, and takes what is left.
    fn explain(&mut self, object: &Value, child: Option<&Child>) -> Reviewed {
        let prefix = child.map(|child| child.message("")).unwrap_or_default();
        let policies = self.policies;
        let mut constraints = Vec::new();
        for (id, constraint) in &policies.constraints {
            let is_own = |policy: &PolicyId, text: &str| policy == id && text.starts_with(&prefix);
            let violations = self
                .violations
                .extract_if(.., |it| is_own(&it.policy, &it.message));
            let violations = violations.collect();
            let prints = self.prints.extract_if(.., |it| is_own(&it.0, &it.1));
            let prints = Vec::from_iter(prints.map(|(_, line)| line[prefix.len()..].to_owned()));
            let evaluator = constraint.template().evaluator();
            constraints.push(Explained {
                admission_only: constraint.admission_only_reads().to_vec(),
                evaluator: Some(evaluator.name()),
                evaluator_reason: match evaluator {
                    Evaluator::Interpreter(reason) => Some(reason),
                    _ => None,
                },
                prints,
                ..Explained::new(id, self.result(constraint, object, child, violations))
            });
        }
        // Only constraints see generated objects.
        let is_shown =
            |id: &PolicyId| child.is_none() || policies.documents.constraints.contains_key(id);
        for (id, loaded) in &policies.loaded {
            if is_shown(id) && !policies.constraints.contains_key(id) {
                let violations = self
                    .violations
                    .extract_if(.., |it| *it.policy == *id)
                    .collect();
                constraints.push(Explained::new(
                    id,
                    self.result_of_other(loaded, object, violations),
                ));
            }
        }
        let refused = policies
            .refused
            .iter()
            .map(|(id, problem)| (id, format!("it did not load: {problem}")));
        let not_audited = self.coverage.not_audited.iter();
        let not_audited =
            not_audited.map(|it| (&it.constraint, format!("it is not audited: {}", it.reason)));
        let unknown = refused.chain(not_audited).filter(|(id, _)| is_shown(id));
        constraints.extend(
            unknown.map(|(id, reason)| Explained::new(id, ConstraintResult::Unknown { reason })),
        );
        let constraints = constraints.into_iter();
        let constraints = constraints.map(|it| it.with_exceptions(&mut self.covered, &prefix));
        let mutators = child.into_iter().flat_map(|child| &child.mutators);
        Reviewed {
            object: ObjectRef::of(object),
            expansion_template: child.map(|child| child.template.to_string()),
            mutators: mutators.map(ToString::to_string).collect(),
            constraints: constraints.collect(),
            review: Review::of_object(object.clone())
                .in_namespace(self.namespace)
                .as_json()
                .clone(),
        }
    }

    /// The object's Pod, if the policy is shown that.
    fn pod_for(&self, id: &PolicyId, object: &Value) -> Option<&Value> {
        (self.pod).filter(|_| self.policies.judges_pods_of(id, &Gvk::of(object)))
    }

    /// The result of a policy that is not a constraint.
    fn result_of_other(
        &self,
        loaded: &LoadedPolicy,
        object: &Value,
        violations: Vec<Violation>,
    ) -> ConstraintResult {
        let id = &**loaded.policy.id();
        let actions = BTreeSet::from_iter(violations.iter().map(|it| it.enforcement.to_string()));
        let standards = Vec::from_iter(loaded.standards.iter().flat_map(|it| it(self.namespace)));
        let gravest = standards.first().map(|(_, action)| action.clone());
        let evaluation = Evaluation {
            standards: standards.into_iter().collect(),
            action: match actions.is_empty() {
                true => gravest.unwrap_or_else(|| loaded.enforcement.to_string()),
                false => Vec::from_iter(actions).join(","),
            },
            policy_errors: violations.iter().filter(|it| it.is_error).count(),
            messages: violations.into_iter().map(|it| it.message).collect(),
            parameters: loaded.parameters.clone(),
            reads_inventory: loaded.policy.reads_inventory(),
        };
        if !evaluation.messages.is_empty() {
            ConstraintResult::Violated(evaluation)
        } else if self.is_excluded {
            ConstraintResult::excluded_by_config()
        } else if let Some(gap) = self.coverage.gaps_of(id).next() {
            let reason = gap.to_string();
            ConstraintResult::Unknown { reason }
        } else if self
            .coverage
            .evaluated
            .get(id)
            .is_some_and(|count| *count > 0)
        {
            ConstraintResult::Passed(evaluation)
        } else {
            let pod = self.pod_for(id, object);
            let pod = pod.filter(|_| loaded.policy.needs(&Gvk::of(object), None).is_none());
            let mut object = pod.unwrap_or(object).clone();
            if let Some(gvk) = self.versions.get(id).filter(|_| pod.is_none()) {
                object["apiVersion"] = gvk.api_version().into();
            }
            let mismatch = loaded
                .mismatch
                .as_ref()
                .and_then(|it| it(&object, self.namespace));
            let (field, reason) = mismatch.unwrap_or_else(|| {
                (
                    "match".to_owned(),
                    "it does not apply to this object".to_owned(),
                )
            });
            ConstraintResult::Excluded { field, reason }
        }
    }

    fn result(
        &self,
        constraint: &Constraint,
        object: &Value,
        child: Option<&Child>,
        violations: Vec<Violation>,
    ) -> ConstraintResult {
        let enforcement = match child.and_then(|child| child.action.as_deref()) {
            Some(action) => &constraint.enforcement().with_action(action),
            None => constraint.enforcement(),
        };
        let evaluation = Evaluation {
            action: enforcement.to_string(),
            policy_errors: violations.iter().filter(|it| it.is_error).count(),
            messages: violations.into_iter().map(|it| it.message).collect(),
            parameters: constraint.parameters().clone(),
            reads_inventory: constraint.reads_inventory(),
            standards: BTreeMap::new(),
        };
        let excluded = |field: &str, reason| ConstraintResult::Excluded {
            field: field.to_owned(),
            reason,
        };
        let own = constraint.mismatch(object, self.namespace, child.is_some());
        let pod = self
            .pod_for(constraint.id(), object)
            .filter(|_| child.is_none());
        let mismatch = match pod.map(|pod| constraint.mismatch(pod, self.namespace, true)) {
            Some(None) => None,
            Some(of_pod) if own.as_ref().is_some_and(|it| it.field == "kinds") => of_pod,
            _ => own,
        };
        if !evaluation.messages.is_empty() {
            ConstraintResult::Violated(evaluation)
        } else if self.is_excluded {
            ConstraintResult::excluded_by_config()
        } else if !constraint.enforcement().applies() {
            let point = self.policies.point.name();
            let reason = format!("no action is for the enforcement point {point}");
            excluded("spec.scopedEnforcementActions", reason)
        } else if let Some(mismatch) = mismatch {
            excluded(&format!("spec.match.{}", mismatch.field), mismatch.reason)
        } else if let Some(gap) = self.coverage.gaps_of(constraint.id()).next() {
            ConstraintResult::Unknown {
                reason: gap.to_string(),
            }
        } else {
            ConstraintResult::Passed(evaluation)
        }
    }
}

impl Explanation {
    pub fn hide_secrets(&mut self) {
        let mut hidden = Hidden::default();
        let mut objects =
            Vec::from_iter([&mut self.original].into_iter().chain(&mut self.generated));
        for reviewed in &mut objects {
            hidden.take_from(&mut reviewed.review["object"]);
        }
        self.secrets_hidden = !hidden.is_empty();
        if hidden.is_empty() {
            return;
        }
        for explained in objects.into_iter().flat_map(|it| &mut it.constraints) {
            explained
                .prints
                .iter_mut()
                .for_each(|line| hidden.mask(line));
            for covered in explained.excepted.iter_mut().chain(&mut explained.expired) {
                hidden.mask(&mut covered.message);
            }
            match &mut explained.result {
                ConstraintResult::Violated(evaluation) => evaluation
                    .messages
                    .iter_mut()
                    .for_each(|text| hidden.mask(text)),
                ConstraintResult::Unknown { reason } => hidden.mask(reason),
                ConstraintResult::Excepted(_)
                | ConstraintResult::Passed(_)
                | ConstraintResult::Excluded { .. } => {}
            }
        }
        self.gaps
            .iter_mut()
            .for_each(|gap| hidden.mask(&mut gap.message));
    }
}
