//! Creates a step's Job, once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Failure, Key, describe};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{ResourceExt, api::PostParams};

use super::{Flow, Run, Stop, outage};
use crate::{
    api::*,
    definitions::is_mirror,
    job::{
        PIN, Step,
        accounts::{self, Account},
        shape::{Builder, hook_account},
        view::JobView,
    },
    store::{Method, Presence},
};

/// Spares a burst of Scans three reads for each Job.
const ACCOUNT_TRUSTED_FOR: Duration = Duration::from_secs(5);
/// The pause after a refusal, whose end no watch reports.
const ASK_AGAIN: Duration = Duration::from_secs(5);
/// How the name of each wait for a permission begins.
const REFUSED: &str = "refused";

impl Run {
    /// The step's latest attempt.
    pub(super) fn job(&self, step: &Step) -> Option<Arc<JobView>> {
        // Upstream's operator can have made several, of which one that is still at work counts.
        let of_step = self.jobs.iter().filter(|job| job.step == *step);
        of_step
            .max_by_key(|job| (job.attempt, job.end.is_none(), &job.name))
            .cloned()
    }

    pub(super) fn build(&self, build: impl FnOnce(Builder) -> Result<Job, String>) -> Flow<Job> {
        let config = self.operator.config.lock().clone();
        build(Builder {
            scan: &self.scan,
            settings: self.operator.settings,
            config: &config,
        })
        .map_err(Stop::Fatal)
    }

    /// Creates the next attempt of the parser or of a hook.
    pub(super) async fn launch(&mut self, step: &Step) -> Flow {
        let planned = self
            .scan
            .hooks()
            .find(|hook| Step::of(hook) == *step)
            .cloned();
        let job = match planned {
            Some(hook) => self.hook_job(&hook).await?,
            None => self.parse_job().await?,
        };
        self.create(step, job).await
    }

    async fn parse_job(&mut self) -> Flow<Job> {
        let format = self
            .scan
            .stored()
            .raw_result_type
            .clone()
            .unwrap_or_default();
        let parser = self.definition(&format).await?;
        if self.scan.spec.resource_mode == ResourceMode::ClusterWide {
            self.mirror(&parser).await?;
        }
        self.ensure_account(&accounts::PARSER).await?;
        let store = &self.operator.store;
        let keys = store.keys(&self.scan);
        self.check_store().await?;
        let wanted = [(Method::Get, &keys.raw), (Method::Put, &keys.findings)];
        let urls = self
            .sign(&wanted, self.operator.settings.parser_url_life)
            .await?;
        self.build(|builder| builder.parse_job(&parser, urls))
    }

    async fn hook_job(&mut self, planned: &HookStatus) -> Flow<Job> {
        let hook = self.definition::<HookSpec>(&planned.hook_name).await?;
        if hook_account(&hook.spec).is_none() {
            self.ensure_account(&accounts::HOOK).await?;
        }
        let store = &self.operator.store;
        let mut keys = store.keys(&self.scan);
        if planned.kind == ON_FAILURE {
            self.add_finalizer().await?;
            let stand_ins = keys.placeholders();
            for (key, stand_in, body) in [
                (&mut keys.raw, stand_ins.raw, ""),
                (&mut keys.findings, stand_ins.findings, "[]"),
            ] {
                if self.presence(key).await? != Presence::Present {
                    store
                        .put(&stand_in, body.as_bytes())
                        .await
                        .map_err(outage)?;
                    *key = stand_in;
                }
            }
        } else {
            self.check_store().await?;
        }
        let mut wanted = vec![(Method::Get, &keys.raw), (Method::Get, &keys.findings)];
        if planned.kind == READ_AND_WRITE {
            wanted.extend([(Method::Put, &keys.raw), (Method::Put, &keys.findings)]);
        }
        let urls = self
            .sign(&wanted, self.operator.settings.hook_url_life)
            .await?;
        self.build(|builder| builder.hook_job(&hook, planned, urls))
    }

    pub(super) async fn sign(
        &self,
        wanted: &[(Method, &String)],
        life: Duration,
    ) -> Flow<Vec<String>> {
        let mut urls = Vec::new();
        for (method, key) in wanted {
            urls.push(
                self.operator
                    .store
                    .sign(*method, key, life)
                    .await
                    .map_err(outage)?,
            );
        }
        Ok(urls)
    }

