//! Likely mistakes in a request that do not stop its token.

use kube::api::ObjectMeta;

use crate::{keys, request::is_set};

const SWITCHES: [&str; 3] = [
    keys::ARGOCD_CLUSTER,
    keys::GENERATE_KUBECONFIG,
    keys::CLEANUP,
];
const OFF: [&str; 7] = ["", "false", "False", "FALSE", "f", "F", "0"];
const OTHERS: [&str; 10] = [
    keys::ACCEPT_TOKEN_OF,
    keys::AUDIENCES,
    keys::CREATED,
    keys::EXPIRES_AT,
    keys::FINALIZED_BY,
    keys::KUBECONFIG_KEY,
    keys::OVERLONG_TOKEN,
    keys::REQUEST_HASH,
    keys::SOURCE,
    keys::TARGET_PROBLEM,
];

#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    /// Of its Event.
    pub reason: &'static str,
    pub note: String,
}

impl Warning {
    /// At most one of each reason.
    pub fn find(metadata: &ObjectMeta) -> Vec<Self> {
        let missing =
            match [keys::TARGET_NAME, keys::TARGET_NAMESPACE].map(|key| is_set(metadata, key)) {
                [true, false] => Some(keys::TARGET_NAMESPACE),
                [false, true] => Some(keys::TARGET_NAME),
                _ => None,
            };
        let incomplete = missing.map(|key| Self {
            reason: "IncompleteTarget",
            note: format!("{key}: is missing, so the token goes into this Secret"),
        });
        let ignored = metadata
            .annotations
            .iter()
            .flatten()
            .find_map(|(key, value)| {
                let problem = match key.as_str() {
                    keys::KUBECONFIG_KEY if value.is_empty() => "is empty, so it has no effect",
                    key if !key.starts_with("flotilla/") || OTHERS.contains(&key) => return None,
                    key if !SWITCHES.contains(&key) => {
                        "is not an annotation that token-requestor knows"
                    }
                    key if keys::is_on(metadata, key) || OFF.contains(&value.as_str()) => {
                        return None;
                    }
                    _ => "is neither true nor false, so it is off",
                };
                Some(Self {
                    reason: "IgnoredAnnotation",
                    note: format!("{key}: {problem}"),
                })
            });
        let is_unlabelled = keys::is_on(metadata, keys::ARGOCD_CLUSTER)
            && !is_set(metadata, keys::TARGET_NAME)
            && !keys::is_argocd_cluster(metadata);
        let unlabelled = is_unlabelled.then(|| Self {
            reason: "MissingLabel",
            note: format!(
                "{}: Argo CD ignores this Secret until it has the label {}=cluster",
                keys::ARGOCD_CLUSTER,
                keys::ARGOCD_TYPE
            ),
        });
        let is_unannotated = keys::is_argocd_cluster(metadata)
            && !is_set(metadata, keys::TARGET_NAME)
            && !keys::is_on(metadata, keys::ARGOCD_CLUSTER);
        let unannotated = is_unannotated.then(|| Self {
            reason: "MissingAnnotation",
            note: format!(
                "{}: is not true, so the token is not where Argo CD reads it",
                keys::ARGOCD_CLUSTER
            ),
        });
        [incomplete, ignored, unlabelled, unannotated]
            .into_iter()
            .flatten()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_secret_of_argo_cd_needs_the_annotation() {
        for (key, expected) in [
            ("other", Some("MissingAnnotation")),
            (keys::ARGOCD_CLUSTER, None),
        ] {
            let metadata = ObjectMeta {
                labels: Some([(keys::ARGOCD_TYPE.into(), "cluster".into())].into()),
                annotations: Some([(key.into(), "true".into())].into()),
                ..Default::default()
            };
            let reason = Warning::find(&metadata).first().map(|it| it.reason);
            assert_eq!(reason, expected);
        }
    }

    #[test]
    fn an_annotation_that_has_no_effect_is_named() {
        let cases = [
            (keys::CLEANUP, "true", None),
            (keys::CLEANUP, "false", None),
            (keys::REQUEST_HASH, "abc", None),
            (keys::KUBECONFIG_KEY, "value", None),
            (
                keys::KUBECONFIG_KEY,
                "",
                Some("flotilla/kubeconfig-key: is empty, so it has no effect"),
            ),
            (
                keys::ARGOCD_CLUSTER,
                "true",
                Some(
                    "flotilla/argocd-cluster: Argo CD ignores this Secret until it has the label argocd.argoproj.io/secret-type=cluster",
                ),
            ),
            ("example.com/other", "yes", None),
            (
                keys::CLEANUP,
                "yes",
                Some("flotilla/cleanup: is neither true nor false, so it is off"),
            ),
            (
                "flotilla/clean-up",
                "true",
                Some("flotilla/clean-up: is not an annotation that token-requestor knows"),
            ),
        ];
        for (key, value, expected) in cases {
            let metadata = ObjectMeta {
                annotations: Some([(key.to_owned(), value.to_owned())].into()),
                ..Default::default()
            };
            assert_eq!(
                Warning::find(&metadata)
                    .first()
                    .map(|warning| warning.note.as_str()),
                expected
            );
        }
    }
}
