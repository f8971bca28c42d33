//! The annotations that say under which key, and in which document, a Secret holds its token.
//!
//! They count on the Secret that gets the token. So a request cannot choose which key of somebody
//! else's Secret is written.

use kube::api::ObjectMeta;

use crate::keys;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    /// The key `kubeconfig` if the Secret has it, and otherwise the key `token`.
    #[default]
    Usual,
    Kubeconfig(Box<str>),
    ArgoCd,
}

impl Shape {
    /// An error says what is wrong with [`keys::KUBECONFIG_KEY`].
    pub fn read(metadata: &ObjectMeta) -> Result<Self, &'static str> {
        let key = keys::annotation(metadata, keys::KUBECONFIG_KEY).unwrap_or_default();
        match (key, keys::is_on(metadata, keys::ARGOCD_CLUSTER)) {
            ("", false) => Ok(Self::Usual),
            ("", true) => Ok(Self::ArgoCd),
            (_, true) => Err("cannot stand beside flotilla/argocd-cluster: remove one"),
            _ if keys::is_argocd_cluster(metadata) => Err(
                "cannot be used in a cluster Secret of Argo CD, which shows keys such as name to its users",
            ),
            (keys::TOKEN | keys::CA_BUNDLE, _) => Err("cannot be token or bundle.crt"),
            _ if is_secret_key(key) => Ok(Self::Kubeconfig(key.into())),
            _ => Err("is not a valid key for a Secret"),
        }
    }

    /// The key of the document that holds the token.
    pub fn key(&self) -> &str {
        match self {
            Self::Usual => keys::KUBECONFIG,
            Self::Kubeconfig(key) => key,
            Self::ArgoCd => keys::ARGOCD_CONFIG,
        }
    }

    /// The annotation that asks for this shape, with its value.
    pub fn annotation(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Usual => None,
            Self::Kubeconfig(key) => Some((keys::KUBECONFIG_KEY, key)),
            Self::ArgoCd => Some((keys::ARGOCD_CLUSTER, "true")),
        }
    }
}

fn is_secret_key(key: &str) -> bool {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
    key.len() <= 253 && key.chars().all(is_allowed) && key != "." && !key.starts_with("..")
}
