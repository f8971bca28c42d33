//! The core without a cluster: changes go in, and results come out.

mod exceptions;
mod naive;
mod pace;
mod random;
mod results;

use std::{sync::Arc, time::Duration};

use audit_core::{Audit, Changes, Mode, Options, Plan, RawObject, ServedKind, Update, Violation};
use flotilla_policy::{
    Gvk, Inventory, Needs, Policy, PolicyId, Reads, Subject, Verdict,
    gatekeeper::{self, Constraint, EnforcementPoint, Template},
};
use serde_json::{Value, json};

const LISTED: usize = 3;
const BAD: &str = r#"violation[{"msg": sprintf("%v is bad", [o.metadata.name])}] { o.spec.bad }"#;
const SAME_HOST: &str = r#"violation[{"msg": sprintf("shares a host with %v/%v", [ns, name])}] {
    data.inventory.namespace[ns].v1.Service[name].spec.host == o.spec.host
}"#;

/// A constraint of these Rego rules, in which `o` is the object.
fn constraint(name: &str, rules: &str, spec: &Value, plain: bool) -> Arc<dyn Policy> {
    let rego = format!("package x\no := input.review.object\n{rules}");
    let template = json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "metadata": {"name": "probe"},
        "spec": {"crd": {"spec": {"names": {"kind": "Probe"}}}, "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}]},
    });
    let options = gatekeeper::Options {
        plain,
        ..Default::default()
    };
    let template = Template::load(&template, &options).unwrap();
    let document = json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Probe", "metadata": {"name": name}, "spec": spec});
    Arc::new(Constraint::load(&document, template.into(), EnforcementPoint::Audit).unwrap())
}

fn matching(group: &str, kinds: &[&str]) -> Value {
    json!({"match": {"kinds": [{"apiGroups": [group], "kinds": kinds}]}})
}

/// A policy that claims to have taken this long whenever its code ran. The core has no other clock.
struct Taking(Duration, Arc<dyn Policy>);

impl Policy for Taking {
    fn id(&self) -> &Arc<PolicyId> {
        self.1.id()
    }

    fn may_match_group(&self, group: &str) -> bool {
        self.1.may_match_group(group)
    }

    fn needs(&self, gvk: &Gvk, namespaced: Option<bool>) -> Option<Needs> {
        self.1.needs(gvk, namespaced)
    }

    fn reads_inventory(&self) -> bool {
        self.1.reads_inventory()
    }

    fn inventory_reads(&self, gvk: &Gvk) -> Reads {
        self.1.inventory_reads(gvk)
    }

    fn evaluate(&self, subject: &Subject, inventory: &Inventory) -> Option<Verdict> {
        let mut verdict = self.1.evaluate(subject, inventory)?;
        verdict.work.time = self.0 * verdict.work.evaluations as u32;
        Some(verdict)
    }
}

fn quick(policy: Arc<dyn Policy>) -> Arc<dyn Policy> {
    Arc::new(Taking(Duration::ZERO, policy))
}

fn slow(policy: Arc<dyn Policy>) -> Arc<dyn Policy> {
    Arc::new(Taking(Duration::from_secs(1), policy))
}

fn gvk(kind: &str) -> Gvk {
    let (api_version, kind) = kind.rsplit_once(' ').unwrap_or(("v1", kind));
    Gvk::new(api_version, kind)
}

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "uid": format!("uid-{name}")});
    json!({"apiVersion": gvk(kind).api_version(), "kind": gvk(kind).kind, "metadata": metadata, "spec": spec})
}

fn raw(object: &Value) -> RawObject {
    bytes::Bytes::from(object.to_string()).into()
}

/// Services are the inventory.
fn plan(mut plan: Plan, kinds: &[Gvk]) -> Plan {
    plan.audit(kinds.iter().map(|gvk| ServedKind {
        gvk,
        namespaced: Some(!gvk.is_namespace()),
        storage_hash: None,
    }));
    plan.sync([&gvk("Service")]);
    plan
}

fn plan_of(policies: &[&Arc<dyn Policy>]) -> Plan {
    let policies = policies.iter().copied().cloned().collect();
    plan(
        Plan {
            policies,
            ..Plan::default()
        },
        &["Pod", "Service", "Namespace"].map(gvk),
    )
}

fn options(mode: Mode) -> Options {
    Options {
        mode,
        listed_violations: LISTED,
        synced_only: false,
        counts_passes: true,
        time_limit: Duration::from_secs(5),
    }
}

/// Gives what the page changed.
fn list(audit: &mut Audit, gvk: &Gvk, objects: &[Value]) -> Changes {
    audit.apply(gvk, Update::ListStarted);
    let changes = audit.apply(gvk, Update::Listed(objects.iter().map(raw).collect()));
    audit.apply(gvk, Update::ListFinished);
    changes
}

fn change(audit: &mut Audit, object: &Value) -> Changes {
    audit.apply(&Gvk::of(object), Update::Changed(raw(object)))
}

fn line(
    Violation {
        policy,
        object,
        message,
        enforcement,
        ..
    }: &Violation,
) -> String {
    format!(
        "{} {} {object}: {message} ({enforcement})",
        policy.name,
        object.gvk.api_version()
    )
}

fn lines(violations: &audit_core::Violations) -> Vec<String> {
    let mut violations = Vec::from_iter(violations.iter());
    violations.sort();
    violations.iter().map(line).collect()
}

fn on_large_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(flotilla_policy::STACK_SIZE);
    let ended = thread.spawn(test).unwrap().join();
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}
