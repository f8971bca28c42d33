//! Makes the writes that a plan lists, and records what came of them for the next plan.

mod logs;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Cluster, Failure, Key, Meta, Next};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    Scans,
    observe::{Answers, Block, Observed},
    plan::{Action, NewJob, Wait, Waiting},
};
use crate::{
    api::{ParseDefinition, Scan, annotation},
    definitions::is_mirror,
    job::{Step, UNRECORDED, accounts::Account, shape, view::JobView},
    s3::{LONGEST_LIFE, Method, Presence},
    text::quotable,
};

/// An account is not checked again for this long, which spares a burst of Scans three reads each.
const TRUSTED_FOR: Duration = Duration::from_secs(5);
/// A watch should bring an object that has changed sooner than this.
const AFTER_CONFLICT: Duration = Duration::from_secs(2);

/// `None` if the action went through.
type Outcome = Result<Option<Block>, Failure>;

/// Takes the actions in order, until one meets a block.
pub async fn take(
    scans: &Scans,
    seen: &mut Observed<'_>,
    step: Option<Step>,
    actions: Vec<Action>,
) {
    for action in actions {
        let block = Box::pin(perform(scans, seen, action)).await;
        let block = block.unwrap_or_else(|failure| {
            seen.failure.get_or_insert(failure);
            Some(Block::Paused)
        });
        if let Some(block) = block {
            return seen.blocks.push((step, block));
        }
    }
}

/// Ends the reconcile.
pub async fn wait(
    scans: &Scans,
    mut seen: Observed<'_>,
    mut waiting: Waiting,
) -> Result<Next, Failure> {
    let (key, keeps_place) = (&seen.key, waiting.keeps_place);
    scans.admission.settle(key, seen.scan, keeps_place);
    for actions in std::mem::take(&mut waiting.actions) {
        take(scans, &mut seen, None, actions).await;
    }
    if seen.has_met(&Block::Outdated) {
        waiting.wake_in(AFTER_CONFLICT);
    }
    seen.memory.waits = waiting.waits;
    if !seen.scan.is_at_rest() || !seen.memory.released.is_empty() {
        scans.memories.lock().insert(seen.key, seen.memory);
    }
    match seen.failure {
        // The server's refusal of a write can quote the Job, and so its URLs.
        Some(failure) => Err(failure.map_text(quotable)),
        None => Ok(waiting.wake.map_or(Next::OnChange, Next::After)),
    }
}

