//! The parser's Job.

use k8s_openapi::api::batch::v1::Job;

use super::{Builder, set_deadline};
use crate::{
    api::{Definition, ParseDefinitionSpec, label},
    job::accounts,
};

pub fn job(builder: &Builder, parser: &Definition<ParseDefinitionSpec>) -> Result<Job, String> {
    let mut spec = builder.workload("parser", &parser.spec.workload, usize::MAX);
    let pod = spec.template.spec.get_or_insert_default();
    pod.service_account_name = Some(accounts::PARSER.name.into());
    pod.automount_service_account_token = Some(true);
    let default = builder.settings.flags.parser_deadline;
    set_deadline(&mut spec, &parser.metadata, default)?;
    builder.job(spec, &parser.metadata, &[(label::JOB_TYPE, "parser")])
}
