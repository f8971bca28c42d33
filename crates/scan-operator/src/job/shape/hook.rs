//! A hook's Job.

use k8s_openapi::api::batch::v1::Job;

use super::{Builder, set_deadline};
use crate::{
    api::{Definition, HookSpec, HookStatus, ON_FAILURE, READ_AND_WRITE, label},
    job::{accounts, label_value},
};

pub fn job(
    builder: &Builder,
    hook: &Definition<HookSpec>,
    planned: &HookStatus,
) -> Result<Job, String> {
    let mut spec = builder.workload("hook", &hook.spec.workload, 0);
    let account = own_account(&hook.spec).unwrap_or(accounts::HOOK.name);
    let pod = spec.template.spec.get_or_insert_default();
    pod.service_account_name = Some(account.into());
    let job_type = match planned.kind.as_str() {
        READ_AND_WRITE => "read-and-write-hook",
        _ => "read-only-hook",
    };
    let name = label_value(&planned.hook_name);
    let mut labels = vec![(label::JOB_TYPE, job_type), (label::HOOK_NAME, &name)];
    if planned.kind == ON_FAILURE {
        labels.push((label::ON_FAILURE, "true"));
    }
    let default = builder.settings.flags.hook_deadline;
    set_deadline(&mut spec, &hook.metadata, default)?;
    builder.job(spec, &hook.metadata, &labels)
}

/// The ServiceAccount that a hook names for itself.
pub fn own_account(hook: &HookSpec) -> Option<&str> {
    Some(hook.service_account_name.as_deref()?).filter(|name| !name.is_empty())
}