async fn perform(scans: &Scans, seen: &mut Observed<'_>, action: Action) -> Outcome {
    let (cluster, bucket, metrics) = (scans.context.cluster(), &scans.bucket, &scans.metrics);
    let scan_type = [&seen.scan.spec.scan_type];
    let life = scans.settings.scan_url_life;
    match action {
        Action::SetStatus(status) => return set_status(cluster, seen, status).await,
        Action::SetLinks(keys, mut status) => {
            for (name, key) in [("rawResult", keys.raw), ("finding", keys.findings)] {
                let download = bucket.sign(Method::Get, &key, LONGEST_LIFE).await?;
                status[format!("{name}DownloadLink")] = download.into();
                let head = bucket.sign(Method::Head, &key, life).await?;
                status[format!("{name}HeadLink")] = head.into();
            }
            return set_status(cluster, seen, status).await;
        }
        Action::SetFinalizers(finalizers) => {
            let patch = json!({"metadata": {"finalizers": finalizers}});
            let reply = cluster.patch(&seen.scan.metadata, patch).await;
            return written(seen, reply);
        }
        Action::AddAnnotation(name) => {
            return annotate(cluster, seen, name, Some("true".into())).await;
        }
        Action::RemoveAnnotation(name) => return annotate(cluster, seen, name, None).await,
        Action::KeepLog(log) => return logs::keep(scans, seen, log).await,
        Action::LinkLog => return logs::link(scans, seen).await,
        Action::DeleteScan => cluster.delete(seen.scan).await?,
        Action::DeleteCascaded(scan) => cluster.delete(&*scan).await?,
        Action::ConfirmScan => return confirm(cluster, seen).await,
        Action::ConfirmOriginal(original) => {
            let live = cluster.get::<Scan>(&Key::of(&*original)).await?;
            let stays = live.is_some_and(|it| it.id() == original.id() && !it.is_deleted());
            return Ok((!stays).then_some(Block::Outdated));
        }
        Action::RequestSlot => {
            seen.is_in_line = !scans.admission.request(&seen.key, seen.scan);
            return Ok(seen.is_in_line.then_some(Block::NoSlot));
        }
        Action::CheckS3(key) => {
            bucket.presence(&key).await?;
            seen.s3_is_up = true;
        }
        Action::SkipStep => return Ok(Some(Block::Paused)),
        Action::EnsureAccount(account) => return ensure(scans, account, &seen.key).await,
        Action::Mirror(mirror) => match write_mirror(cluster, *mirror).await {
            Err(failure) if failure.code() == Some(403) => {
                let cause = failure.cause();
                let note = format!("the parser may not find its definition: {cause}");
                warn(scans, seen.scan, "NotMirrored", &note);
            }
            outcome => outcome?,
        },
        Action::CreateJob(new) => return create_job(scans, seen, *new).await,
        Action::PatchJob(job, patch) => return patch_job(scans, seen, &job, patch).await,
        Action::RenewUploadUrl(job, key) => {
            let url = bucket.sign(Method::Put, &key, life).await?;
            let patch = json!({"metadata": {"annotations": {annotation::UPLOAD_URL: url}}});
            return patch_job(scans, seen, &job, patch).await;
        }
        Action::ReleaseJob(job) => {
            // The patch names no version, as the Job controller is writing to a new Job too.
            let patch = json!({"metadata": {"uid": job.uid, "$deleteFromPrimitiveList/finalizers": [UNRECORDED]}});
            let (patch, params) = (Patch::Strategic(patch), PatchParams::default());
            let reply = jobs(scans, seen).patch(&job.name, &params, &patch).await;
            done_or_gone(reply, "update the Job")?;
            seen.memory.released.push(job.uid.clone());
        }
        Action::DeleteJob(job, params) => {
            let reply = jobs(scans, seen).delete(&job.name, &params).await;
            done_or_gone(reply, "stop the Job")?;
        }
        Action::PutObject(key, body) => bucket.put(&key, body.into()).await?,
        Action::CopyObject(from, to) => {
            bucket.copy(&from, &to).await??;
            seen.answers.objects.insert(to, Ok(Presence::Present));
        }
        Action::BackUp(from, to) => match bucket.copy(&from, &to).await? {
            Ok(()) => _ = seen.answers.objects.insert(to, Ok(Presence::Present)),
            Err(refusal) => {
                let note = format!("the findings have no backup: {}", refusal.summary());
                warn(scans, seen.scan, "NoBackup", &note);
            }
        },
        Action::DeleteObject(key) => {
            bucket.delete(&key).await?;
            seen.answers.objects.insert(key, Ok(Presence::Absent));
        }
        Action::Inform(reason, note) => {
            let (events, scan) = (scans.context.events(), seen.scan.object_ref(&()));
            events.normal(&scan, reason, &quotable(&note));
        }
        Action::Warn(reason, note) => warn(scans, seen.scan, reason, &note),
        Action::ReportStarted => {
            metrics.started.with_label_values(&scan_type).inc();
            if let Some(created) = seen.scan.creation_timestamp() {
                let waited = Timestamp::now().duration_since(created.0);
                metrics.waited.observe(waited.as_secs_f64());
            }
        }
        Action::ReportDone => {
            metrics.done.with_label_values(&scan_type).inc();
            tracing::info!("the Scan is done");
        }
        Action::ReportErrored(reason) => {
            metrics.errored.with_label_values(&scan_type).inc();
            warn(scans, seen.scan, "Errored", &reason);
            tracing::info!(reason, "the Scan has failed");
        }
    }
    Ok(None)
}

fn warn(scans: &Scans, scan: &Scan, reason: &str, note: &str) {
    let events = scans.context.events();
    events.warning(&scan.object_ref(&()), reason, &quotable(note));
}

async fn set_status(cluster: &Cluster, seen: &mut Observed<'_>, status: Value) -> Outcome {
    let reply = cluster.patch_status(&seen.scan.metadata, status).await;
    // A Job may have ended since an answer was read, so the next state reads anew.
    seen.answers = Answers::default();
    written(seen, reply)
}

async fn annotate(
    cluster: &Cluster,
    seen: &mut Observed<'_>,
    name: &str,
    value: Option<String>,
) -> Outcome {
    let patch = json!({"metadata": {"annotations": {name: value}}});
    let reply = cluster.patch(&seen.scan.metadata, patch).await;
    written(seen, reply)
}

fn written(seen: &mut Observed, reply: Result<Scan, Failure>) -> Outcome {
    let scan = match reply {
        Err(failure) if failure.is_conflict() => return Ok(Some(Block::Outdated)),
        reply => reply?,
    };
    seen.has_written |= scan.metadata.resource_version != seen.scan.metadata.resource_version;
    (*seen.scan, seen.is_confirmed) = (scan, true);
    Ok(None)
}

