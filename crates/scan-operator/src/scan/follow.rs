//! Waits for a step's Job, and replaces one that the store has let down.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use ctrl_common::Failure;
use go_compat::duration;
use jiff::Timestamp;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::{Flow, Run, Stop, is_outdated, outage};
use crate::{
    api::{annotation, label},
    job::{
        Step,
        verdict::{Verdict, cause, verdict},
        view::{JobView, PodView},
    },
    store::Presence,
    watches::PAGE,
};

/// A Job that was just created takes a moment to reach the cache.
const CACHE_LAG: Duration = Duration::from_secs(1);
/// After this long an upload is suspect, and the store is checked.
const SLOW_UPLOAD: Duration = Duration::from_secs(5);

/// The name of the wait for a step's Job to reach the cache.
pub(super) fn unseen(step: &Step) -> String {
    format!("unseen {step:?}")
}

impl Run {
    /// Returns the Job's name once the step has succeeded.
    pub(super) async fn follow(&mut self, step: &Step) -> Flow<String> {
        let job = self.find(step).await?;
        if job.to_replace {
            return self.replace(&job).await;
        }
        let pods = self.operator.pods.owned_by(&job.uid);
        if let Some(cause) = cause(&job, &pods) {
            self.memo.causes.insert(job.uid.clone(), cause);
        }
        let flags = &self.operator.settings.flags;
        let (pending, stuck) = (format!("pending {step:?}"), format!("stuck {step:?}"));
        let failed = |what: String| Stop::Fatal(format!("Job {} of {step} {what}", job.name));
        let verdict = verdict(&job, &pods);
        if matches!(verdict, Verdict::Running | Verdict::Uploading) || job.suspended {
            self.memo
                .waits
                .retain(|wait, _| ![&pending, &stuck].contains(&wait));
        }
        match verdict {
            Verdict::Succeeded => return Ok(job.name.clone()),
            Verdict::Failed(how) => return Err(failed(self.explain(&job, how).await?)),
            Verdict::Running => return Err(Stop::Pause),
            Verdict::Uploading => {
                if self.has_waited("upload", SLOW_UPLOAD) {
                    self.check_store().await?;
                    self.pause_for(SLOW_UPLOAD * 6);
                }
                return Err(Stop::Pause);
            }
            Verdict::Stuck(problem) => {
                if self.has_waited(&stuck, flags.start_timeout) {
                    return Err(failed(format!("is stuck: {problem}")));
                }
                self.warn("CannotStart", &problem);
            }
            Verdict::Pending(_) if job.suspended => {}
            Verdict::Pending(reason) => {
                if self.has_waited(&pending, flags.pending_timeout) {
                    let reason = reason.unwrap_or("see the Events of the Job and its pods".into());
                    return Err(failed(format!(
                        "ran no pod for {}: {reason}",
                        duration::format(flags.pending_timeout)
                    )));
                }
                reason.inspect(|reason| self.warn("NotScheduled", reason));
            }
        }
        if job.too_old_at().is_some_and(|time| self.has_come(time)) {
            self.mark_for_replacement(&job).await?;
            return self.replace(&job).await;
        }
        Err(Stop::Pause)
    }

    /// No Job is not success, but only the server can say that there is none.
    async fn find(&mut self, step: &Step) -> Flow<Arc<JobView>> {
        if let Some(job) = self.job(step) {
            return Ok(job);
        }
        if !self.has_waited(&unseen(step), CACHE_LAG) {
            return Err(Stop::Pause);
        }
        self.jobs = self.live_jobs(label::JOB_TYPE).await?;
        self.pause_for(CACHE_LAG * 5);
        self.job(step).ok_or_else(|| {
            Stop::Fatal(format!(
                "the Job of {step} vanished before its outcome was seen: create the Scan again"
            ))
        })
    }

