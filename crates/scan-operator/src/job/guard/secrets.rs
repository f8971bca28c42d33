//! Which Secrets a pod refers to, and which of them a Scan may read.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use k8s_openapi::api::core::v1::{EnvVar, Secret};
use kube::ResourceExt;
use serde_json::Value;

use crate::api::ScanSpec;

const ORDINARY_TYPES: [&str; 6] = [
    "Opaque",
    "kubernetes.io/basic-auth",
    "kubernetes.io/ssh-auth",
    "kubernetes.io/tls",
    "kubernetes.io/dockercfg",
    "kubernetes.io/dockerconfigjson",
];
/// The label by which a Secret asks token-requestor for a token.
const TOKEN_REQUEST: (&str, &str) = ("resources.gardener.cloud/purpose", "token-requestor");
/// The label of a Secret that token-requestor delivers to.
const TOKEN_TARGET: (&str, &str) = ("flotilla/managed", "true");
/// The annotation by which a Secret opts in to such a delivery.
const ACCEPTS_TOKEN: &str = "flotilla/accept-token-of";

/// All that is kept of a Secret that was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    Missing,
    Ordinary,
    /// Holds the reason, worded to follow "which".
    Restricted(&'static str),
}

impl Found {
    pub fn of(secret: &Secret) -> Self {
        let has_label =
            |(key, value): (&str, &str)| secret.labels().get(key).is_some_and(|it| it == value);
        let kind = secret.type_.as_deref().unwrap_or("Opaque");
        let mut values = secret.data.iter().flat_map(|data| data.values());
        if kind == "kubernetes.io/service-account-token" || values.any(|value| has_token(&value.0))
        {
            Self::Restricted("holds a ServiceAccount's token")
        } else if has_label(TOKEN_REQUEST)
            || has_label(TOKEN_TARGET)
            || secret.annotations().contains_key(ACCEPTS_TOKEN)
        {
            Self::Restricted("is meant for a ServiceAccount's token")
        } else if ORDINARY_TYPES.contains(&kind) {
            Self::Ordinary
        } else {
            Self::Restricted("is of a type that Scans may not read")
        }
    }
}

/// Finds the claims of a ServiceAccount's JWT anywhere in a value, such as in a kubeconfig.
fn has_token(value: &[u8]) -> bool {
    value
        .split(|byte| *byte == b'.')
        .filter_map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok())
        .filter_map(|claims| serde_json::from_slice::<Value>(&claims).ok())
        .any(|claims| {
            let subject = claims["sub"].as_str().unwrap_or_default();
            subject.starts_with("system:serviceaccount:")
        })
}

pub struct Reference {
    /// The field that names the Secret, such as `env[0].valueFrom.secretKeyRef`.
    pub path: String,
    pub name: String,
    pub is_optional: bool,
    /// The reference is the type's, and the Scan reaches it through `$(NAME)`.
    pub is_expanded: bool,
}

/// The Secrets that the containers of a Scan's or a pod's spec could read.
pub fn references(spec: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    for field in ["env", "volumes", "initContainers", "containers"] {
        collect(&spec[field], field, &mut found);
    }
    found
}

fn collect(value: &Value, path: &str, found: &mut Vec<Reference>) {
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, &format!("{path}[{index}]"), found);
    }
    for (field, value) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{field}");
        if value.is_object() && matches!(field.as_str(), "secret" | "secretRef" | "secretKeyRef") {
            let name = value["secretName"].as_str().or(value["name"].as_str());
            found.push(Reference {
                path,
                name: name.unwrap_or_default().to_owned(),
                is_optional: value["optional"] == true,
                is_expanded: false,
            });
        } else {
            collect(value, &path, found);
        }
    }
}

/// Takes out the references to missing Secrets, so that one that appears later is not read unchecked.
pub fn leave_out(scan: &mut ScanSpec, is_missing: impl Fn(&str) -> bool) {
    let prune = |env: &mut Option<Vec<EnvVar>>| {
        retain(env, |variable| {
            let from = variable.value_from.as_ref();
            from.and_then(|from| from.secret_key_ref.as_ref())
                .is_none_or(|secret| !is_missing(&secret.name))
        });
    };
    prune(&mut scan.env);
    for container in scan.init_containers.iter_mut().flatten() {
        prune(&mut container.env);
        retain(&mut container.env_from, |from| {
            let secret = from.secret_ref.as_ref();
            secret.is_none_or(|secret| !is_missing(&secret.name))
        });
    }
    for volume in scan.volumes.iter_mut().flatten() {
        let missing = volume
            .secret
            .take_if(|secret| is_missing(secret.secret_name.as_deref().unwrap_or_default()));
        if missing.is_some() {
            volume.empty_dir = Some(Default::default());
        }
        if let Some(projected) = &mut volume.projected {
            retain(&mut projected.sources, |source| {
                let secret = source.secret.as_ref();
                secret.is_none_or(|secret| !is_missing(&secret.name))
            });
        }
    }
}

fn retain<T>(list: &mut Option<Vec<T>>, keep: impl Fn(&T) -> bool) {
    if let Some(list) = list {
        list.retain(keep);
    }
}
