//! From a new Scan to its parsed findings, and its end.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::json;

use super::{Flow, Run, Stop, outage, plan::Occasion};
use crate::{
    api::{Definition, HookState, ScanSpec, ScanTypeSpec, State, label},
    job::{Step, accounts, shape::ResultFile},
    queue::Ticket,
    store::{Method, Presence},
    text,
};

impl Run {
    pub(super) async fn start(&mut self) -> Flow {
        let (name, has_job) = (
            self.scan.spec.scan_type.clone(),
            self.job(&Step::Scan).is_some(),
        );
        let status = self.scan.stored();
        if !has_job {
            // One that is known to wait was checked before it joined the line.
            if status.state.is_some() && self.operator.queue(|queue| queue.is_waiting(&self.key)) {
                self.await_slot().await?;
            }
            let kind = self.definition(&name).await?;
            let spec = self.allowed_spec(&kind).await?;
            self.build(|builder| builder.scan_job(&spec, &kind, ""))?;
            self.await_slot().await?;
            self.create_scan_job(&spec, &kind).await?;
        } else if status.raw_result_type.is_none() {
            // Upstream's operator can create the Job and lose the status.
            let kind = self.definition(&name).await?;
            self.prepare(&kind).await?;
        }
        self.store(json!({"state": State::Scanning})).await?;
        let metrics = &self.operator.metrics;
        metrics.started.with_label_values(&[&name]).inc();
        if let Some(created) = self.scan.creation_timestamp() {
            metrics
                .waited
                .observe(Timestamp::now().duration_since(created.0).as_secs_f64());
        }
        Ok(())
    }

    async fn await_slot(&mut self) -> Flow {
        if self
            .scan
            .labels()
            .get(label::PRIORITY)
            .is_some_and(|text| text.parse::<i64>().is_err())
        {
            self.warn(
                "InvalidPriority",
                &format!("{} is not a whole number, and counts as 0", label::PRIORITY),
            );
        }
        if self
            .operator
            .queue(|queue| queue.request(&self.key, Ticket::of(&self.scan)))
        {
            return Ok(());
        }
        self.keeps_place = true;
        if self
            .scan
            .stored()
            .state
            .as_deref()
            .is_none_or(str::is_empty)
        {
            self.store(json!({"state": State::Init})).await?;
            self.inform(
                "Queued",
                "waiting for a slot under the limits in the operator's ConfigMap",
            );
        }
        Err(Stop::Pause)
    }

    async fn create_scan_job(&mut self, spec: &ScanSpec, kind: &Definition<ScanTypeSpec>) -> Flow {
        let (store, settings) = (&self.operator.store, self.operator.settings);
        self.check_store().await?;
        self.ensure_account(&accounts::LURKER).await?;
        self.prepare(kind).await?;
        let url = store
            .sign(
                Method::Put,
                &store.keys(&self.scan).raw,
                settings.scan_url_life,
            )
            .await;
        let url = url.map_err(outage)?;
        let job = self.build(|builder| builder.scan_job(spec, kind, &url))?;
        self.create(&Step::Scan, job).await?;

        let pod = kind
            .spec
            .job_template
            .as_ref()
            .and_then(|it| it.spec.as_ref()?.template.spec.as_ref());
        if pod
            .and_then(|pod| pod.containers.first()?.args.as_ref()?.first())
            .is_some()
        {
            self.warn(
                "ArgsIgnored",
                &format!(
                    "the args of scan type {} are ignored: put them in its command",
                    kind.name()
                ),
            );
        }
        Ok(())
    }

    /// Stores what a deletion needs to find the objects, before anything can be uploaded.
    async fn prepare(&mut self, kind: &Definition<ScanTypeSpec>) -> Flow {
        let result = ResultFile::of(kind).map_err(Stop::Fatal)?;
        self.add_finalizer().await?;
        let stored = self.scan.stored();
        let same_file = stored.raw_result_file.as_deref() == Some(result.name);
        if same_file && stored.raw_result_type.as_deref() == Some(result.format) {
            return Ok(());
        }
        let mut prepared = (*self.scan).clone();
        let status = prepared.status.get_or_insert_default();
        status.raw_result_file = Some(result.name.to_owned());
        status.raw_result_download_link.take_if(|_| !same_file);
        let mut status = self.links(&prepared).await?;
        status["state"] = json!(State::Init);
        status["rawResultType"] = json!(result.format);
        status["rawResultFile"] = json!(result.name);
        self.store(status).await
    }