    /// The Scan's Jobs among those that `selector` matches.
    pub(super) async fn live_jobs(&self, selector: &str) -> Flow<Vec<Arc<JobView>>> {
        let api = self.operator.api::<Job>(self.key.namespace());
        let (mut params, mut jobs) = (ListParams::default().labels(selector), Vec::new());
        // A limit would take the list past the server's cache, which the narrow selector makes cheap.
        params.limit = (selector == label::JOB_TYPE).then_some(PAGE);
        loop {
            let page = api
                .list(&params)
                .await
                .map_err(Failure::retry("list the Jobs"))?;
            let views = page.items.iter().filter_map(JobView::of);
            jobs.extend(
                views
                    .filter(|job| job.scan_uid == self.scan.uid())
                    .map(Arc::new),
            );
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Adds what is known of the cause. Stops instead if an outage of the store may be to blame.
    async fn explain(&mut self, job: &JobView, mut how: String) -> Flow<String> {
        if job.step != Step::Scan
            && job.deleted.is_none()
            && let Err(outage) = self.check_store().await
        {
            self.mark_for_replacement(job).await?;
            return Err(outage);
        }
        let mut known = self.memo.causes.get(&job.uid).cloned();
        if self.operator.sees_pods.load(Ordering::Relaxed) {
            let params = ListParams::default()
                .labels(&format!("batch.kubernetes.io/controller-uid={}", job.uid));
            if let Ok(pods) = self
                .operator
                .api::<Pod>(self.key.namespace())
                .list(&params)
                .await
            {
                let pods: Vec<_> = pods.iter().filter_map(PodView::of).map(Arc::new).collect();
                // The containers of a pod that is being deleted fail because they are killed.
                let live = cause(job, &pods);
                known = if pods.iter().any(|pod| pod.restarts_on_failure) {
                    known.or(live)
                } else {
                    live.or(known)
                };
            }
        }
        how.extend(known.map(|cause| format!("; {cause}")));
        if job.step != Step::Scan
            && job
                .urls
                .is_some_and(|urls| urls.aged(100) < Timestamp::now())
        {
            how += "; its URLs have expired: raise URL_EXPIRATION_PARSER or URL_EXPIRATION_HOOK";
        }
        Ok(how)
    }

    pub(super) async fn presence(&mut self, key: &str) -> Flow<Presence> {
        let presence = self.operator.store.presence(key).await.map_err(outage)?;
        self.store_is_up = true;
        Ok(presence)
    }

    /// No Job is started while its results would have nowhere to go.
    pub(super) async fn check_store(&mut self) -> Flow {
        if !self.store_is_up {
            self.presence(&self.operator.store.keys(&self.scan).raw)
                .await?;
        }
        Ok(())
    }

    /// Suspends the Job first, so that it and its successor never run at once.
    async fn mark_for_replacement(&mut self, job: &JobView) -> Flow {
        let mut patch = json!({"metadata": {"resourceVersion": job.version, "annotations": {annotation::REPLACE: "true"}}});
        if job.end.is_none() {
            patch["spec"] = json!({"suspend": true});
        }
        self.patch_job(job, patch).await
    }

    async fn replace(&mut self, job: &JobView) -> Flow<String> {
        self.launch(&job.step).await?;
        let why = if job.end.is_some() {
            "failed while the store was down"
        } else {
            "waited until its URLs were old"
        };
        self.inform(
            "JobReplaced",
            &format!("Job {} {why}, and was replaced", job.name),
        );
        Err(Stop::Pause)
    }

    pub(super) async fn patch_job(&mut self, job: &JobView, mut patch: Value) -> Flow {
        patch["metadata"]["uid"] = json!(job.uid);
        let api = self.operator.api::<Job>(self.key.namespace());
        match api
            .patch(&job.name, &PatchParams::default(), &Patch::Merge(patch))
            .await
        {
            Err(error) if is_outdated(&error) => Err(self.pause_for(CACHE_LAG)),
            outcome => Ok(outcome
                .map(drop)
                .map_err(Failure::retry("update the Job"))?),
        }
    }
}
