//! The labels, annotations and data keys. Those outside `flotilla/` are Gardener's.

use kube::api::ObjectMeta;

pub const PROGRAM: &str = "token-requestor";

// Labels of a source.
pub const PURPOSE: &str = "resources.gardener.cloud/purpose";
pub const CLASS: &str = "resources.gardener.cloud/class";
/// Set with the finalizer, so that a Secret that loses its other labels can still be found and freed.
pub const FINALIZED_BY: &str = "flotilla/finalized-by";

// Annotations that make a request.
pub const NAME: &str = "serviceaccount.resources.gardener.cloud/name";
pub const NAMESPACE: &str = "serviceaccount.resources.gardener.cloud/namespace";
pub const DURATION: &str = "serviceaccount.resources.gardener.cloud/token-expiration-duration";
pub const LABELS: &str = "serviceaccount.resources.gardener.cloud/labels";
pub const INJECT_CA: &str = "serviceaccount.resources.gardener.cloud/inject-ca-bundle";
pub const TARGET_NAME: &str = "token-requestor.resources.gardener.cloud/target-secret-name";
pub const TARGET_NAMESPACE: &str =
    "token-requestor.resources.gardener.cloud/target-secret-namespace";
pub const AUDIENCES: &str = "flotilla/audiences";
pub const GENERATE_KUBECONFIG: &str = "flotilla/generate-kubeconfig";
pub const CLEANUP: &str = "flotilla/cleanup";

// Annotations of a destination. A target Secret that we create gets those of its source.
pub const KUBECONFIG_KEY: &str = "flotilla/kubeconfig-key";
pub const ARGOCD_CLUSTER: &str = "flotilla/argocd-cluster";

/// The label by which Argo CD finds a cluster. It gives a Secret power over what Argo CD deploys,
/// so only the Secret's owner sets it.
pub const ARGOCD_TYPE: &str = "argocd.argoproj.io/secret-type";

// What we write on a source.
pub const RENEW_AT: &str = "serviceaccount.resources.gardener.cloud/token-renew-timestamp";
pub const EXPIRES_AT: &str = "flotilla/token-expiration-timestamp";
pub const REQUEST_HASH: &str = "flotilla/request-hash";
pub const TARGET_PROBLEM: &str = "flotilla/target-problem";
pub const OVERLONG_TOKEN: &str = "flotilla/overlong-token";
pub const FINALIZER: &str = "flotilla/token-cleanup";

/// On a target Secret, by its owner: the account, as `NS/NAME`, whose token it accepts.
pub const ACCEPT_TOKEN_OF: &str = "flotilla/accept-token-of";

// What we write in the target cluster.
pub const MANAGED: &str = "flotilla/managed";
pub const SOURCE: &str = "flotilla/source";
pub const CREATED: &str = "flotilla/created";

// Data of a destination.
pub const TOKEN: &str = "token";
pub const KUBECONFIG: &str = "kubeconfig";
pub const CA_BUNDLE: &str = "bundle.crt";
pub const ARGOCD_CONFIG: &str = "config";
pub const ARGOCD_SERVER: &str = "server";
pub const ARGOCD_PROJECT: &str = "project";

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

/// Whether an annotation is true by Go's `strconv.ParseBool`.
pub fn is_on(metadata: &ObjectMeta, key: &str) -> bool {
    matches!(
        annotation(metadata, key),
        Some("1" | "t" | "T" | "true" | "TRUE" | "True")
    )
}

/// Whether a Secret asks for a token, in any class.
pub fn is_request(metadata: &ObjectMeta) -> bool {
    label(metadata, PURPOSE) == Some(PROGRAM)
}

/// Whether Argo CD reads this Secret as a cluster, and so lets the users of its API see and edit it.
pub fn is_argocd_cluster(metadata: &ObjectMeta) -> bool {
    label(metadata, ARGOCD_TYPE) == Some("cluster")
}
