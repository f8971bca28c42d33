//! Creates the Scan for one due run, once.

use std::{sync::Arc, time::Duration};

use ctrl_common::{Failure, Next, describe};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{Child, Pass};
use crate::{
    api::{ConcurrencyPolicy, Scan, ScheduledScan, annotation, controlled_by, label},
    scan::is_gone,
    text,
};

/// A watch should wake the schedule sooner.
const RECHECK: Next = Next::After(Duration::from_secs(30));

impl Pass {
    pub(super) async fn run(
        &mut self,
        slot: Timestamp,
        hash: Option<String>,
        is_retrigger: bool,
    ) -> Result<Next, Failure> {
        let Some(live) = self.confirmed().await? else {
            return Ok(RECHECK);
        };
        let (children, position) = (self.live_children().await?, Some(self.position()));
        let name = match children.iter().find(|child| child.follows == position) {
            Some(created_before) => created_before.name.clone(),
            None if self.make_room(&children).await? => {
                self.create(slot, &live.data["spec"]["scanSpec"]).await?
            }
            None => return Ok(RECHECK),
        };
        self.store(json!({"lastScheduleTime": Time(Timestamp::now()), "scanTypeHash": hash}))
            .await?;
        tracing::info!(scan = name, "started a run");
        if is_retrigger {
            self.inform(
                "Retriggered",
                &format!("the scan type has changed: created Scan {name}"),
            );
        }
        Ok(RECHECK)
    }

    /// Takes the mark off the Scans whose runs the status has. A user may set the status back to
    /// the same time, and means another run by that.
    pub(super) async fn unmark_recorded(&self) -> Result<(), Failure> {
        let position = self.position();
        let is_recorded =
            |child: &&Arc<Child>| child.follows.as_ref().is_some_and(|it| *it != position);
        let recorded = Vec::from_iter(self.children.iter().filter(is_recorded));
        if recorded.is_empty() || self.confirmed().await?.is_none() {
            return Ok(());
        }
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::FOLLOWS: null}}}));
        let (api, params) = (self.untyped::<Scan>(), PatchParams::default());
        for child in recorded {
            if let Err(error) = api.patch(&child.name, &params, &patch).await
                && !is_gone(&error)
            {
                return Err(Failure::retry("update the new Scan")(error));
            }
        }
        Ok(())
    }

    /// The schedule, unless the cache lags. Untyped, so that a child gets the spec as it was written.
    async fn confirmed(&self) -> Result<Option<DynamicObject>, Failure> {
        let api = self.untyped::<ScheduledScan>();
        let live = api.get_opt(self.key.name()).await;
        let live = live.map_err(Failure::retry("read the ScheduledScan"))?;
        Ok(live.filter(|live| live.resource_version() == self.schedule.resource_version()))
    }

    /// Ours as the server has them, and those without our label as the cache has them.
    async fn live_children(&self) -> Result<Vec<Arc<Child>>, Failure> {
        let uid = self.schedule.uid().unwrap_or_default();
        let params = ListParams::default().labels(&format!("{}={uid}", label::SCHEDULE_UID));
        let listed = self
            .operator
            .api::<Scan>(self.key.namespace())
            .list(&params)
            .await;
        let listed = listed.map_err(Failure::retry("list the Scans"))?;
        let mut children: Vec<_> = listed
            .iter()
            .filter_map(Child::of)
            .filter(|child| child.parent_uid == uid)
            .map(Arc::new)
            .collect();
        for cached in &self.children {
            if !children.iter().any(|child| child.uid == cached.uid) {
                children.push(cached.clone());
            }
        }
        Ok(children)
    }

    /// Applies the concurrency policy, and says whether the run may start.
    async fn make_room(&self, children: &[Arc<Child>]) -> Result<bool, Failure> {
        for child in children.iter().filter(|child| child.outcome.is_none()) {
            match self.schedule.spec.concurrency_policy {
                Some(ConcurrencyPolicy::Forbid) => {
                    self.inform(
                        "ConcurrencyPolicyBlocks",
                        &format!("the run waits for Scan {} to finish", child.name),
                    );
                    return Ok(false);
                }
                Some(ConcurrencyPolicy::Replace) if !child.is_deleted => {
                    if let Err(error) = self.delete(child).await {
                        let note =
                            format!("cannot delete Scan {}: {}", child.name, describe(&error));
                        self.operator.context.events().warning(
                            &self.schedule.object_ref(&()),
                            "JobDeletionFailed",
                            &note,
                        );
                        return Err(Failure::retry("delete the unfinished Scan")(error));
                    }
                    self.inform(
                        "JobReplaced",
                        &format!("deleted the unfinished Scan {}", child.name),
                    );
                }
                _ => {}
            }
        }
        Ok(true)
    }

    async fn create(&self, slot: Timestamp, spec: &Value) -> Result<String, Failure> {
        const STEP: &str = "create the Scan";
        let (api, position) = (self.untyped::<Scan>(), self.position());
        let mut scan =
            DynamicObject::new("", &ApiResource::erase::<Scan>(&())).data(json!({"spec": spec}));
        scan.metadata.owner_references = Some(controlled_by(&*self.schedule));
        scan.labels_mut().extend(self.schedule.labels().clone());
        scan.labels_mut().insert(
            label::SCHEDULE_UID.into(),
            self.schedule.uid().unwrap_or_default(),
        );
        let annotations = self.schedule.annotations().clone().into_iter();
        let handed_down = annotations
            .filter(|(key, _)| key.contains("securecodebox.io/") || key.starts_with("flotilla/"));
        scan.annotations_mut()
            .extend(handed_down.chain([(annotation::FOLLOWS.into(), position.clone())]));

        let stem = self.key.name();
        let stem = stem[..stem.floor_char_boundary(240)].trim_end_matches(['.', '-']);
        // A schedule that was set back can come upon the name of an older run.
        for second in (slot.as_second().max(0)..).take(1000) {
            let name = format!("{stem}-{second}");
            scan.metadata.name = Some(name.clone());
            match api.create(&PostParams::default(), &scan).await {
                Ok(_) => return Ok(name),
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    let holder = api.get(&name).await.map_err(Failure::retry(STEP))?;
                    if holder.annotations().get(annotation::FOLLOWS) == Some(&position) {
                        return Ok(name);
                    }
                }
                Err(error) => {
                    return Err(Failure::Retry {
                        step: STEP,
                        cause: text::quotable(&describe(&error)),
                    });
                }
            }
        }
        Err(Failure::Retry {
            step: STEP,
            cause: "its name and the next thousand are taken".into(),
        })
    }

    fn untyped<K: Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        let client = self.operator.context.client().clone();
        Api::namespaced_with(client, self.key.namespace(), &ApiResource::erase::<K>(&()))
    }
}