    pub(super) async fn await_scanner(&mut self) -> Flow {
        let job = self.follow(&Step::Scan).await?;
        let store = &self.operator.store;
        match self.presence(&store.keys(&self.scan).raw).await? {
            Presence::Present => self.store(json!({"state": State::ScanCompleted})).await,
            Presence::Absent => Err(Stop::Fatal(format!(
                "Job {job} succeeded, but the scanner's result is not in the store: see the log of its lurker"
            ))),
            Presence::Denied => Err(self.refused(
                "use the S3 store",
                "it denies reading the scanner's result".into(),
            )),
        }
    }

    pub(super) async fn start_parser(&mut self) -> Flow {
        if self.job(&Step::Parse).is_none() {
            self.move_raw_result().await?;
            self.launch(&Step::Parse).await?;
        }
        self.store(json!({"state": State::Parsing})).await
    }

    /// Moves a result that lies where the parser will write. Upstream's operator and our first
    /// release have a result named `findings.json` uploaded there.
    async fn move_raw_result(&mut self) -> Flow {
        let store = &self.operator.store;
        let (old, new) = (store.keys(&self.scan), store.new_raw_key(&self.scan));
        if old.raw != old.findings {
            return Ok(());
        }
        self.confirm().await?;
        store.copy(&old.raw, &new).await.map_err(outage)?;
        let mut moved = (*self.scan).clone();
        moved
            .status
            .get_or_insert_default()
            .raw_result_download_link = None;
        let links = self.links(&moved).await?;
        self.store(links).await?;
        store.delete(&old.raw).await.map_err(outage)
    }

    pub(super) async fn await_parser(&mut self) -> Flow {
        let job = self.follow(&Step::Parse).await?;
        let store = &self.operator.store;
        let keys = store.keys(&self.scan);
        match self.presence(&keys.findings).await? {
            Presence::Present => self.store(json!({"state": State::ParseCompleted})).await,
            Presence::Denied if self.presence(&keys.raw).await? == Presence::Denied => {
                Err(self.refused("use the S3 store", "it denies reading the findings".into()))
            }
            _ => Err(Stop::Fatal(format!(
                "Job {job} succeeded, but the parser uploaded no findings: see its log"
            ))),
        }
    }

    pub(super) async fn finish(&mut self) -> Flow {
        self.store(json!({"state": State::Done, "finishedAt": Time(Timestamp::now())}))
            .await?;
        self.operator
            .metrics
            .done
            .with_label_values(&[&self.scan.spec.scan_type])
            .inc();
        tracing::info!("the Scan is done");
        Ok(())
    }

    pub(super) async fn fail(&mut self, reason: &str) -> Flow {
        let reason = text::quotable(reason);
        let mut plan = self
            .scan
            .stored()
            .ordered_hook_statuses
            .clone()
            .unwrap_or_default();
        for hook in plan
            .iter_mut()
            .flatten()
            .filter(|hook| hook.is_unfinished())
        {
            hook.state = HookState::Cancelled;
        }
        plan.extend(
            self.select_hooks(Occasion::Failure)
                .await?
                .unwrap_or_default(),
        );
        self.store(json!({
            "state": State::Errored,
            "errorDescription": reason,
            "finishedAt": Time(Timestamp::now()),
            "orderedHookStatuses": Some(plan).filter(|plan| !plan.is_empty()),
        }))
        .await?;
        self.operator
            .metrics
            .errored
            .with_label_values(&[&self.scan.spec.scan_type])
            .inc();
        self.warn("Errored", &reason);
        tracing::info!(reason, "the Scan has failed");
        Ok(())
    }
}
