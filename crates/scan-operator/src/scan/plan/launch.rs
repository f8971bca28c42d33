//! The actions that create a step's Job, and what follows when they do not go through.

use ctrl_common::Meta;
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::ResourceExt;

use super::{
    ASK_AGAIN, Action, Decided, Decision, NewJob, Waiting, answer, deletion, missing, presence,
    refused,
};
use crate::{
    api::*,
    job::{Step, UNRECORDED, accounts, shape},
    s3::{Method, Presence},
    scan::observe::{Block, Observed, Read},
};

/// Goes on unless an action for the step has met a block in this reconcile.
pub fn check_block(seen: &Observed, waiting: &mut Waiting, step: &Step) -> Decided<()> {
    let Some(block) = seen.block(Some(step)) else {
        return Ok(());
    };
    let quota = ["exceeded quota", "status unknown for quota"];
    Err(match block {
        Block::Paused | Block::Outdated | Block::NoSlot => Decision::Wait,
        Block::AccountForbidden(cause) => {
            refused(seen, waiting, "set up the Job's ServiceAccount", cause)
        }
        Block::JobRejected(403, cause) if quota.iter().any(|it| cause.contains(it)) => {
            waiting.poll(ASK_AGAIN, "QuotaExceeded", cause)
        }
        Block::JobRejected(403, cause) => refused(seen, waiting, "create the Job", cause),
        Block::JobRejected(_, cause) => {
            Decision::Fail(format!("the server rejected the Job of {step}: {cause}"))
        }
        Block::NamesTaken => Decision::Fail(format!(
            "every name for the Job of {step} is taken by another Job"
        )),
    })
}

/// The actions that create the next attempt of the parser or of a hook.
pub fn launch(seen: &Observed, waiting: &mut Waiting, step: &Step) -> Decided {
    match seen.scan.hooks().find(|hook| Step::of(hook) == *step) {
        Some(planned) => hook(seen, waiting, planned),
        None => parser(seen, waiting),
    }
}

fn parser(seen: &Observed, waiting: &mut Waiting) -> Decided {
    let found = answer(seen.answers.parser.as_ref(), || Read::Parser)?;
    let parser = found.as_ref().map_err(|why| missing(seen, waiting, why))?;
    let job = shape::parser::job(&seen.builder(), parser).map_err(Decision::Fail)?;
    let is_cluster_wide = seen.scan.spec.resource_mode == ResourceMode::ClusterWide;
    let mut actions = Vec::from_iter(is_cluster_wide.then(|| mirror(seen.scan, parser)));
    actions.push(Action::EnsureAccount(&accounts::PARSER));
    actions.extend(check_s3(seen));
    let keys = seen.keys();
    let urls = vec![(Method::Get, keys.raw), (Method::Put, keys.findings)];
    actions.push(create(seen, Step::Parse, job, urls));
    Ok(actions)
}

/// Parsers read the namespaced ParseDefinition whatever the Scan's mode, so one must exist.
fn mirror(scan: &Scan, original: &Definition<ParseDefinitionSpec>) -> Action {
    let mut mirror = ParseDefinition::new(original.name(), original.spec.clone());
    mirror.metadata.namespace = scan.namespace();
    mirror.metadata.labels = Some([(label::MIRROR.into(), "true".into())].into());
    mirror.owner_references_mut().push(OwnerReference {
        api_version: "execution.securecodebox.io/v1".into(),
        kind: "ClusterParseDefinition".into(),
        name: original.name().into(),
        uid: original.metadata.uid.clone().unwrap_or_default(),
        ..Default::default()
    });
    Action::Mirror(Box::new(mirror))
}

fn hook(seen: &Observed, waiting: &mut Waiting, planned: &HookStatus) -> Decided {
    let name = &planned.hook_name;
    let found = answer(seen.answers.hook.get(name), || Read::Hook(name.clone()))?;
    let hook = found.as_ref().map_err(|why| missing(seen, waiting, why))?;
    let (mut actions, mut keys) = (Vec::new(), seen.keys());
    if shape::hook::own_account(&hook.spec).is_none() {
        actions.push(Action::EnsureAccount(&accounts::HOOK));
    }
    if planned.kind == ON_FAILURE {
        actions.extend(deletion::add_finalizer(seen.scan));
        let placeholders = keys.placeholders();
        for (key, placeholder, body) in [
            (&mut keys.raw, placeholders.raw, ""),
            (&mut keys.findings, placeholders.findings, "[]"),
        ] {
            if presence(seen, key)? != Presence::Present {
                actions.push(Action::PutObject(placeholder.clone(), body));
                *key = placeholder;
            }
        }
    } else if planned.kind == READ_AND_WRITE {
        // A backup that exists is older than any change by this hook, so it is never overwritten.
        let backup = keys.backup(name);
        if presence(seen, &backup)? != Presence::Present
            && presence(seen, &keys.findings)? == Presence::Present
        {
            let copy = Action::BackUp(keys.findings.clone(), backup);
            actions.extend([Action::ConfirmScan, copy]);
        }
    } else {
        actions.extend(check_s3(seen));
    }
    let both = |method| [(method, keys.raw.clone()), (method, keys.findings.clone())];
    let mut urls = Vec::from(both(Method::Get));
    if planned.kind == READ_AND_WRITE {
        urls.extend(both(Method::Put));
    }
    let job = shape::hook::job(&seen.builder(), hook, planned).map_err(Decision::Fail)?;
    actions.push(create(seen, Step::of(planned), job, urls));
    Ok(actions)
}

/// No Job is started while its results would have nowhere to go.
pub fn check_s3(seen: &Observed) -> Option<Action> {
    (!seen.s3_is_up).then(|| Action::CheckS3(seen.keys().raw))
}

pub fn create(seen: &Observed, step: Step, mut job: Job, urls: Vec<(Method, String)>) -> Action {
    let attempt = seen.job(&step).map_or(1, |it| it.attempt.saturating_add(1));
    job.annotate(annotation::ATTEMPT, &attempt.to_string());
    job.add_finalizer(UNRECORDED);
    let url_life = match step {
        Step::Scan => seen.settings.scan_url_life,
        Step::Parse => seen.settings.parser_url_life,
        Step::Hook(_) | Step::FailureHook(_) => seen.settings.hook_url_life,
    };
    Action::CreateJob(Box::new(NewJob {
        step,
        attempt,
        job,
        urls,
        url_life,
    }))
}
