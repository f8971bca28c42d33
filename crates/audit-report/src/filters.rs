//! The flags that narrow a report to some of its violations.

use audit_core::Violation;
use clap::{Args, builder::NonEmptyStringValueParser};
use flotilla_policy::PolicyId;
use report_formats::Severity;

use crate::{
    gate::Action,
    labels::{NamespaceLabels, home},
    selector::Selector,
};

/// A violation is kept if it passes every filter that is set.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct Filters {
    /// Report only the violations in these namespaces
    #[arg(long, help_heading = HEADING, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub only_namespace: Vec<String>,
    /// Report only the violations of objects with these labels, such as team=payments. A label that an object lacks is taken from its Namespace
    #[arg(short = 'l', long, help_heading = HEADING)]
    pub selector: Option<Selector>,
    /// Report only the violations of these policies, each as Kind/name, a name or a kind
    #[arg(long, help_heading = HEADING, value_name = "POLICY", value_delimiter = ',')]
    pub only_policy: Vec<String>,
    /// Report only the violations with these actions
    #[arg(long, help_heading = HEADING, value_name = "ACTION", value_delimiter = ',')]
    pub only_action: Vec<Action>,
    /// Report only the violations of this severity or a greater one, and those without a severity
    #[arg(long, help_heading = HEADING, value_name = "SEVERITY")]
    pub min_severity: Option<Severity>,
}

const HEADING: &str = "Filters";

impl Filters {
    /// Each filter that is set, as its flag and its value.
    pub(crate) fn names(&self) -> Vec<String> {
        let actions = Vec::from_iter(self.only_action.iter().map(|it| it.name()));
        let selector = self.selector.as_ref().map(ToString::to_string);
        let values = [
            ("only-namespace", self.only_namespace.join(",")),
            ("selector", selector.unwrap_or_default()),
            ("only-policy", self.only_policy.join(",")),
            ("only-action", actions.join(",")),
            (
                "min-severity",
                self.min_severity.map_or("", Severity::name).to_owned(),
            ),
        ];
        let set = values.into_iter().filter(|(_, value)| !value.is_empty());
        set.map(|(flag, value)| format!("--{flag} {value}"))
            .collect()
    }

    pub(crate) fn keeps(
        &self,
        violation: &Violation,
        severity: Option<Severity>,
        labels: &NamespaceLabels,
    ) -> bool {
        let (actions, policies) = (&self.only_action, &self.only_policy);
        self.keeps_namespace(home(&violation.object))
            && (actions.is_empty() || actions.contains(&Action::of(&violation.enforcement)))
            && severity.is_none_or(|it| Some(it) >= self.min_severity)
            && (policies.is_empty() || policies.iter().any(|it| names(it, &violation.policy)))
            && (self.selector.as_ref()).is_none_or(|it| it.matches(&labels.of(&violation.object)))
    }

    pub(crate) fn keeps_namespace(&self, namespace: &str) -> bool {
        self.only_namespace.is_empty() || self.only_namespace.iter().any(|it| it == namespace)
    }

    /// A value of `--only-policy` that names none of these policies.
    pub(crate) fn unknown_policy(&self, policies: &[&PolicyId]) -> Option<&String> {
        let mut wanted = self.only_policy.iter();
        wanted.find(|name| !policies.iter().any(|id| names(name, id)))
    }
}

/// A name without a binding stands for each of the policy's bindings.
fn names(name: &str, id: &PolicyId) -> bool {
    let (name, binding) = name.split_once('@').unwrap_or((name, &id.binding));
    let is_named = match name.split_once('/') {
        Some((kind, name)) => kind.eq_ignore_ascii_case(&id.kind) && name == id.qualified_name(),
        None => name == id.name || name.eq_ignore_ascii_case(&id.kind),
    };
    is_named && binding == id.binding
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_named_in_full_or_in_part() {
        let id = PolicyId {
            binding: "prod".to_owned(),
            ..PolicyId::new("Flag", "pods")
        };
        for name in ["Flag/pods@prod", "flag/pods", "pods", "Flag", "pods@prod"] {
            assert!(names(name, &id), "{name}");
        }
        for name in ["Flag/pods@lab", "Other/pods", "pod", "Flag/", ""] {
            assert!(!names(name, &id), "{name}");
        }
    }
}
