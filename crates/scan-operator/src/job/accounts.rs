//! The ServiceAccounts, Roles and RoleBindings that Jobs run under.

use std::fmt::Debug;

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        core::v1::ServiceAccount,
        rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
    },
};
use kube::{
    Api, Client, Resource,
    api::{ObjectMeta, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};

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
    pub async fn ensure(&self, client: &Client, namespace: &str) -> kube::Result<()> {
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

        let (accounts, roles, bindings) = (
            api(client, namespace),
            api(client, namespace),
            api(client, namespace),
        );
        let (has_account, stored_role, has_binding) = tokio::try_join!(
            accounts.get_opt(self.name),
            roles.get_opt(self.name),
            bindings.get_opt(self.name),
        )?;
        if has_account.is_none() {
            create(&accounts, &account).await?;
        }
        match stored_role {
            None => create(&roles, &role).await?,
            Some(stored) if stored.rules != role.rules => {
                let reset = Role {
                    rules: role.rules,
                    ..stored
                };
                roles
                    .replace(self.name, &PostParams::default(), &reset)
                    .await?;
            }
            Some(_) => {}
        }
        // Last, because the server refuses to bind a Role that it cannot inspect.
        if has_binding.is_none() {
            create(&bindings, &binding).await?;
        }
        Ok(())
    }
}

fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
    client: &Client,
    namespace: &str,
) -> Api<K> {
    Api::namespaced(client.clone(), namespace)
}

async fn create<K>(api: &Api<K>, object: &K) -> kube::Result<()>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    match api.create(&PostParams::default(), object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        outcome => outcome.map(drop),
    }
}
