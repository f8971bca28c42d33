//! Runs the mutators on an object until it no longer changes.

use std::sync::Arc;

use serde_json::Value;

use super::{
    lookup::{self, Lookup},
    mutator::Mutator,
};
use crate::{identity::Names, verdict::Failure};

pub(super) struct Mutation<'a> {
    pub mutators: &'a [Mutator],
    pub namespace: Option<&'a Value>,
    pub providers: &'a dyn Lookup,
}

impl Mutation<'_> {
    /// Gives the mutators that changed the object. After an error the object is of no use.
    pub fn apply(
        &self,
        object: &mut Value,
        is_generated: bool,
        doubts: &mut Vec<Failure>,
    ) -> Result<Vec<Arc<str>>, Failure> {
        let mut applied = Vec::new();
        if self.mutators.is_empty() {
            return Ok(applied);
        }
        let mut last_pass = Vec::new();
        for _ in 0..=self.mutators.len() {
            let before = object.clone();
            last_pass = self.pass(object, is_generated)?;
            for id in &last_pass {
                if !applied.contains(id) {
                    applied.push(id.clone());
                }
            }
            // Two mutators may undo each other within a pass.
            if last_pass.is_empty() || *object == before {
                if self.mutators.iter().any(Mutator::uses_external_data) {
                    lookup::resolve(object, self.mutators, self.providers, doubts)?;
                }
                return Ok(applied);
            }
        }

        Err(Failure::of_expansion(
            &last_pass.join(", "),
            "the object keeps changing",
        ))
    }

    fn pass(&self, object: &mut Value, is_generated: bool) -> Result<Vec<Arc<str>>, Failure> {
        let (mut changed, mut identity) = (Vec::new(), None);
        for (index, mutator) in self.mutators.iter().enumerate() {
            let names = identity.get_or_insert_with(|| Names::of(object));
            let failure = |problem: String| Failure::of_expansion(&mutator.id, problem);
            if !mutator.may_apply(&names.gvk) {
                continue;
            }
            let Ok(mismatch) = mutator
                .criteria
                .mismatch(names, self.namespace, is_generated)
            else {
                return Err(failure(format!(
                    "namespaceSelector needs the Namespace {}, which was not found",
                    names.namespace
                )));
            };
            if mismatch.is_none() && mutator.edit.apply(object, index).map_err(failure)? {
                changed.push(mutator.id.clone());
                identity = None;
            }
        }
        Ok(changed)
    }
}
