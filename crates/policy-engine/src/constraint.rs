//! Constraints.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    CONSTRAINT_GROUP, Enforcement, EnforcementPoint, Gvk, LoadError, Mismatch, ObjectRef, Reads,
    Review, Template, assess::Memo, identity::is_dns_subdomain, matching::Match, program::Program,
    reads::Sight, schema,
};

/// A constraint, validated and defaulted against its template.
pub struct Constraint {
    name: String,
    template: Arc<Template>,
    enforcement: Enforcement,
    pub(crate) criteria: Match,
    parameters: Value,
    pub(crate) binding: Binding,
    pub(crate) sight: Sight,
    pub(crate) memo: Arc<Memo>,
}

// Its memo takes in only finished results.
impl std::panic::UnwindSafe for Constraint {}
impl std::panic::RefUnwindSafe for Constraint {}

/// The template's code, and the parameters in the form that it reads.
pub(crate) enum Binding {
    Rego(policy_rego::Program, policy_rego::Document),
    Cel(Arc<policy_cel::Program>, policy_cel::Params),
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
        if !is_dns_subdomain(&name) {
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

        let parameters = document["spec"]["parameters"].clone();
        let (read_set, binding) = match &template.program {
            Program::Cel(program) => {
                let params = policy_cel::Params::new(&document);
                (
                    program.reads(&params),
                    Binding::Cel(program.clone(), params),
                )
            }
            Program::Rego(program) => {
                let given = if parameters.is_null() {
                    &json!({})
                } else {
                    &parameters
                };
                let (read_set, program) = program.specialise(given);
                (
                    read_set,
                    Binding::Rego(program, policy_rego::Document::from_json(given)),
                )
            }
        };
        Ok(Self {
            name,
            enforcement: Enforcement::load(&document, point)?,
            criteria: Match::load(&document)?,
            parameters,
            binding,
            sight: Sight::new(read_set),
            memo: Arc::default(),
            template,
        })
    }

    /// Its `metadata.name`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The template that it was loaded against.
    pub fn template(&self) -> &Arc<Template> {
        &self.template
    }

    /// Its action at the enforcement point that it was loaded for.
    pub fn enforcement(&self) -> &Enforcement {
        &self.enforcement
    }

    /// Its `spec.parameters`, with the template's defaults. Null if it has none.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// What its match and its code can read of the object under review.
    pub fn reads(&self) -> &Reads {
        &self.sight.reads
    }

    /// What it can read of the inventory's objects of a kind. `None` if it reads no inventory.
    pub fn inventory_reads(&self, gvk: &Gvk) -> Option<Reads> {
        (self.template.reads_inventory()).then(|| self.sight.of_inventory(gvk))
    }

    /// Whether it reads the clock or external data, so that its results go out of date by themselves.
    pub fn is_volatile(&self) -> bool {
        matches!(&self.binding, Binding::Rego(program, _) if program.is_volatile())
    }

    pub(crate) fn is_memoised(&self) -> bool {
        !self.is_volatile() && !self.template.reads_inventory()
    }

    /// The fields of a review that it can read and that only a webhook fills, such as `operation`.
    pub fn admission_only_reads(&self) -> Vec<&'static str> {
        self.sight.admission_only.clone()
    }

    /// The first clause of its `spec.match` that excludes the object.
    pub fn mismatch(&self, review: &Review) -> Option<Mismatch> {
        let (object, namespace) = (review.object(), review.namespace_object());
        let clause = (self.criteria).mismatch(object, namespace, review.is_generated());
        Some(self.criteria.explain(clause.ok()??, object, namespace))
    }

    /// Whether it can match an object of some kind in this API group.
    pub fn may_match_group(&self, group: &str) -> bool {
        self.enforcement.applies()
            && self.criteria.covers_originals()
            && self.criteria.covers_group(group)
    }

    /// Whether it can match an object of this kind, with or without a namespace.
    pub fn may_match(&self, gvk: &Gvk, namespaced: bool) -> bool {
        self.may_match_group(&gvk.group)
            && self.criteria.covers_kind(&gvk.group, &gvk.kind)
            && self.criteria.covers_scope(namespaced)
    }

    /// Whether it can match an object of this kind that an ExpansionTemplate generates.
    pub fn may_match_generated(&self, gvk: &Gvk) -> bool {
        self.enforcement.applies()
            && self.criteria.covers_generated()
            && self.criteria.covers_kind(&gvk.group, &gvk.kind)
    }

    /// The kinds that its match spells out, wildcards aside.
    pub fn named_kinds(&self) -> impl Iterator<Item = &str> {
        self.criteria.named_kinds()
    }

    /// Whether its match or its code reads the Namespace that an object is in.
    pub fn reads_namespace(&self) -> bool {
        self.criteria.selects_namespaces() || self.sight.namespace.is_some()
    }

    /// What its match and its code can read of that Namespace.
    pub fn namespace_reads(&self) -> Reads {
        (self.sight.namespace.as_ref()).map_or_else(Reads::default, Reads::with)
    }
}
