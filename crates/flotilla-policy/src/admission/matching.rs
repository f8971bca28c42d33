//! The `MatchResources` of admission: resource rules and selectors.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{LoadError, or_default, read},
    identity::{NAME_LABEL, Names},
    mismatch::Mismatch,
    selector::Selector,
};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct MatchResources {
    #[serde(deserialize_with = "or_default")]
    pub resource_rules: Vec<ResourceRule>,
    #[serde(deserialize_with = "or_default")]
    pub exclude_resource_rules: Vec<ResourceRule>,
    #[serde(deserialize_with = "or_default")]
    pub namespace_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    pub object_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    pub match_policy: MatchPolicy,
    /// The field that it was read from.
    #[serde(skip)]
    pub field: &'static str,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum MatchPolicy {
    /// A rule for one version also matches the others, which the API server converts.
    #[default]
    Equivalent,
    Exact,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub resource_names: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub scope: Scope,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(crate) enum Scope {
    #[default]
    #[serde(rename = "*")]
    Any,
    Cluster,
    Namespaced,
}

/// What a request says of its kind.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub operation: &'a str,
    pub group: &'a str,
    pub version: &'a str,
    /// The versions that it can be converted to. `None` if that is unknown.
    pub equivalents: Option<&'a [&'a str]>,
    pub plural: &'a str,
    pub namespaced: Option<bool>,
}

/// The clauses that can exclude an object of a kind that is matched.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Clause {
    Rules,
    Exclusions,
    ObjectSelector,
    NamespaceSelector,
    /// The selector needs the labels of a Namespace that was not supplied.
    UnknownNamespace,
}

fn allows(list: &[String], value: &str) -> bool {
    list.iter().any(|entry| entry == "*" || entry == value)
}

impl ResourceRule {
    /// The resources that it names without a subresource.
    pub fn plurals(&self) -> impl Iterator<Item = &str> {
        let resources = self.resources.iter();
        let plurals = resources.map(|it| it.strip_suffix("/*").unwrap_or(it));
        plurals.filter(|it| !it.contains('/'))
    }

    pub fn covers_creation(&self) -> bool {
        allows(&self.operations, "CREATE") && self.plurals().next().is_some()
    }

    pub fn covers_group(&self, group: &str) -> bool {
        allows(&self.api_groups, group)
    }

    fn covers_scope(&self, namespaced: bool) -> bool {
        self.scope
            != if namespaced {
                Scope::Cluster
            } else {
                Scope::Namespaced
            }
    }

    fn covers_kind(&self, asked: Asked, policy: MatchPolicy) -> bool {
        let is_named = |version: &&str| allows(&self.api_versions, version);
        let is_converted = policy == MatchPolicy::Equivalent
            && asked.equivalents.is_none_or(|all| all.iter().any(is_named));
        allows(&self.operations, asked.operation)
            && self.covers_group(asked.group)
            && (is_named(&asked.version) || is_converted)
            && self.plurals().any(|it| it == "*" || it == asked.plural)
            && asked.namespaced.is_none_or(|it| self.covers_scope(it))
    }

    fn covers_object(&self, object: &Names) -> bool {
        self.covers_scope(!object.namespace.is_empty())
            && (self.resource_names.is_empty() || self.resource_names.contains(&object.name))
    }

    fn check(&self, path: &str) -> Result<(), LoadError> {
        let lists = [
            ("apiGroups", &self.api_groups),
            ("apiVersions", &self.api_versions),
            ("operations", &self.operations),
            ("resources", &self.resources),
        ];
        if let Some((field, _)) = lists.iter().find(|(_, list)| list.is_empty()) {
            return Err(LoadError::invalid(
                format!("{path}.{field}"),
                "it is required",
            ));
        }
        let known = ["*", "CREATE", "UPDATE", "DELETE", "CONNECT"];
        match self
            .operations
            .iter()
            .find(|it| !known.contains(&it.as_str()))
        {
            Some(unknown) => Err(LoadError::invalid(
                format!("{path}.operations"),
                format!("{unknown:?} is not one of {}", known.join(", ")),
            )),
            None => Ok(()),
        }
    }
}

impl MatchResources {
    pub fn load(document: &Value, field: &'static str) -> Result<Self, LoadError> {
        let criteria: Self = read(document, field)?;
        (criteria.namespace_selector).check(&format!("{field}.namespaceSelector"))?;
        (criteria.object_selector).check(&format!("{field}.objectSelector"))?;
        for (list, rules) in [
            ("resourceRules", &criteria.resource_rules),
            ("excludeResourceRules", &criteria.exclude_resource_rules),
        ] {
            for (index, rule) in rules.iter().enumerate() {
                rule.check(&format!("{field}.{list}[{index}]"))?;
            }
        }
        Ok(Self { field, ..criteria })
    }

