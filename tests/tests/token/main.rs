//! token-requestor between two real control planes, under its shipped RBAC. The tests share the
//! control planes, and each has its own namespace and controller.

mod cleanup;
mod delivery;
mod kubeconfigs;
mod operation;
mod ownership;
mod refusal;
mod repair;
mod rig;
mod shapes;
mod upgrade;
mod values;

const NAME: &str = "serviceaccount.resources.gardener.cloud/name";
const NAMESPACE: &str = "serviceaccount.resources.gardener.cloud/namespace";
const DURATION: &str = "serviceaccount.resources.gardener.cloud/token-expiration-duration";
const RENEW_AT: &str = "serviceaccount.resources.gardener.cloud/token-renew-timestamp";
const LABELS: &str = "serviceaccount.resources.gardener.cloud/labels";
const INJECT_CA: &str = "serviceaccount.resources.gardener.cloud/inject-ca-bundle";
const TARGET_NAME: &str = "token-requestor.resources.gardener.cloud/target-secret-name";
const TARGET_NAMESPACE: &str = "token-requestor.resources.gardener.cloud/target-secret-namespace";
const ACCEPT: &str = "flotilla/accept-token-of";
const PURPOSE: &str = "resources.gardener.cloud/purpose";
const CLASS: &str = "resources.gardener.cloud/class";
