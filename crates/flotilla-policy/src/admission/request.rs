//! Judges the requests that Kyverno's Tests make up.

use serde_json::{Value, json};

use super::{
    judge::complete,
    policy::{AdmissionPolicy, CREATE},
};
use crate::{
    catalog::Catalog,
    identity::Names,
    review::Review,
    store::Store,
    verdict::{Failure, FailureKind, Verdict},
};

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
    /// Its verdict on a test's request, with the documents of `catalog` as all other objects.
    /// `None` if it does not match. A Namespace that the test lacks has only its name.
    pub fn review(&self, request: &Request, catalog: &Catalog) -> Option<Verdict> {
        let Request {
            operation,
            object,
            namespace,
            user,
        } = *request;
        let (policy, names) = (self.with_kinds(catalog), Names::of(object));
        let kind = catalog.kinds.iter().find(|it| it.gvk == names.gvk)?;
        let target = policy.find_target(kind, &[], operation)?;
        let name_alone = json!({"metadata": {"labels": {crate::NAME_LABEL: names.namespace}}});
        let clause = Self::clause(&target, &names, namespace.or(Some(&name_alone)));
        if clause.is_some() || self.is_outside(&names) {
            return None;
        }
        if let Some(reason) = &target.unjudgeable_reason {
            return Some(Verdict::failed(Failure::new(FailureKind::Error, reason)));
        }
        let mut review = Review::of_object(object.clone())
            .in_namespace(namespace)
            .into_json();
        complete(&mut review, &target, operation);
        review["userInfo"] = user.clone();
        if operation != CREATE {
            review["oldObject"] = object.clone();
        }
        Some(policy.with_each_param(
            &target.rule.code,
            &names,
            &Store::default(),
            |param, reader| {
                let review = policy_cel::Review::new(&review);
                policy.run(&target.rule.code, review, operation, param, reader)
            },
        ))
    }
}
