//! Constraints.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    CONSTRAINT_GROUP, Enforcement, EnforcementPoint, Gvk, LoadError, ObjectRef, Template,
    identity::is_dns_subdomain, matching::Match, program::Program, schema,
};

/// A constraint, validated and defaulted against its template.
pub struct Constraint {
    name: String,
    template: Arc<Template>,
    enforcement: Enforcement,
    pub(crate) criteria: Match,
    pub(crate) parameters: Parameters,
}

/// The parameters, in the form that the template's language reads.
pub(crate) enum Parameters {
    Rego(policy_rego::Document),
    Cel(policy_cel::Params),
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

        let parameters = match (&template.code.program, &document["spec"]["parameters"]) {
            (Program::Cel(_), _) => Parameters::Cel(policy_cel::Params::new(&document)),
            (Program::Rego(_), Value::Null) => {
                Parameters::Rego(policy_rego::Document::from_json(&json!({})))
            }
            (Program::Rego(_), parameters) => {
                Parameters::Rego(policy_rego::Document::from_json(parameters))
            }
        };
        Ok(Self {
            name,
            enforcement: Enforcement::load(&document, point)?,
            criteria: Match::load(&document)?,
            parameters,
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
        self.criteria.selects_namespaces() || self.template.code.reads_namespace
    }
}
