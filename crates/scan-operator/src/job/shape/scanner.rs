//! The scanner's Job: the type's template, what the Scan adds, and the lurker.

use ctrl_common::Meta;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Container, PodSpec, SecurityContext, Volume, VolumeMount},
};

use super::{Builder, all, field, has_amounts, mount, set_deadline, variable};
use crate::{
    api::{self, ScanSpec, ScanTypeDefinition, annotation, label, setting},
    job::{
        LURKER, NO_RESULT, accounts,
        exit_codes::{self, rule},
        security::{harden, locked_down},
    },
    s3,
};

const RESULTS_VOLUME: &str = "scan-results";
const RESULTS_PATH: &str = "/home/securecodebox/";

/// Where a type's scanner leaves its result.
pub struct ResultFile<'a> {
    pub format: &'a str,
    pub path: &'a str,
    pub name: &'a str,
}

impl<'a> ResultFile<'a> {
    pub fn of(kind: &'a ScanTypeDefinition) -> Result<Self, String> {
        let (name, extract) = (kind.name(), kind.spec.extract_results.as_ref());
        let missing = |field| format!("scan type {name} has no spec.extractResults.{field}");
        let format = extract.and_then(|it| it.format.as_deref().filter(|it| !it.is_empty()));
        let path = extract.and_then(|it| it.location.as_deref()).unwrap_or("");
        Ok(Self {
            format: format.ok_or_else(|| missing("type"))?,
            path,
            name: s3::file_name(path).ok_or_else(|| missing("location"))?,
        })
    }
}

/// Builds the scanner's Job. `scan` is the Scan's spec as the guard has passed it.
pub fn job(builder: &Builder, scan: &ScanSpec, kind: &ScanTypeDefinition) -> Result<Job, String> {
    let result = ResultFile::of(kind)?;
    let (name, template) = (kind.name(), kind.spec.job_template.clone());
    let mut spec = template.and_then(|it| it.spec).unwrap_or_default();
    let pod = spec.template.spec.get_or_insert_default();
    let missing = || format!("scan type {name} has no container in spec.jobTemplate");
    let scanner = pod.containers.first_mut().ok_or_else(missing)?;
    append(&mut scanner.command, scan.parameters.clone());
    scanner.args = None;
    append(&mut scanner.env, all(&scan.env));
    let results = mount(RESULTS_VOLUME, RESULTS_PATH);
    append(&mut scanner.volume_mounts, [results]);
    append(&mut scanner.volume_mounts, all(&scan.volume_mounts));
    if let Some(resources) = scan.resources.as_ref().filter(|it| has_amounts(it)) {
        scanner.resources = Some(resources.clone());
    }
    let (scanner, codes) = (scanner.name.clone(), success_codes(kind)?);
    let listed = Vec::from_iter(codes.iter().map(i32::to_string)).join(",");
    let mut lurker = lurker(builder, kind, &scanner, result.path)?;
    if !codes.is_empty() {
        let variable = variable("LURKER_SUCCESS_EXIT_CODES", &listed);
        append(&mut lurker.env, [variable]);
        // The kubelet would start the scanner again after any code but 0.
        pod.restart_policy = Some("Never".into());
        spec.pod_replacement_policy = None;
    }

    let results = Volume {
        name: RESULTS_VOLUME.into(),
        empty_dir: Some(Default::default()),
        ..Default::default()
    };
    append(&mut pod.volumes, [results]);
    append(&mut pod.volumes, builder.ca_volume());
    append(&mut pod.volumes, all(&scan.volumes));
    append(&mut pod.init_containers, all(&scan.init_containers));
    pod.service_account_name = Some(own_account(pod).unwrap_or(accounts::LURKER.name).into());
    if builder.settings.flags.harden_scanners {
        harden(pod);
    }
    pod.containers.push(lurker);

    // Scanning again would not make the file appear. The server accepts such a rule
    // only for pods that never restart and are replaced only once they have failed.
    let replacement = spec.pod_replacement_policy.as_deref().unwrap_or("Failed");
    if pod.restart_policy.as_deref() == Some("Never") && replacement == "Failed" {
        let policy = spec.pod_failure_policy.get_or_insert_default();
        let rules = &mut policy.rules;
        rules.push(rule("FailJob", LURKER, "In", &[NO_RESULT]));
        if !codes.is_empty() {
            // The first rule that matches counts, so the last one is reached only after an upload.
            rules.push(rule("Count", LURKER, "NotIn", &[0]));
            rules.push(rule("FailJob", &scanner, "In", &codes));
        }
    }
    set_deadline(
        &mut spec,
        &kind.metadata,
        builder.settings.flags.scan_deadline,
    )?;
    let mut job = builder.job(spec, &kind.metadata, &[(label::JOB_TYPE, "scanner")])?;
    job.annotate(annotation::SCAN_TYPE, &scan.scan_type);
    job.annotate(annotation::SUCCESS_EXIT_CODES, &listed);
    Ok(job)
}

fn success_codes(kind: &ScanTypeDefinition) -> Result<Vec<i32>, String> {
    let (name, key) = (kind.name(), annotation::SUCCESS_EXIT_CODES);
    exit_codes::parse(setting(&kind.metadata, key).unwrap_or("0")).ok_or_else(|| {
        format!("scan type {name}: {key} must be numbers from 0 to 255, separated by commas")
    })
}

fn lurker(
    builder: &Builder,
    kind: &ScanTypeDefinition,
    scanner: &str,
    file: &str,
) -> Result<Container, String> {
    // Upstream's lurker dies on a flag that it does not know, so new settings are variables.
    let mut env = vec![
        field("NAMESPACE", "metadata.namespace"),
        field("POD_NAME", "metadata.name"),
    ];
    let (name, key) = (kind.name(), annotation::MISSING_RESULT);
    match setting(&kind.metadata, key) {
        None | Some("fail") => {}
        Some("empty") => env.push(variable("LURKER_MISSING_RESULT", "empty")),
        Some(_) => return Err(format!("scan type {name}: {key} must be fail or empty")),
    }
    let results = VolumeMount {
        read_only: Some(true),
        ..mount(RESULTS_VOLUME, RESULTS_PATH)
    };
    let configured = &builder.config.lurker;
    let args = ["--container", scanner, "--file", file];
    let defaults = || api::resources(["20m", "20Mi"], ["100m", "100Mi"]);
    Ok(Container {
        name: LURKER.into(),
        image: Some(builder.settings.lurker_image.clone()),
        image_pull_policy: Some(builder.settings.lurker_pull_policy.clone()),
        args: Some(args.map(str::to_owned).into()),
        env: Some(env),
        resources: Some(configured.resources.clone().unwrap_or_else(defaults)),
        volume_mounts: Some([results].into_iter().chain(builder.ca_mount()).collect()),
        security_context: Some(SecurityContext {
            run_as_user: configured.run_as_user.map(|user| user.get().into()),
            ..locked_down(builder.settings.lurker_seccomp.clone())
        }),
        ..Default::default()
    })
}

/// The ServiceAccount that a type names for itself.
pub fn own_account(template: &PodSpec) -> Option<&str> {
    let names = [&template.service_account_name, &template.service_account];
    let mut names = names.into_iter().filter_map(Option::as_deref);
    names.find(|name| !name.is_empty())
}

fn append<T>(list: &mut Option<Vec<T>>, items: impl IntoIterator<Item = T>) {
    list.get_or_insert_default().extend(items);
}
