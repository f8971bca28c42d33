//! Judges one object under each of a policy's parameters.

use std::time::Duration;

use policy_cel::Params;
use serde_json::{Value, json};

use super::{
    code::{self, Code},
    lookups::{Lookup, Reader},
    matching::Clause,
    params::{NOT_FOUND, ParamRef},
    policy::{AdmissionPolicy, CREATE},
    rule::Target,
};
use crate::{
    identity::{Names, ObjectRef},
    store::{Store, Stored},
    subject::{Namespace, Subject, Wanted},
    verdict::{Failure, FailureKind, Message, Verdict, timed},
};

impl AdmissionPolicy {
    pub(super) fn judge(
        &self,
        target: &Target,
        subject: &Subject,
        cluster: &Store,
    ) -> Option<Verdict> {
        let (names, code) = (&subject.names, &target.rule.code);
        let clause = Self::clause(target, names, subject.namespace.known()).map(|it| it.1);
        if self.is_outside(names) || clause.is_some_and(|it| it != Clause::UnknownNamespace) {
            return None;
        }
        let failed = |kind, cause: &str| Some(Verdict::failed(Failure::new(kind, cause)));
        match (&subject.namespace, &target.unjudgeable_reason) {
            (_, Some(reason)) => return failed(FailureKind::Error, reason),
            (Namespace::Unavailable(cause), _) if clause.is_some() || code.reads_namespace() => {
                return failed(FailureKind::Namespace, cause);
            }
            _ if clause.is_some() => {
                return failed(FailureKind::Namespace, "its Namespace is unknown");
            }
            _ => {}
        }
        Some(self.with_each_param(code, names, cluster, |param, reader| {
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
            // A memo's key includes the parameter but no object that is looked up, so a policy
            // with lookups cannot use it.
            match code.is_memoised && self.resources.is_empty() {
                true => {
                    let context = param.map_or(0, |it| it.serial);
                    (target.rule.memo).evaluate(&target.inputs, subject, context, run)
                }
                false => run(false),
            }
        }))
    }

    pub(super) fn run<'a>(
        &self,
        code: &Code,
        mut review: policy_cel::Review<'a>,
        operation: &'a str,
        param: Option<&'a Stored>,
        reader: &'a Reader<'_>,
    ) -> Verdict {
        review.operation = operation;
        review.params = param.map_or(&Value::Null, Stored::json);
        review.objects = Some(reader);
        review.is_secret |= self.lookups().any(Lookup::is_secret);
        let outcome = code.program.evaluate(&review, Params::NONE);
        code::verdict(outcome, &self.definition.enforcement, review.params)
    }

    /// Adds up the verdicts under each parameter. A policy without parameters is run once.
    pub(super) fn with_each_param(
        &self,
        code: &Code,
        object: &Names,
        cluster: &Store,
        run: impl Fn(Option<&Stored>, &Reader) -> Verdict,
    ) -> Verdict {
        let mut reader = Reader::new(&self.resources, cluster);
        // A policy whose only search is the same for all objects has no other topics.
        if self.resources.is_empty() && !self.shared_topics.is_empty() {
            reader.topics = None;
        }
        let namespace = match object.gvk.is_namespace() {
            true => &object.name,
            false => &object.namespace,
        };
        let mut verdict = match (&self.definition.params, &self.params) {
            (None, _) => run(None, &reader),
            (Some(_), None) => Verdict::failed(Failure::new(
                FailureKind::Error,
                "its parameters were not read",
            )),
            (Some(reference), Some(lookup)) => match reference.find(lookup, &reader, namespace) {
                Ok(params) => match params[..] {
                    [only] => run(Some(only), &reader),
                    _ => sum(
                        params.iter().copied().map(|it| run(Some(it), &reader)),
                        code.time_limit,
                    ),
                },
                Err(problem) => misconfigured(reference, problem),
            },
        };
        if !verdict.messages.is_empty() && !reader.secrets.borrow().is_empty() {
            let (hidden, mut messages) = (reader.secret_values(), verdict.messages.to_vec());
            messages.iter_mut().for_each(|it| hidden.mask(&mut it.text));
            verdict.messages = messages.into();
        }
        verdict.topics = reader.topics.unwrap_or_default().into_inner();
        (verdict.topics).retain(|topic| !self.shared_topics.contains(topic));
        verdict.topics.sort_unstable();
        verdict.topics.dedup();
        verdict
    }
}

/// The violations and the work of all, and the first failure. The parameters share one time limit.
fn sum(mut verdicts: impl ExactSizeIterator<Item = Verdict>, time_limit: Duration) -> Verdict {
    let (mut total, mut messages, count) = (Verdict::skipped(), Vec::new(), verdicts.len());
    while let Some(verdict) = verdicts.next() {
        messages.extend_from_slice(&verdict.messages);
        total.failure = total.failure.or(verdict.failure);
        total.is_skipped &= verdict.is_skipped;
        total.work += verdict.work;
        if total.work.time > time_limit && verdicts.len() > 0 {
            let cause = format!("its {count} parameters together take more than {time_limit:?}");
            total.failure = Some(Failure::new(FailureKind::Limit, cause));
            total.is_skipped = false;
            break;
        }
    }
    total.messages = messages.into();
    total
}

/// Adds to an audit's review what a real request has.
pub(super) fn complete(request: &mut Value, target: &Target, operation: &str) {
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
/// ignored. Only the denial for a missing parameter is what the binding's author meant, so it is
/// neither a gap nor a policy error.
fn misconfigured(reference: &ParamRef, problem: &str) -> Verdict {
    let is_meant = problem == NOT_FOUND && !reference.ignores_errors;
    let message = Message {
        text: format!("failed to configure binding: {problem}"),
        details: "null".to_owned(),
        enforcement: code::denial(),
        is_error: !is_meant,
    };
    let cause = format!(
        "its binding's spec.paramRef ({}): {problem}",
        reference.describe()
    );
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_share_one_time_limit() {
        let second = |_| {
            let mut verdict = Verdict::default();
            (verdict.work.time, verdict.work.evaluations) = (Duration::from_secs(1), 1);
            verdict
        };
        for (count, evaluations, failure) in [
            (0, 0, None),
            (6, 6, None),
            (5000, 6, Some(FailureKind::Limit)),
        ] {
            let total = sum((0..count).map(second), Duration::from_secs(5));
            assert_eq!(
                (
                    total.work.evaluations,
                    total.failure.map(|it| it.kind),
                    total.is_skipped
                ),
                (evaluations, failure, count == 0)
            );
        }
    }
}
