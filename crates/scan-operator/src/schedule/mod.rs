//! Creates a ScheduledScan's Scans, and prunes them.

mod cron;
mod plan;
mod run;

use std::{cmp::Reverse, sync::Arc, time::Duration};

use ctrl_common::{Failure, Key, Next};
use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    api::{
        FindingStats, Scan, ScanTypeSpec, ScheduledScan, ScheduledScanStatus, State, annotation,
        controller,
    },
    cascade::Cascade,
    definitions::Scope,
    index::Owned,
    operator::Operator,
    scan::is_gone,
};

/// Timers do not follow a step of the wall clock, so none is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// What a ScheduledScan needs to know of one of its Scans.
#[derive(Debug, PartialEq)]
pub struct Child {
    pub parent_name: String,
    parent_uid: String,
    name: String,
    uid: String,
    created: Option<Timestamp>,
    /// Done or Errored.
    outcome: Option<State>,
    is_at_rest: bool,
    is_deleted: bool,
    cascades: bool,
    findings: Option<FindingStats>,
    follows: Option<String>,
}

impl Child {
    pub fn of(scan: &Scan) -> Option<Self> {
        let (parent_uid, parent_name) = controller(&scan.metadata, "ScheduledScan")?;
        Some(Self {
            parent_name: parent_name.to_owned(),
            parent_uid: parent_uid.to_owned(),
            name: scan.name_any(),
            uid: scan.uid().to_owned(),
            created: scan.creation_timestamp().map(|time| time.0),
            outcome: Some(scan.state()).filter(|state| state.is_finished()),
            is_at_rest: scan.is_at_rest(),
            is_deleted: scan.metadata.deletion_timestamp.is_some(),
            cascades: scan.spec.cascades.is_some(),
            findings: scan.stored().findings.clone(),
            follows: scan.annotations().get(annotation::FOLLOWS).cloned(),
        })
    }
}

impl Owned for Child {
    fn owner_uid(&self) -> &str {
        &self.parent_uid
    }
}

struct Pass {
    operator: &'static Operator,
    key: Key,
    schedule: Arc<ScheduledScan>,
    /// The newest first.
    children: Vec<Arc<Child>>,
}

pub async fn reconcile(
    operator: &'static Operator,
    schedule: Arc<ScheduledScan>,
) -> Result<Next, Failure> {
    if schedule.metadata.deletion_timestamp.is_some() {
        return Ok(Next::OnChange);
    }
    let mut children = operator
        .children
        .owned_by(schedule.metadata.uid.as_deref().unwrap_or_default());
    children.sort_by_cached_key(|child| Reverse((child.created, child.name.clone())));
    let mut pass = Pass {
        operator,
        key: Key::of(&*schedule),
        schedule,
        children,
    };
    pass.summarize().await?;
    let tidied = pass.unmark_recorded().await.and(pass.prune().await);
    let next = if pass.schedule.spec.suspend {
        Next::OnChange
    } else {
        pass.run_if_due().await?
    };
    tidied.map(|()| next)
}

impl Pass {
    fn status(&self) -> ScheduledScanStatus {
        self.schedule.status.clone().unwrap_or_default()
    }

    async fn summarize(&mut self) -> Result<(), Failure> {
        let newest = self
            .children
            .iter()
            .find(|child| child.outcome == Some(State::Done));
        let stored = self.status().findings;
        let Some(newest) = newest.filter(|newest| newest.findings != stored) else {
            return Ok(());
        };
        // A merge patch keeps what it does not mention. The other fields are null when absent.
        let mut findings = json!(newest.findings);
        if let Some(Value::Object(categories)) = findings.get_mut("categories") {
            for old in stored
                .and_then(|stored| stored.categories)
                .unwrap_or_default()
                .into_keys()
            {
                categories.entry(old).or_insert(Value::Null);
            }
        }
        self.store(json!({"findings": findings})).await
    }