    /// Parsers read the namespaced ParseDefinition whatever the Scan's mode, so one must exist.
    async fn mirror(&self, original: &Definition<ParseDefinitionSpec>) -> Flow {
        let api = self.operator.api::<ParseDefinition>(self.key.namespace());
        let mut mirror = ParseDefinition::new(original.name(), original.spec.clone());
        mirror
            .labels_mut()
            .insert(label::MIRROR.into(), "true".into());
        mirror.owner_references_mut().push(OwnerReference {
            api_version: "execution.securecodebox.io/v1".into(),
            kind: "ClusterParseDefinition".into(),
            name: original.name().into(),
            uid: original.metadata.uid.clone().unwrap_or_default(),
            ..Default::default()
        });
        let write = async {
            match api.get_opt(original.name()).await? {
                None => api.create(&PostParams::default(), &mirror).await.map(drop),
                Some(stored)
                    if is_mirror(&stored.metadata)
                        && (&stored.spec, stored.owner_references())
                            != (&mirror.spec, mirror.owner_references()) =>
                {
                    mirror.metadata.resource_version = stored.metadata.resource_version;
                    api.replace(original.name(), &PostParams::default(), &mirror)
                        .await
                        .map(drop)
                }
                Some(_) => Ok(()),
            }
        };
        match write.await {
            Err(kube::Error::Api(status)) if status.code == 403 => {
                self.warn(
                    "NotMirrored",
                    &format!("the parser may not find its definition: {}", status.message),
                );
                Ok(())
            }
            outcome => Ok(outcome.map_err(Failure::retry("mirror the ClusterParseDefinition"))?),
        }
    }

    pub(super) async fn ensure_account(&mut self, account: &Account) -> Flow {
        const STEP: &str = "set up the Job's ServiceAccount";
        let (recent, key) = (
            &self.operator.ensured_accounts,
            Key::new(self.key.namespace(), account.name),
        );
        recent
            .lock()
            .retain(|_, checked| checked.elapsed() < ACCOUNT_TRUSTED_FOR);
        if recent.lock().contains_key(&key) {
            return Ok(());
        }
        match account
            .ensure(self.operator.context.client(), self.key.namespace())
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 403 => {
                Err(self.refused(STEP, status.message))
            }
            Err(error) => Err(Failure::retry(STEP)(error).into()),
            Ok(()) => {
                recent.lock().insert(key, Instant::now());
                Ok(())
            }
        }
    }

    /// Tries again, without a slot, for as long as an administrator may take to notice.
    pub(super) fn refused(&mut self, step: &'static str, cause: String) -> Stop {
        let problem = format!("could not {step}: {cause}");
        let wait = format!("{REFUSED} {step} in {:?}", self.scan.state());
        if self.has_waited(&wait, self.operator.settings.flags.start_timeout) {
            return Stop::Fatal(problem);
        }
        self.warn("Refused", &problem);
        self.pause_for(ASK_AGAIN)
    }

    pub(super) async fn create(&mut self, step: &Step, mut job: Job) -> Flow {
        const STEP: &str = "create the Job";
        let (operator, key) = (self.operator, self.key.clone());
        let api = operator.api::<Job>(key.namespace());
        let attempt = self
            .job(step)
            .map_or(0, |job| job.attempt)
            .saturating_add(1);
        job.annotations_mut()
            .insert(annotation::ATTEMPT.into(), attempt.to_string());
        job.finalizers_mut().push(PIN.into());
        self.confirm().await?;
        operator.queue(|queue| queue.commit(&key));

        for salt in 0..8 {
            let name = step.job_name(key.name(), self.scan.uid(), attempt, salt);
            job.metadata.name = Some(name.clone());
            let stored = match api.create(&PostParams::default(), &job).await {
                Ok(created) => created,
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    api.get(&name).await.map_err(Failure::retry(STEP))?
                }
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 413 | 422) => {
                    // A quota is checked before the name, so it can refuse a Job that an earlier try made.
                    if let Some(made) = api.get_opt(&name).await.map_err(Failure::retry(STEP))? {
                        made
                    } else {
                        if *step == Step::Scan {
                            operator.queue(|queue| queue.leave(&key));
                        }
                        return Err(self.rejected(
                            step,
                            status.code,
                            describe(&kube::Error::Api(status)),
                        ));
                    }
                }
                Err(error) => return Err(Failure::retry(STEP)(error).into()),
            };
            if let Some(view) = JobView::of(&stored)
                .filter(|view| view.scan_uid == self.scan.uid() && view.step == *step)
            {
                tracing::info!(job = name, "started {step}");
                let unseen = super::follow::unseen(step);
                self.memo
                    .waits
                    .retain(|wait, _| *wait != unseen && !wait.starts_with(REFUSED));
                self.jobs.push(Arc::new(view));
                return Ok(());
            }
        }
        Err(Stop::Fatal(format!(
            "every name for the Job of {step} is taken by another Job"
        )))
    }

    fn rejected(&mut self, step: &Step, code: u16, message: String) -> Stop {
        if code != 403 {
            Stop::Fatal(format!("the server rejected the Job of {step}: {message}"))
        } else if message.contains("exceeded quota") || message.contains("status unknown for quota")
        {
            self.warn("QuotaExceeded", &message);
            self.pause_for(ASK_AGAIN)
        } else {
            self.refused("create the Job", message)
        }
    }
}
