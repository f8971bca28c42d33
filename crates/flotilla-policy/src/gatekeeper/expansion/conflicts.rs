//! Templates and mutators that cannot work together.

use super::{
    edit::{Change, Edit},
    location::Step,
    mutator::Mutator,
    template::{ExpansionTemplate, descendants},
};

/// A template or mutator that is sound by itself, and cannot work beside the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Disabled {
    /// `Kind/name`.
    pub id: String,
    /// What it clashes with.
    pub problem: String,
}

pub(super) fn cycles(templates: &[ExpansionTemplate]) -> Vec<Disabled> {
    let in_cycle = |template: &ExpansionTemplate| {
        let generated = descendants(templates, &template.generated);
        let parent = generated.intersection(&template.parents).next()?;
        Some(Disabled {
            id: template.id(),
            problem: format!(
                "spec.generatedGVK: the ExpansionTemplates form a cycle, from {} back to {parent}",
                template.generated
            ),
        })
    };
    templates.iter().filter_map(in_cycle).collect()
}

pub(super) fn disagreements(mutators: &[Mutator]) -> Vec<Disabled> {
    let disagreement = |one: &Mutator| {
        mutators.iter().find_map(|other| {
            let field = disputed_field(&one.edit, &other.edit)?;
            let (kinds, other_kinds) = (one.kinds.as_ref()?, other.kinds.as_ref()?);
            let (kind, _) = kinds.iter().find(|(kind, occasions)| {
                (other_kinds.get(kind)).is_some_and(|others| *occasions & others != 0)
            })?;
            Some(Disabled {
                id: one.id.to_string(),
                problem: format!(
                    "spec.location: it and {} disagree on the shape of {field} in a {}",
                    other.id, kind.kind
                ),
            })
        })
    };
    mutators.iter().filter_map(disagreement).collect()
}

/// What a mutator takes the value at one step of its location to be.
#[derive(PartialEq)]
enum Shape<'a> {
    Map,
    /// With the key of its elements.
    List(&'a str),
    Set,
    Text,
    /// An Assign's value from a provider, which nothing can be below.
    Leaf,
    Any,
}

fn shape(edit: &Edit, depth: usize) -> Shape<'_> {
    match (edit.path.get(depth + 1), &edit.change) {
        (Some(Step::Field(_)), _) => Shape::Map,
        (Some(Step::Elements { key, .. }), _) => Shape::List(key),
        (None, Change::Merge(_) | Change::Prune(_)) => Shape::Set,
        (None, Change::Image(_)) => Shape::Text,
        (None, Change::External(_)) => Shape::Leaf,
        (None, Change::Value(_) | Change::FromMetadata(_)) => Shape::Any,
    }
}

fn disputed_field<'a>(one: &'a Edit, other: &Edit) -> Option<&'a str> {
    let steps = one.path.iter().zip(&other.path);
    let mut shared = steps.take_while(|(a, b)| a.name() == b.name()).enumerate();
    let disputed = shared.find(
        |(depth, _)| match (shape(one, *depth), shape(other, *depth)) {
            (Shape::Any, _) | (_, Shape::Any) => false,
            (Shape::Leaf, shape) | (shape, Shape::Leaf) => {
                matches!(shape, Shape::Map | Shape::List(_))
            }
            (a, b) => a != b,
        },
    );
    disputed.map(|(_, (step, _))| step.name())
}
