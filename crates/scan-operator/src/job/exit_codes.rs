//! Exit codes other than 0 that a scan type counts as success.
//!
//! Kubernetes fails a pod for any such code, and would scan again. So the Job gets a failure policy
//! that ends it at once, and the operator reads that one kind of failure as a success.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::{
    JobCondition, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule,
};

/// Reads a list such as `0, 2`. The result is sorted and lacks 0, as a failure policy demands.
pub fn parse(list: &str) -> Option<Vec<i32>> {
    let codes = list.split(',').map(|code| code.trim().parse::<u8>().ok());
    let codes = codes.collect::<Option<BTreeSet<u8>>>()?.into_iter();
    Some(codes.filter(|code| *code != 0).map(i32::from).collect())
}

/// A rule of a Job's failure policy. `operator` is `In` or `NotIn`.
pub fn rule(action: &str, container: &str, operator: &str, codes: &[i32]) -> PodFailurePolicyRule {
    PodFailurePolicyRule {
        action: action.into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            container_name: Some(container.into()),
            operator: operator.into(),
            values: codes.into(),
        }),
        on_pod_conditions: None,
    }
}

/// The exit code of this container, if that made the failure policy end the Job.
///
/// The pod would tell too, but it can be gone, and the operator may lack the right to read it.
pub fn in_condition(failed: &JobCondition, container: &str) -> Option<i32> {
    let message = failed.message.as_deref()?;
    let rest = message.strip_prefix(&format!("Container {container} for pod "))?;
    let (_, rest) = rest.split_once(" failed with exit code ")?;
    rest.split(' ').next()?.parse().ok()
}
