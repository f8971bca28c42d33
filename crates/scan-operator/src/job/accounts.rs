//! The ServiceAccounts, Roles and RoleBindings that Jobs run under.

use ctrl_common::{Cluster, Failure, Key};
use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use kube::api::ObjectMeta;

const GROUP: &str = "execution.securecodebox.io";

pub struct Account {
    pub name: &'static str,
    description: &'static str,
    /// Group, resource and verbs.
    rules: &'static [(&'static str, &'static str, &'static [&'static str])],
}

pub const LURKER: Account = Account {
    name: "lurker",
    description: "Lets the lurker see its scanner end, and fetch a fresh upload URL",
    rules: &[("", "pods", &["get"]), ("batch", "jobs", &["get"])],
};

pub const PARSER: Account = Account {
    name: "parser",
    description: "Lets a parser read its Scan and definition, and store the counts of findings",
    rules: &[
        (GROUP, "scans", &["get"]),
        (GROUP, "scans/status", &["get", "patch"]),
        (GROUP, "parsedefinitions", &["get"]),
    ],
};

pub const HOOK: Account = Account {
    name: "scan-completion-hook",
    description: "Lets a hook read its Scan, and update the counts of findings",
    rules: &[
        (GROUP, "scans", &["get"]),
        (GROUP, "scans/status", &["get", "patch"]),
    ],
};

impl Account {
    /// Creates what is missing, and resets a Role whose rules differ.
    pub async fn ensure(&self, cluster: &Cluster, namespace: &str) -> Result<(), Failure> {
        let metadata = ObjectMeta {
            name: Some(self.name.into()),
            namespace: Some(namespace.into()),
            annotations: Some([("description".into(), self.description.into())].into()),
            ..Default::default()
        };
        let rules = self
            .rules
            .iter()
            .map(|(group, resource, verbs)| PolicyRule {
                api_groups: Some(vec![(*group).into()]),
                resources: Some(vec![(*resource).into()]),
                verbs: verbs.iter().map(|verb| (*verb).into()).collect(),
                ..Default::default()
            });
        let account = ServiceAccount {
            metadata: metadata.clone(),
            ..Default::default()
        };
        let role = Role {
            metadata: metadata.clone(),
            rules: Some(rules.collect()),
        };
        let binding = RoleBinding {
            metadata,
            role_ref: RoleRef {
                api_group: "rbac.authorization.k8s.io".into(),
                kind: "Role".into(),
                name: self.name.into(),
            },
            subjects: Some(vec![Subject {
                kind: "ServiceAccount".into(),
                name: self.name.into(),
                namespace: Some(namespace.into()),
                api_group: None,
            }]),
        };

        let key = Key::new(namespace, self.name);
        let (stored_account, stored_role, stored_binding) = tokio::try_join!(
            cluster.get::<ServiceAccount>(&key),
            cluster.get::<Role>(&key),
            cluster.get::<RoleBinding>(&key),
        )?;
        if stored_account.is_none() {
            cluster.create_or_get(&account).await?;
        }
        match stored_role {
            None => drop(cluster.create_or_get(&role).await?),
            Some(mut stored) => {
                cluster
                    .update(&mut stored, |it| it.rules = role.rules)
                    .await?
            }
        }
        // The binding comes last, because the server refuses to bind a Role that it cannot inspect.
        if stored_binding.is_none() {
            cluster.create_or_get(&binding).await?;
        }
        Ok(())
    }
}