    async fn prune(&self) -> Result<(), Failure> {
        let (spec, position) = (&self.schedule.spec, Some(self.position()));
        for (outcome, limit) in [
            (State::Done, spec.successful_jobs_history_limit.unwrap_or(3)),
            (State::Errored, spec.failed_jobs_history_limit.unwrap_or(1)),
        ] {
            let ended = self
                .children
                .iter()
                .filter(|child| child.outcome == Some(outcome) && !child.is_deleted);
            for child in ended.skip(limit.try_into().unwrap_or(0)) {
                // A child whose run is not in the status yet is the only proof of that run.
                if !child.is_at_rest || child.follows == position {
                    continue;
                }
                let cascade =
                    self.operator
                        .cascade_of(self.key.namespace(), &child.uid, child.cascades);
                if cascade.await? != Cascade::Running {
                    self.delete(child)
                        .await
                        .map_err(Failure::retry("delete an old Scan"))?;
                }
            }
        }
        Ok(())
    }

    async fn run_if_due(&mut self) -> Result<Next, Failure> {
        let now = Timestamp::now();
        let due = plan::due(
            &self.schedule,
            self.operator.settings.flags.schedule_spread,
            now,
        )?;
        let hash = self.type_hash().await?;
        let stored = self
            .status()
            .scan_type_hash
            .filter(|stored| Some(stored) != hash.as_ref() && hash.is_some());
        if due.at <= now {
            return self.run(due.slot, hash, false).await;
        }
        match stored {
            Some(stored) if plan::is_ours(&stored) => return self.run(now, hash, true).await,
            Some(_) => self.store(json!({"scanTypeHash": hash})).await?,
            None => {}
        }
        Ok(Next::After(
            now.duration_until(due.at).unsigned_abs().min(LONGEST_SLEEP),
        ))
    }

    /// `None` unless a change of the type causes a run.
    async fn type_hash(&self) -> Result<Option<String>, Failure> {
        let spec = &self.schedule.spec;
        if !spec.retrigger_on_scan_type_change {
            return Ok(None);
        }
        let (client, name) = (self.operator.context.client(), &spec.scan_spec.scan_type);
        let scope = Scope {
            client,
            namespace: self.key.namespace(),
            mode: spec.scan_spec.resource_mode,
        };
        match scope
            .get(name)
            .await
            .map_err(Failure::retry("read the scan type"))?
        {
            Some(kind) => Ok(Some(plan::type_hash(&kind))),
            None => Err(Failure::Wait {
                what: crate::text::quotable(&scope.describe::<ScanTypeSpec>(name)),
            }),
        }
    }

    /// Names the status that a run follows. Every run changes it.
    fn position(&self) -> String {
        let status = self.status();
        let last = status.last_schedule_time.map(|time| time.0.to_string());
        [self.schedule.uid(), last, status.scan_type_hash]
            .map(Option::unwrap_or_default)
            .join("/")
    }

    async fn store(&mut self, status: Value) -> Result<(), Failure> {
        let patch = json!({"metadata": {"resourceVersion": self.schedule.resource_version()}, "status": status});
        let api = self.operator.api::<ScheduledScan>(self.key.namespace());
        let stored = api
            .patch_status(
                self.key.name(),
                &PatchParams::default(),
                &Patch::Merge(patch),
            )
            .await;
        self.schedule =
            Arc::new(stored.map_err(Failure::retry("store the ScheduledScan's status"))?);
        Ok(())
    }

    async fn delete(&self, child: &Child) -> kube::Result<()> {
        let only = Preconditions {
            uid: Some(child.uid.clone()),
            resource_version: None,
        };
        let params = DeleteParams::background().preconditions(only);
        match self
            .operator
            .api::<Scan>(self.key.namespace())
            .delete(&child.name, &params)
            .await
        {
            Err(error) if !is_gone(&error) => Err(error),
            _ => Ok(()),
        }
    }

    fn inform(&self, reason: &str, note: &str) {
        self.operator
            .context
            .events()
            .normal(&self.schedule.object_ref(&()), reason, note);
    }
}
