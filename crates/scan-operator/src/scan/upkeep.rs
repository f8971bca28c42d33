//! What goes on in every state: Jobs that have served, URLs that age, and the Scan's own TTL.

use std::time::Duration;

use ctrl_common::Failure;
use jiff::SignedDuration;
use k8s_openapi::api::batch::v1::Job;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};

use super::{Flow, Run, Stop, is_gone, plan};
use crate::{
    api::{Scan, annotation},
    cascade::{self, Cascade},
    job::{PIN, Step, view::JobView},
    store::{LONGEST_LIFE, Method, Validity},
};

/// The share of its life after which a URL is signed again.
const RENEW: i32 = 50;

impl Run {
    pub(super) async fn upkeep(&mut self) -> Flow {
        let mut flows = Vec::new();
        for job in self.jobs.clone() {
            flows.push(self.keep_job(&job).await);
        }
        flows.push(self.expire().await);
        flows.push(self.renew_links().await);
        flows
            .into_iter()
            .find(|flow| matches!(flow, Err(Stop::Retry(_))))
            .unwrap_or(Ok(()))
    }

    async fn keep_job(&mut self, job: &JobView) -> Flow {
        // A Job that it replaces would be replaced again.
        let has_forerunner = self.jobs.iter().any(|other| {
            other.step == job.step && other.attempt < job.attempt && other.deleted.is_none()
        });
        if job.is_pinned && !has_forerunner && plan::is_recorded(&self.scan, &job.step) {
            if !self.memo.unpinned.contains(&job.uid) {
                self.unpin(job).await?;
                self.memo.unpinned.push(job.uid.clone());
            }
            // The watch brings the Job back, in the version that the writes below need.
            return Ok(());
        }
        let is_settled = plan::is_settled(&self.scan, &job.step);
        let is_replaced = self
            .job(&job.step)
            .is_some_and(|latest| latest.attempt > job.attempt);
        // Upstream lets a failed hook's siblings run on. A scan Job would keep its slot for ever.
        let may_stop = job.attempt > 0 || job.step == Step::Scan;
        if job.deleted.is_some() {
            Ok(())
        } else if is_replaced || (is_settled && job.end.is_none() && may_stop) {
            // After a restore of etcd, the cached Scan can be further along than the real one.
            self.confirm().await?;
            // The version protects a Job that has finished meanwhile, and with it its logs.
            self.delete_job(job, DeleteParams::background(), Some(job.version.clone()))
                .await
        } else if let Some(ttl) = job.held_ttl.filter(|_| is_settled) {
            let annotations = json!({annotation::HELD_TTL: null});
            self.patch_job(job, json!({"metadata": {"annotations": annotations}, "spec": {"ttlSecondsAfterFinished": ttl}})).await
        } else if job.step == Step::Scan
            && job.end.is_none()
            && job.urls.is_some_and(|url| self.has_come(url.aged(RENEW)))
        {
            let key = self.operator.store.keys(&self.scan).raw;
            let urls = self
                .sign(&[(Method::Put, &key)], self.operator.settings.scan_url_life)
                .await?;
            self.patch_job(
                job,
                json!({"metadata": {"annotations": {annotation::UPLOAD_URL: urls[0]}}}),
            )
            .await
        } else {
            Ok(())
        }
    }

    /// Names no version, as the Job controller is writing to a new Job too.
    pub(super) async fn unpin(&self, job: &JobView) -> Flow {
        let metadata = json!({"uid": job.uid, "$deleteFromPrimitiveList/finalizers": [PIN]});
        let patch = Patch::Strategic(json!({"metadata": metadata}));
        let api = self.operator.api::<Job>(self.key.namespace());
        match api.patch(&job.name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => Ok(outcome
                .map(drop)
                .map_err(Failure::retry("update the Job"))?),
        }
    }

    pub(super) async fn delete_job(
        &self,
        job: &JobView,
        params: DeleteParams,
        resource_version: Option<String>,
    ) -> Flow {
        let params = params.preconditions(Preconditions {
            uid: Some(job.uid.clone()),
            resource_version,
        });
        match self
            .operator
            .api::<Job>(self.key.namespace())
            .delete(&job.name, &params)
            .await
        {
            Err(error) if !is_gone(&error) => Err(Failure::retry("stop the Job")(error).into()),
            _ => Ok(()),
        }
    }

    /// The four links of `scan`'s status, newly signed.
    pub(super) async fn links(&self, scan: &Scan) -> Flow<Value> {
        let keys = self.operator.store.keys(scan);
        let both = |method| [(method, &keys.raw), (method, &keys.findings)];
        let get = self.sign(&both(Method::Get), LONGEST_LIFE).await?;
        let head = self
            .sign(&both(Method::Head), self.operator.settings.scan_url_life)
            .await?;
        Ok(json!({
            "rawResultDownloadLink": get[0],
            "findingDownloadLink": get[1],
            "rawResultHeadLink": head[0],
            "findingHeadLink": head[1],
        }))
    }

    /// Once the Scan has finished only the download links count, so that it causes few writes.
    async fn renew_links(&mut self) -> Flow {
        let status = self.scan.stored();
        let head = status
            .finding_head_link
            .as_ref()
            .filter(|_| !self.scan.is_at_rest());
        let links = [status.finding_download_link.as_ref(), head]
            .into_iter()
            .flatten();
        let due = links
            .filter_map(|link| Some(Validity::of(link)?.aged(RENEW)))
            .min();
        if due.is_some_and(|due| self.has_come(due)) {
            let links = self.links(&self.scan).await?;
            self.store(links).await?;
        }
        Ok(())
    }

    async fn expire(&mut self) -> Flow {
        let scan = self.scan.clone();
        let ttl = scan
            .spec
            .ttl_seconds_after_finished
            .filter(|_| scan.is_at_rest());
        let Some((seconds, finished)) = ttl.zip(scan.stored().finished_at.as_ref().map(|it| it.0))
        else {
            return Ok(());
        };
        let ttl = SignedDuration::from_secs(seconds.into());
        if !finished
            .checked_add(ttl)
            .is_ok_and(|expiry| self.has_come(expiry))
        {
            return Ok(());
        }
        // Only once the watch has shown our last write has it shown the Scans that the hooks made.
        if self.memo.written.is_some() {
            return Err(self.pause_for(Duration::from_secs(1)));
        }
        let (namespace, cascades) = (self.key.namespace(), scan.spec.cascades.is_some());
        let cascade = self.operator.cascade_of(namespace, scan.uid(), cascades);
        let Cascade::Finished(latest) = cascade.await? else {
            self.inform(
                "ExpiryDelayed",
                "the TTL has passed, but cascaded Scans still run",
            );
            return Err(self.pause_for(cascade::RECHECK));
        };
        // The results of cascaded Scans go with this one, so they get the whole TTL too.
        let expiry = latest.unwrap_or(finished).checked_add(ttl);
        if !expiry.is_ok_and(|expiry| self.has_come(expiry)) {
            return Ok(());
        }
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: scan.metadata.uid.clone(),
            resource_version: scan.metadata.resource_version.clone(),
        });
        match self.scans().delete(self.key.name(), &params).await {
            Err(error) if !is_gone(&error) => {
                Err(Failure::retry("delete the expired Scan")(error).into())
            }
            _ => Ok(()),
        }
    }
}