    /// A policy's `spec.matchConstraints`, which unlike a binding's match must have a rule.
    pub fn of_policy(document: &Value) -> Result<Self, LoadError> {
        let criteria = Self::load(document, "spec.matchConstraints")?;
        match criteria.resource_rules.is_empty() {
            true => Err(LoadError::invalid(
                "spec.matchConstraints.resourceRules",
                "it is required",
            )),
            false => Ok(criteria),
        }
    }

    /// Refuses criteria that only an update, a deletion or a subresource can meet.
    pub fn ensure_covers_creation(&self) -> Result<(), LoadError> {
        let rules = &self.resource_rules;
        if rules.is_empty() || rules.iter().any(ResourceRule::covers_creation) {
            return Ok(());
        }
        Err(LoadError::unsupported(
            format!("{}.resourceRules", self.field),
            "no rule matches the creation of an object, which is what an audit judges",
        ))
    }

    /// The same criteria with only the rules for one kind. `None` if it matches no such object.
    pub fn narrowed(&self, asked: Asked) -> Option<Self> {
        let narrow = |rules: &[ResourceRule]| {
            let rules = rules
                .iter()
                .filter(|it| it.covers_kind(asked, self.match_policy));
            Vec::from_iter(rules.cloned())
        };
        let (included, excluded) = (
            narrow(&self.resource_rules),
            narrow(&self.exclude_resource_rules),
        );
        let is_whole = |it: &ResourceRule| it.resource_names.is_empty() && it.scope == Scope::Any;
        let is_included = self.resource_rules.is_empty() || !included.is_empty();
        (is_included && !excluded.iter().any(is_whole)).then(|| Self {
            resource_rules: included,
            exclude_resource_rules: excluded,
            ..self.clone()
        })
    }

    /// Whether it needs more of a Namespace than the label that repeats its name.
    pub fn reads_namespace(&self) -> bool {
        !self.namespace_selector.reads_only(NAME_LABEL)
    }

    /// The first clause that excludes an object. The criteria must be [narrowed](Self::narrowed).
    pub fn mismatch(&self, object: &Names, namespace: Option<&Value>) -> Option<Clause> {
        let covers = |rules: &[ResourceRule]| rules.iter().any(|it| it.covers_object(object));
        if !self.resource_rules.is_empty() && !covers(&self.resource_rules) {
            Some(Clause::Rules)
        } else if covers(&self.exclude_resource_rules) {
            Some(Clause::Exclusions)
        } else if !self.object_selector.is_empty() && !self.object_selector.matches(&object.labels)
        {
            Some(Clause::ObjectSelector)
        } else if self.namespace_selector.is_empty() {
            None
        } else {
            match self.on_namespace_labels(object, namespace, Selector::matches) {
                Ok(is_met) => (is_met == Some(false)).then_some(Clause::NamespaceSelector),
                Err(unknown) => Some(unknown),
            }
        }
    }

    /// Applies `test` to the labels of the Namespace that an object is, or is in, if there is one.
    fn on_namespace_labels<T>(
        &self,
        object: &Names,
        namespace: Option<&Value>,
        test: fn(&Selector, &Value) -> T,
    ) -> Result<Option<T>, Clause> {
        let test = |labels| Ok(Some(test(&self.namespace_selector, labels)));
        let name_alone;
        match namespace {
            _ if object.gvk.is_namespace() => test(&object.labels),
            _ if object.namespace.is_empty() => Ok(None),
            _ if !self.reads_namespace() => {
                name_alone = json!({NAME_LABEL: object.namespace});
                test(&name_alone)
            }
            Some(known) => test(&known["metadata"]["labels"]),
            None => Err(Clause::UnknownNamespace),
        }
    }

    pub fn explain(&self, clause: Clause, object: &Names, namespace: Option<&Value>) -> Mismatch {
        let name = &object.name;
        let (field, reason) = match clause {
            Clause::Rules => (
                "resourceRules",
                format!("no rule has the name and the scope of {name}"),
            ),
            Clause::Exclusions => ("excludeResourceRules", format!("a rule excludes {name}")),
            Clause::ObjectSelector => {
                let unmet = self.object_selector.unmet(&object.labels);
                ("objectSelector", unmet.unwrap_or_default())
            }
            Clause::NamespaceSelector | Clause::UnknownNamespace => {
                let unmet = self.on_namespace_labels(object, namespace, Selector::unmet);
                let unmet = unmet.ok().flatten().flatten().unwrap_or_default();
                ("namespaceSelector", format!("on the Namespace, {unmet}"))
            }
        };
        Mismatch::new(format!("{}.{field}", self.field), reason)
    }
}
