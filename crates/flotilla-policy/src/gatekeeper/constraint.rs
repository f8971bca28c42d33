//! Constraints.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_text::names::is_name;
use serde_json::Value;

use super::{
    code::Code, crd::CONSTRAINT_GROUP, enforcement::EnforcementPoint, firing::Firing, schema,
    template::Template,
};
use crate::{
    error::LoadError,
    identity::{Gvk, Names, ObjectRef},
    inventory::Inventory,
    locate::{Context, locate},
    mismatch::Mismatch,
    object_match::{Match, UnknownNamespace},
    policy::{Needs, Policy, PolicyId},
    reads::Reads,
    review::Review,
    subject::{Namespace, Subject},
    verdict::{Enforcement, Failure, FailureKind, Verdict},
};

/// A constraint, validated and defaulted against its template.
pub struct Constraint {
    id: Arc<PolicyId>,
    template: Arc<Template>,
    criteria: Match,
    parameters: Value,
    code: Code,
}

impl Constraint {
    /// Validates a constraint, then applies its template's defaults.
    pub fn load(
        document: &Value,
        template: Arc<Template>,
        point: EnforcementPoint,
    ) -> Result<Self, LoadError> {
        let ObjectRef { gvk, name, .. } = ObjectRef::of(document);
        if gvk.group != CONSTRAINT_GROUP || !matches!(gvk.version.as_str(), "v1beta1" | "v1alpha1")
        {
            return Err(LoadError::invalid(
                "apiVersion",
                format!("it must be {CONSTRAINT_GROUP}/v1beta1 or v1alpha1"),
            ));
        }
        if gvk.kind != template.kind() {
            return Err(LoadError::invalid(
                "kind",
                format!(
                    "{:?} is not the template's kind, {}",
                    gvk.kind,
                    template.kind()
                ),
            ));
        }
        if !is_name(&name) {
            return Err(LoadError::invalid(
                "metadata.name",
                format!("{name:?} is not a DNS subdomain"),
            ));
        }
        let mut document = document.clone();
        schema::drop_nulls(&template.schema, &mut document);
        schema::validate(&template.schema, &document, "")?;
        if let Some(field) = schema::find_unknown_field(&template.schema, &document, "") {
            let problem = if field.starts_with("spec.parameters") {
                "the template's schema has no such field"
            } else {
                "a constraint has no such field"
            };
            return Err(LoadError::invalid(field, problem));
        }
        schema::apply_defaults(&template.schema, &mut document);

        let enforcement = point.enforcement(&document)?;
        let mut criteria = Match::load(&document)?;
        if !template.options.in_suite {
            criteria.trust_name_label();
        }
        Ok(Self {
            id: Arc::new(PolicyId::new(gvk.kind, name)),
            criteria,
            parameters: document["spec"]["parameters"].clone(),
            code: Code::bind(&template, &document, enforcement),
            template,
        })
    }

    /// The template that it was loaded against.
    pub fn template(&self) -> &Arc<Template> {
        &self.template
    }

    /// Its action at the enforcement point that it was loaded for.
    pub fn enforcement(&self) -> &Enforcement {
        &self.code.enforcement
    }

    /// Its `spec.parameters`, with the template's defaults. Null if it has none.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// What it needs of any object that it matches.
    pub fn any_needs(&self) -> Needs {
        let namespace = self.code.inputs.namespace.as_ref().map(Reads::with);
        Needs {
            object: self.code.inputs.object.clone(),
            namespace: namespace.or_else(|| self.reads_namespace().then(Reads::default)),
            is_volatile: self.template.program.is_volatile(),
            version: self.code.id,
        }
    }

    /// The fields of a review that it can read and that only a webhook fills, such as `operation`.
    pub fn admission_only_reads(&self) -> &[&'static str] {
        &self.code.admission_only
    }

    /// What keeps its rules from firing in an audit.
    pub fn firing(&self) -> &Firing {
        &self.code.firing
    }

    /// Whether its code or its parameters have this word.
    pub fn names(&self, word: &str) -> bool {
        self.code.words.has(word)
    }

    /// The kinds that it reads in the inventory, as far as it or its template's annotation names
    /// them, and that `synced` lacks.
    pub fn unsynced_kinds(&self, synced: &BTreeSet<Gvk>) -> BTreeSet<String> {
        let mut kinds = self.code.inputs.unsynced_kinds(synced);
        kinds.extend(self.template.unsynced_kinds(synced.iter()));
        kinds
    }

    /// Whether the object could pass in the namespace that it is said to be in, and be flagged
    /// in another. With `is_parent` it matches what the object implies, such as a Deployment's Pod.
    pub fn depends_on_namespace(&self, object: &Value, is_parent: bool) -> bool {
        let (criteria, names) = (&self.criteria, Names::of(object));
        let mut excluded = criteria.excluded_namespaces.iter();
        let picks = !criteria.namespaces.is_empty()
            || criteria.namespace_selector.is_some()
            || excluded.any(|glob| glob.matches(&names.namespace))
            || self.reads_namespace();
        picks && (is_parent || criteria.matches_anywhere(&names))
    }

