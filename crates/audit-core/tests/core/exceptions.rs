//! Random exceptions, each with a plain account of what it covers, and what one costs.

use fastrand::Rng;
use flotilla_policy::{EXCEPTION_API_VERSION, Exception, Message};
use jiff::Timestamp;

use crate::*;

const NEVER: i64 = i64::MAX;

pub struct Rule {
    pub name: String,
    /// In seconds.
    pub expires: i64,
    policy: &'static str,
    objects: Objects,
    messages: Messages,
}

#[derive(Clone, Copy)]
enum Objects {
    All,
    InNamespaceA,
    NamedOne,
    GoldServices,
    InGoldNamespaces,
    OfDeploymentWeb,
}

#[derive(Clone, Copy)]
enum Messages {
    All,
    EndingInBad,
    OfControlOne,
}

impl Rule {
    pub fn random(rng: &mut Rng, now: i64) -> Self {
        use Objects::*;
        let objects = [
            All,
            InNamespaceA,
            NamedOne,
            GoldServices,
            InGoldNamespaces,
            OfDeploymentWeb,
        ];
        let messages = [
            Messages::All,
            Messages::All,
            Messages::EndingInBad,
            Messages::OfControlOne,
        ];
        Self {
            name: format!("rule-{}", rng.u8(..4)),
            expires: rng.choice([now, now + 1, now + 2, NEVER]).unwrap(),
            policy: rng
                .choice(["*", "*", "bad", "inventory", "namespace"])
                .unwrap(),
            objects: rng.choice(objects).unwrap(),
            messages: rng.choice(messages).unwrap(),
        }
    }

    pub fn load(&self, now: i64) -> Arc<Exception> {
        let gold = json!({"matchLabels": {"tier": "gold"}});
        let criteria = match self.objects {
            Objects::All => json!({}),
            Objects::InNamespaceA => json!({"namespaces": ["a"]}),
            Objects::NamedOne => json!({"name": "*-1"}),
            Objects::GoldServices => {
                json!({"kinds": [{"kinds": ["Service"]}], "labelSelector": gold})
            }
            Objects::InGoldNamespaces => json!({"namespaceSelector": gold}),
            Objects::OfDeploymentWeb => {
                json!({"kinds": [{"apiGroups": ["apps"], "kinds": ["Deployment"]}], "name": "web"})
            }
        };
        let mut spec = json!({
            "policies": [{"kind": "Probe", "name": self.policy}], "match": criteria, "reason": "it is known",
            "expires": Timestamp::from_second(self.expires).ok(),
        });
        match self.messages {
            Messages::All => {}
            Messages::EndingInBad => spec["messages"] = json!(["*is bad"]),
            Messages::OfControlOne => spec["controls"] = json!(["c1"]),
        }
        let document = json!({"apiVersion": EXCEPTION_API_VERSION, "metadata": {"name": self.name}, "spec": spec});
        Arc::new(Exception::load(&document, Timestamp::from_second(now).unwrap()).unwrap())
    }

    /// `None` if that depends on the object's Namespace, which is missing.
    pub fn covers(
        &self,
        policy: &str,
        object: &Value,
        namespace: Option<&Value>,
        message: &Message,
    ) -> Option<bool> {
        let has_message = match self.messages {
            Messages::All => true,
            Messages::EndingInBad => message.text.ends_with("is bad"),
            Messages::OfControlOne => message.details.contains("c1"),
        };
        if message.is_error || !has_message || !["*", policy].contains(&self.policy) {
            return Some(false);
        }
        let (kind, metadata) = (&object["kind"], &object["metadata"]);
        let is_gold = |object: &Value| object["metadata"]["labels"]["tier"] == "gold";
        Some(match self.objects {
            Objects::All => true,
            Objects::InNamespaceA => metadata["namespace"] == "a" || metadata["name"] == "a",
            Objects::NamedOne => metadata["name"] == "replica-number-1",
            Objects::GoldServices => kind == "Service" && is_gold(object),
            Objects::InGoldNamespaces if kind == "Namespace" => is_gold(object),
            Objects::InGoldNamespaces => is_gold(namespace?),
            Objects::OfDeploymentWeb => {
                kind == "Pod" && metadata["ownerReferences"][0]["name"] == "web-5d4f8"
            }
        })
    }
}

#[test]
fn an_expiry_finds_the_violation_again_without_a_list_and_spares_other_policies() {
    on_large_stack(|| {
        let policies = ["bad", "other"]
            .map(|name| quick(constraint(name, BAD, &matching("", &["Pod"]), false)));
        let rule = Rule {
            name: "web".to_owned(),
            expires: 10,
            policy: "bad",
            objects: Objects::NamedOne,
            messages: Messages::All,
        };
        let plan_at = |now| {
            let mut new = Plan {
                policies: policies.to_vec(),
                ..Plan::default()
            };
            new.except(&[rule.load(now)]);
            assert!(Arc::ptr_eq(&new.policies[1], &policies[1]));
            plan(new, &[gvk("Pod")])
        };
        let mut audit = Audit::new(options(Mode::Continuous), None);
        audit.replan(plan_at(9));
        let pod = object("Pod", "shop", "web-1", json!({"bad": true}));
        let found = list(&mut audit, &gvk("Pod"), &[pod]).found;
        assert_eq!(
            lines(&found),
            ["other v1 Pod shop/web-1: web-1 is bad (deny)"]
        );
        assert_eq!(found.excepted().count(), 1);

        assert!(plan_at(10).can_keep(&plan_at(9), &gvk("Pod")));
        let mut found = audit.replan(plan_at(10)).found;
        audit.settle(|changes| found.append(changes.found));
        assert_eq!(
            lines(&found),
            ["bad v1 Pod shop/web-1: web-1 is bad (deny)"]
        );
    });
}
