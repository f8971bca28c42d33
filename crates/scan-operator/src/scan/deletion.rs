//! The finalizer: stop the Jobs, delete the objects, let the Scan go.

use std::time::Duration;

use jiff::SignedDuration;
use kube::{ResourceExt, api::DeleteParams};

use super::{Flow, Run, outage};
use crate::api::{ON_FAILURE, label};

const FINALIZER: &str = "s3.storage.securecodebox.io/scan-files";
const OLD_FINALIZER: &str = "s3.storage.securecodebox.io";
/// A pod on a node that is down may never be confirmed gone.
const STOP_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);

impl Run {
    fn other_finalizers(&self) -> Vec<String> {
        let all = self.scan.finalizers().iter().cloned();
        all.filter(|finalizer| finalizer != FINALIZER && finalizer != OLD_FINALIZER)
            .collect()
    }

    pub(super) async fn add_finalizer(&mut self) -> Flow {
        let has = |wanted| {
            self.scan
                .finalizers()
                .iter()
                .any(|finalizer| finalizer == wanted)
        };
        if has(FINALIZER) && !has(OLD_FINALIZER) {
            return Ok(());
        }
        let mut finalizers = self.other_finalizers();
        finalizers.push(FINALIZER.to_owned());
        self.set_finalizers(finalizers).await
    }

    pub(super) async fn delete(&mut self) -> Flow {
        let others = self.other_finalizers();
        if others.len() == self.scan.finalizers().len() {
            return Ok(());
        }
        // The cache may lack our newest Job, and upstream's Jobs lack our label.
        let mut jobs = self
            .live_jobs(&format!("{}={}", label::SCAN_UID, self.scan.uid()))
            .await?;
        jobs.extend(self.jobs.iter().filter(|job| job.attempt == 0).cloned());
        for job in jobs.iter().filter(|job| job.is_pinned) {
            self.unpin(job).await?;
        }
        let mut may_upload = false;
        for job in jobs.iter().filter(|job| job.end.is_none()) {
            may_upload |= match job.deleted {
                Some(deleted) => {
                    !self.has_come(deleted.checked_add(STOP_TIMEOUT).unwrap_or(deleted))
                }
                // In the foreground, the Job stays until its pods are gone.
                None => self
                    .delete_job(job, DeleteParams::foreground(), None)
                    .await
                    .map(|()| true)?,
            };
        }
        if may_upload {
            return Err(self.pause_for(Duration::from_secs(10)));
        }

        let has_placeholders = self.scan.hooks().any(|hook| hook.kind == ON_FAILURE);
        if has_placeholders || self.scan.stored().raw_result_file.is_some() || !jobs.is_empty() {
            let store = &self.operator.store;
            let keys = store.keys(&self.scan);
            if keys.raw == keys.findings {
                // A move of the result may have got as far as the copy.
                store
                    .delete(&store.new_raw_key(&self.scan))
                    .await
                    .map_err(outage)?;
            }
            for keys in has_placeholders
                .then(|| keys.placeholders())
                .into_iter()
                .chain([keys])
            {
                store.delete(&keys.raw).await.map_err(outage)?;
                store.delete(&keys.findings).await.map_err(outage)?;
            }
        }
        self.set_finalizers(others).await
    }
}