    /// The first clause of its `spec.match` that excludes the object.
    pub fn mismatch(
        &self,
        object: &Value,
        namespace: Option<&Value>,
        is_generated: bool,
    ) -> Option<Mismatch> {
        let names = Names::of(object);
        let clause = self.criteria.mismatch(&names, namespace, is_generated);
        Some(self.criteria.explain(clause.ok()??, &names, namespace))
    }

    /// Whether it can match an object of this kind. `namespaced` is `None` where that is unknown.
    pub fn may_match(&self, gvk: &Gvk, namespaced: Option<bool>) -> bool {
        self.may_match_group(&gvk.group)
            && self.criteria.covers_kind(&gvk.group, &gvk.kind)
            && namespaced.is_none_or(|namespaced| self.criteria.covers_scope(namespaced))
    }

    /// Whether it can match an object of this kind that an ExpansionTemplate generates.
    pub fn may_match_generated(&self, gvk: &Gvk) -> bool {
        self.enforcement().applies()
            && self.criteria.covers_generated()
            && self.criteria.covers_kind(&gvk.group, &gvk.kind)
    }

    /// The kinds that its match spells out, wildcards aside, each with its API groups.
    pub fn named_kinds(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.criteria.named_kinds()
    }

    fn reads_namespace(&self) -> bool {
        self.criteria.selects_namespaces() || self.code.needs_namespace
    }

    fn is_admission_review(&self, gvk: &Gvk) -> bool {
        self.template.options.in_suite && Review::is_admission(gvk)
    }

    /// What `run` gives, if the constraint matches `object`, which is the subject or a part of it.
    fn if_matched(
        &self,
        object: &Names,
        subject: &Subject,
        run: impl FnOnce() -> Verdict,
    ) -> Option<Verdict> {
        let namespace = &subject.namespace;
        let mismatch = (self.criteria).mismatch(object, namespace.known(), subject.is_generated);
        Some(match (mismatch, namespace) {
            (Ok(Some(_)), _) => return None,
            (_, Namespace::Unavailable(cause)) if self.reads_namespace() => {
                failed(FailureKind::Namespace, cause)
            }
            (Ok(None), _) => run(),
            // Gatekeeper reports this error as a violation.
            (Err(UnknownNamespace), _) => {
                let text = format!(
                    "unable to match constraints: error matching the requested object: {} :failed to run Match criteria: \
                     namespace selector for namespace-scoped object but missing Namespace",
                    object.name
                );
                Verdict::of([self.code.error(text)].into())
            }
        })
    }

    /// An admission request matches if its object or its old object does.
    fn evaluate_request(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let review = match Review::of_admission(&subject.to_json()) {
            Ok(review) => review.in_namespace(subject.namespace.known()),
            Err(error) => return Some(failed(FailureKind::Error, error)),
        };
        let run = || self.code.review(&review, inventory);
        let mut objects = review.objects();
        objects.find_map(|object| self.if_matched(&Names::of(object), subject, run))
    }
}

impl Policy for Constraint {
    fn id(&self) -> &Arc<PolicyId> {
        &self.id
    }

    fn may_match_group(&self, group: &str) -> bool {
        self.enforcement().applies()
            && self.criteria.covers_originals()
            && self.criteria.covers_group(group)
    }

    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs> {
        if self.is_admission_review(gvk) {
            let object = Reads::whole();
            return Some(Needs {
                object,
                ..self.any_needs()
            });
        }
        let mut needs = self.may_match(gvk, namespaced).then(|| self.any_needs())?;
        if let Some(inputs) = self.code.inputs_of(gvk) {
            needs.object = inputs.object.clone();
        }
        Some(needs)
    }

    fn reads_inventory(&self) -> bool {
        self.enforcement().applies() && self.template.program.reads_inventory()
    }

    fn inventory_reads(&self, gvk: &Gvk) -> Reads {
        self.code.inputs.of_inventory(gvk)
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        if !self.enforcement().applies() {
            return None;
        }
        if self.is_admission_review(&subject.names.gvk) {
            return self.evaluate_request(subject, inventory);
        }
        self.if_matched(&subject.names, subject, || {
            let run = |subject: &Subject| self.code.evaluate(subject, inventory);
            let mut verdict = run(subject);
            // A provider must not be asked about values that no object has.
            if subject.locates
                && !verdict.messages.is_empty()
                && !self.template.program.is_volatile()
            {
                let of_kind = self.code.inputs_of(&subject.names.gvk);
                let inputs = of_kind.as_ref().unwrap_or(&self.code.inputs);
                let context = match verdict.topics.is_empty() {
                    true => Context::Fixed,
                    false => Context::Objects,
                };
                locate(&mut verdict, subject, inputs, context, |copy| {
                    Some(run(copy))
                });
            }
            verdict
        })
    }
}

fn failed(kind: FailureKind, cause: impl ToString) -> Verdict {
    Verdict::failed(Failure::new(kind, cause))
}