async fn confirm(cluster: &Cluster, seen: &mut Observed<'_>) -> Outcome {
    if !seen.is_confirmed {
        let live = cluster.get::<Scan>(&seen.key).await?;
        let version = &seen.scan.metadata.resource_version;
        seen.is_confirmed = live.is_some_and(|live| live.metadata.resource_version == *version);
    }
    Ok((!seen.is_confirmed).then_some(Block::Outdated))
}

async fn ensure(scans: &Scans, account: &Account, scan: &Key) -> Outcome {
    let (checked, namespace) = (&scans.checked_accounts, scan.namespace());
    let key = Key::new(namespace, account.name);
    checked.lock().retain(|_, at| at.elapsed() < TRUSTED_FOR);
    if !checked.lock().contains_key(&key) {
        match account.ensure(scans.context.cluster(), namespace).await {
            Err(failure) if failure.code() == Some(403) => {
                return Ok(Some(Block::AccountForbidden(failure.cause().into())));
            }
            outcome => outcome?,
        }
        checked.lock().insert(key, Instant::now());
    }
    Ok(None)
}

/// Creates the mirror, or updates an earlier one. A user's own ParseDefinition stays as it is.
async fn write_mirror(cluster: &Cluster, mirror: ParseDefinition) -> Result<(), Failure> {
    match cluster.get::<ParseDefinition>(&Key::of(&mirror)).await? {
        None => cluster.create(&mirror).await.map(drop),
        Some(mut stored) if is_mirror(&stored.metadata) => {
            let renew = |stored: &mut ParseDefinition| {
                stored.spec = mirror.spec;
                stored.metadata.owner_references = mirror.metadata.owner_references;
            };
            cluster.update(&mut stored, renew).await
        }
        Some(_) => Ok(()),
    }
}

/// Creates the Job, or finds the one that an earlier try has created.
async fn create_job(scans: &Scans, seen: &mut Observed<'_>, new: NewJob) -> Outcome {
    let (cluster, step, mut job) = (scans.context.cluster(), new.step, new.job);
    let mut urls = Vec::new();
    for (method, key) in new.urls {
        urls.push(scans.bucket.sign(method, &key, new.url_life).await?);
    }
    shape::add_urls(&mut job, &step, urls);
    if let Some(block) = confirm(cluster, seen).await? {
        return Ok(Some(block));
    }
    scans.admission.queue(|queue| queue.commit(&seen.key));
    for salt in 0..8 {
        job.metadata.name = Some(step.job_name(seen.key.name(), seen.scan.id(), new.attempt, salt));
        let stored = match cluster.create(&job).await.map_err(|it| (it.code(), it)) {
            // A quota is checked before the name, so it too can refuse a Job that exists.
            Err((Some(code @ (400 | 403 | 409 | 413 | 422)), failure)) => {
                match cluster.get(&Key::of(&job)).await? {
                    Some(existing) => existing,
                    None if failure.is_conflict() => return Err(failure),
                    None => {
                        // The Job surely does not exist, so a slot that was kept for it is free.
                        if step == Step::Scan {
                            scans.admission.queue(|queue| queue.leave(&seen.key));
                        }
                        return Ok(Some(Block::JobRejected(code, failure.cause().into())));
                    }
                }
            }
            created => created.map_err(|(_, failure)| failure)?,
        };
        let view = JobView::of(&stored);
        if let Some(view) = view.filter(|it| it.scan_uid == seen.scan.id() && it.step == step) {
            tracing::info!(job = view.name, "started {step}");
            let (waits, for_job) = (&mut seen.memory.waits, Wait::Job(step));
            waits.retain(|(wait, _)| *wait != for_job && !matches!(wait, Wait::Permission(..)));
            seen.jobs.push(Arc::new(view));
            return Ok(None);
        }
    }
    Ok(Some(Block::NamesTaken))
}

async fn patch_job(
    scans: &Scans,
    seen: &mut Observed<'_>,
    job: &JobView,
    mut patch: Value,
) -> Outcome {
    patch["metadata"]["uid"] = json!(job.uid);
    let (patch, params) = (Patch::Merge(patch), PatchParams::default());
    let patched = match jobs(scans, seen).patch(&job.name, &params, &patch).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
            return Ok(Some(Block::Outdated));
        }
        reply => reply.map_err(Failure::during("update the Job"))?,
    };
    seen.jobs.retain(|other| other.uid != job.uid);
    seen.jobs.extend(JobView::of(&patched).map(Arc::new));
    Ok(None)
}

/// For the writes that [`Cluster`] does not offer: those without a version, and a deletion in the foreground.
fn jobs(scans: &Scans, seen: &Observed) -> Api<Job> {
    Api::namespaced(scans.context.client().clone(), seen.key.namespace())
}

fn done_or_gone<T>(reply: kube::Result<T>, step: &str) -> Result<(), Failure> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        reply => reply.map(drop).map_err(Failure::during(step)),
    }
}
