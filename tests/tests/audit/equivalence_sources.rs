//! Random changes to the policies that are not Gatekeeper's and to exceptions, for [`crate::equivalence`].

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;
use crate::vap::{binding, policy};

const KYVERNO: &str = "policies.kyverno.io";
const NAMES: [&str; 2] = ["a", "b"];
const OWN: &str = "object.metadata.?labels.?color.orValue('none')";
const PARAMETER: &str = "params.?data.?first.orValue('none')";

pub struct SourceChanges {
    pub rng: Rng,
    pub namespaces: [&'static str; 3],
    pub colors: [&'static str; 3],
}

impl SourceChanges {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn namespace(&mut self) -> &'static str {
        self.namespaces[self.rng.usize(..3)]
    }

    fn color(&mut self) -> &'static str {
        self.colors[self.rng.usize(..3)]
    }

    /// Its parameters are the ConfigMaps that the other changes edit. Under `Fail`, the API server
    /// would refuse the test's writes until it has loaded them.
    fn admission_policy(&mut self, name: &str) -> Value {
        let expression = match self.rng.bool() {
            true => format!("{OWN} != {PARAMETER}"),
            false => format!(
                "namespaceObject.metadata.?annotations.?color.orValue('none') != {PARAMETER}"
            ),
        };
        let mut policy = policy(
            name,
            self.pick(&["configmaps", "serviceaccounts"]),
            &expression,
        );
        let spec = &mut policy["spec"];
        spec["validations"][0]["messageExpression"] =
            json!("'like the parameter ' + params.metadata.name");
        spec["paramKind"] = json!({"apiVersion": "v1", "kind": "ConfigMap"});
        spec["failurePolicy"] = json!("Ignore");
        policy
    }

    fn binding(&mut self) -> Value {
        let name = self.pick(&["one", "two", "three"]);
        let binding = binding(name, self.pick(&NAMES), self.pick(&["Audit", "Warn"]));
        let mut reference = match self.rng.bool() {
            true => json!({"name": format!("o{}", self.rng.u8(..5))}),
            false => json!({"selector": {"matchLabels": {"color": self.color()}}}),
        };
        reference["parameterNotFoundAction"] = json!("Allow");
        if self.rng.bool() {
            reference["namespace"] = self.namespace().into();
        }
        let binding = with(binding, "spec.paramRef", reference);
        match self.rng.u8(..4) {
            0 => with(
                binding,
                "spec.matchResources.namespaceSelector.matchLabels.color",
                self.color().into(),
            ),
            _ => binding,
        }
    }

    fn kyverno_policy(&mut self, name: &str) -> Value {
        let (expression, message) = match self.rng.bool() {
            true => (format!("{OWN} != '{}'", self.color()), "a forbidden colour"),
            false => (
                "resource.List('v1', 'serviceaccounts', object.metadata.namespace).items.exists(it, it.metadata.name == object.metadata.name)".to_owned(),
                "no account was listed",
            ),
        };
        let mut policy = policy(name, "configmaps", &expression);
        policy["apiVersion"] = format!("{KYVERNO}/v1").into();
        policy["spec"]["validations"][0]["message"] = message.into();
        match self.rng.u8(..4) {
            0 => with(
                with(policy, "kind", json!("NamespacedValidatingPolicy")),
                "metadata.namespace",
                self.namespace().into(),
            ),
            _ => with(policy, "kind", json!("ValidatingPolicy")),
        }
    }

    fn kyverno_exception(&mut self) -> Value {
        let condition =
            json!({"name": "own", "expression": format!("{OWN} == '{}'", self.color())});
        json!({
            "apiVersion": format!("{KYVERNO}/v1"), "kind": "PolicyException", "metadata": {"name": "own", "namespace": "default"},
            "spec": {"policyRefs": [{"kind": "ValidatingPolicy", "name": self.pick(&NAMES)}], "matchConditions": [condition]},
        })
    }

    /// Unlike a Pod, it can be edited, and no level keeps it out.
    fn pod_template(&mut self) -> Value {
        let context = json!({"privileged": self.rng.bool(), "runAsNonRoot": self.rng.bool()});
        let spec = json!({"hostPID": self.rng.bool(), "containers": [{"name": "app", "image": "app", "securityContext": context}]});
        let object = bad(
            "PodTemplate",
            self.namespace(),
            &format!("o{}", self.rng.u8(..3)),
        );
        with(object, "template.spec", spec)
    }

    fn exception(&mut self) -> Value {
        let kinds = [
            "One",
            "Two",
            "Joins",
            "PodSecurity",
            "ValidatingAdmissionPolicy",
            "ValidatingPolicy",
        ];
        let policies = [(); 2].map(|()| json!({"kind": self.pick(&kinds), "name": "*"}));
        let criteria = match self.rng.u8(..4) {
            0 => json!({"namespaces": [self.namespace()]}),
            1 => json!({"name": format!("o{}", self.rng.u8(..5))}),
            2 => json!({"labelSelector": {"matchLabels": {"color": self.color()}}}),
            _ => json!({"namespaceSelector": {"matchLabels": {"color": self.color()}}}),
        };
        let expires = format!("{}-01-01T00:00:00Z", self.pick(&[2000, 2200, 2201, 2202]));
        exception(
            self.pick(&["x", "y", "z"]),
            json!({"policies": policies, "match": criteria, "expires": expires}),
        )
    }

    async fn label_namespace(&mut self, cluster: &Cluster) -> Result<()> {
        let label = format!(
            "pod-security.kubernetes.io/{}",
            self.pick(&["enforce", "warn", "audit"])
        );
        let level = self.pick(&[None, Some("baseline"), Some("baseline"), Some("restricted")]);
        let path = format!("/api/v1/namespaces/{}", self.namespace());
        let patch = json!({"metadata": {"labels": {label: level}}});
        cluster.api.patch(&path, &patch).await.map(drop)
    }

    /// The namespaces must exist.
    pub async fn start(&mut self, cluster: &Cluster) -> Result<()> {
        let mut objects = vec![
            open_crd(KYVERNO, "ValidatingPolicy", "validatingpolicies", "Cluster"),
            open_crd(
                KYVERNO,
                "NamespacedValidatingPolicy",
                "namespacedvalidatingpolicies",
                "Namespaced",
            ),
            open_crd(KYVERNO, "PolicyException", "policyexceptions", "Namespaced"),
        ];
        for name in NAMES {
            objects.extend([self.admission_policy(name), self.kyverno_policy(name)]);
            objects.extend([
                self.binding(),
                self.exception(),
                self.pod_template(),
                self.pod_template(),
            ]);
            self.label_namespace(cluster).await?;
        }
        cluster.api.apply_all(&objects).await
    }

    /// Without `of_policies`, only an object or a Namespace changes.
    pub async fn make(&mut self, cluster: &Cluster, of_policies: bool) -> Result<()> {
        let name = self.pick(&NAMES);
        let object = match self.rng.u8(..if of_policies { 12 } else { 3 }) {
            0 => return self.label_namespace(cluster).await,
            1 | 2 => self.pod_template(),
            3 => self.admission_policy(name),
            4..7 => self.binding(),
            7 => self.kyverno_policy(name),
            8 => self.kyverno_exception(),
            _ => self.exception(),
        };
        cluster.api.apply(&object).await?;
        if self.rng.u8(..6) == 0 {
            let collection = cluster.api.collection_path(&object).await?;
            let path = format!("{collection}/{}", text(&object["metadata"]["name"]));
            cluster.api.delete(&path).await?;
        }
        Ok(())
    }
}
