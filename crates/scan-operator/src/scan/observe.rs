//! What a reconcile knows about a Scan: the stores' view, and the answers to the calls made so far.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use ctrl_common::{Cluster, Failure, Key, Meta, describe};
use jiff::Timestamp;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::ListParams;

use super::{
    Scans, counts,
    plan::{Log, Wait},
};
use crate::{
    admission,
    api::*,
    cascade::{self, Cascade},
    config::Config,
    definitions::Scope,
    job::{
        Step,
        guard::Found,
        shape::Builder,
        verdict::cause,
        view::{End, JobView, PodView},
    },
    run::Run,
    s3::{Keys, Presence},
    schedule::health,
    settings::Settings,
    watches::{JOBS_BY_SCAN, PAGE, PODS_BY_JOB, SCANS_BY_PARENT, UNPAGED},
};

pub const CHECK_SECRET: &str = "check a Secret of the scan pod";

pub struct Observed<'a> {
    pub key: Key,
    /// Each of our writes replaces the Scan with the server's reply.
    pub scan: &'a mut Scan,
    pub settings: &'a Settings,
    pub config: Arc<Config>,
    /// The shard in which this reconcile runs, and the number of shards.
    pub shard: (usize, usize),
    pub jobs: Jobs,
    /// The watched pods, by their Job's UID.
    pub pods: HashMap<String, Vec<Arc<PodView>>>,
    /// The watched Scans that this one owns.
    pub cascaded: Vec<Arc<Scan>>,
    /// The older cascaded Scan that this one duplicates.
    pub original: Option<Arc<Scan>>,
    /// The Scan waits in the queue for a slot.
    pub is_in_line: bool,
    /// Until when the Scan's TTL waits for its schedule to record the run.
    pub unrecorded_until: Option<Timestamp>,
    pub memory: Memory,
    pub answers: Answers,
    /// The outcome of [`Read::Jobs`], which replaces `jobs`.
    pub listed_jobs: Option<Result<(), Failure>>,
    /// S3 has answered in this reconcile.
    pub s3_is_up: bool,
    /// The server has confirmed this version of the Scan in this reconcile.
    pub is_confirmed: bool,
    /// This reconcile has changed the Scan.
    pub has_written: bool,
    pub blocks: Vec<(Option<Step>, Block)>,
    /// The first call that failed. The reconcile does what else it can, and then ends with this.
    pub failure: Option<Failure>,
}

/// What is remembered of a Scan between reconciles. Losing it only makes waits longer.
#[derive(Default)]
pub struct Memory {
    uid: String,
    pub waits: Vec<(Wait, Instant)>,
    /// Why a Job's pod last failed, by the Job's UID. The pod can be gone when the Job fails.
    pub causes: HashMap<String, String>,
    /// The UIDs of Jobs whose finalizer we have removed, though the watch still shows it.
    pub released: Vec<String>,
    /// The logs that we have set out to keep, each with the number of tries that it has left.
    pub logs: Vec<(Log, u8)>,
}

/// A read that costs a call.
#[derive(Debug)]
pub enum Read {
    ScanType,
    Parser,
    Hook(String),
    Hooks,
    Secrets(BTreeSet<String>),
    /// Whether S3 has this key.
    Object(String),
    /// All the Scan's Jobs, as the server has them.
    Jobs,
    /// The Jobs that carry the Scan's UID as a label, which are cheaper to list.
    LabelledJobs,
    /// The pods of the Job with this UID, as the server has them.
    Pods(String),
    /// The counts of the findings in the store.
    Counts,
    Cascade,
}

type Jobs = Vec<Arc<JobView>>;
type Secrets = BTreeMap<String, Found>;
/// The outer error is a failed call. The inner one says why the thing cannot be had.
pub type Lookup<T> = Result<Result<T, String>, Failure>;

/// The answer to each [`Read`] that has been made since the status was last stored.
#[derive(Default)]
pub struct Answers {
    pub scan_type: Option<Lookup<ScanTypeDefinition>>,
    pub parser: Option<Lookup<Definition<ParseDefinitionSpec>>>,
    pub hook: HashMap<String, Lookup<Definition<HookSpec>>>,
    pub hooks: Option<Lookup<Vec<Definition<HookSpec>>>>,
    pub secrets: Option<Lookup<Secrets>>,
    pub objects: HashMap<String, Result<Presence, Failure>>,
    pub labelled_jobs: Option<Result<Jobs, Failure>>,
    pub pods: HashMap<String, Vec<Arc<PodView>>>,
    pub counts: Option<Lookup<FindingStats>>,
    pub cascade: Option<Result<Cascade, Failure>>,
}

/// Why an action did not go through. The next plan decides what follows from that.
#[derive(PartialEq)]
pub enum Block {
    /// A call has failed, or the plan has asked for a pause.
    Paused,
    /// The Scan or its Job has changed since it was read.
    Outdated,
    NoSlot,
    AccountForbidden(String),
    /// Holds the HTTP status and the server's reason.
    JobRejected(u16, String),
    NamesTaken,
}

impl Observed<'_> {
    /// The step's latest attempt.
    pub fn job(&self, step: &Step) -> Option<&Arc<JobView>> {
        // Upstream's operator can have made several, of which one that is still at work counts.
        let of_step = self.jobs.iter().filter(|job| job.step == *step);
        of_step.max_by_key(|job| (job.attempt, job.end.is_none(), &job.name))
    }

    pub fn block(&self, step: Option<&Step>) -> Option<&Block> {
        let found = self.blocks.iter().find(|it| it.0.as_ref() == step);
        found.map(|(_, block)| block)
    }

    pub fn has_met(&self, block: &Block) -> bool {
        self.blocks.iter().any(|it| it.1 == *block)
    }

    pub fn has_changed_shard(&self) -> bool {
        let (shard, count) = self.shard;
        self.has_written && admission::group(&self.key, self.scan).shard(count) != shard
    }

    pub fn keys(&self) -> Keys {
        Keys::of(self.scan, &self.settings.store)
    }

    pub fn builder(&self) -> Builder<'_> {
        Builder {
            scan: self.scan,
            settings: self.settings,
            config: &self.config,
        }
    }
}

/// Gathers what costs no call.
pub fn stores<'a>(scans: &Scans, scan: &'a mut Scan) -> Observed<'a> {
    let (key, uid, count) = (Key::of(scan), scan.id(), scans.context.shards().count());
    let jobs = scans.stores.jobs.find(&JOBS_BY_SCAN, &scan.local_key(uid));
    let memory = scans.memories.lock().remove(&key);
    let mut memory = memory.filter(|it| it.uid == uid).unwrap_or_default();
    uid.clone_into(&mut memory.uid);
    let is_shown = |uid: &String| jobs.iter().any(|it| it.uid == *uid && !it.is_protected);
    memory.released.retain(|uid| !is_shown(uid));
    let mut seen = Observed {
        unrecorded_until: unrecorded_until(scans, scan),
        cascaded: scans
            .stores
            .scans
            .find(&SCANS_BY_PARENT, &scan.local_key(uid)),
        original: cascade::original(&scans.stores.scans, scan),
        shard: (admission::group(&key, scan).shard(count), count),
        is_in_line: scans.admission.is_in_line(&key),
        config: scans.config.lock().clone().unwrap_or_default(),
        settings: scans.settings,
        key,
        scan,
        jobs,
        memory,
        pods: HashMap::new(),
        answers: Answers::default(),
        listed_jobs: None,
        s3_is_up: false,
        is_confirmed: false,
        has_written: false,
        blocks: Vec::new(),
        failure: None,
    };
    watched_pods(scans, &mut seen);
    seen
}

fn unrecorded_until(scans: &Scans, scan: &Scan) -> Option<Timestamp> {
    scan.spec
        .ttl_seconds_after_finished
        .and(scan.finished_at())?;
    let stores = &scans.stores;
    let top = cascade::above(&stores.scans, scan).pop();
    let top = top.unwrap_or_else(|| Arc::new(scan.clone()));
    let schedule = stores.schedules.get(&top.local_key(top.schedule()?.1))?;
    health::unrecorded_until(
        &schedule,
        &[Run::watched(&stores.scans, top)],
        Timestamp::now(),
    )
}

fn watched_pods(scans: &Scans, seen: &mut Observed) {
    let is_open = |job: &&Arc<JobView>| !matches!(job.end, Some(End::Complete));
    for job in seen.jobs.iter().filter(is_open) {
        let pods = scans
            .stores
            .pods
            .find(&PODS_BY_JOB, &seen.scan.local_key(&job.uid));
        let cause = cause(job, &pods).map(|cause| (job.uid.clone(), cause));
        seen.memory.causes.extend(cause);
        seen.pods.insert(job.uid.clone(), pods);
    }
}

/// Makes one read, and keeps its answer.
pub async fn read(scans: &Scans, seen: &mut Observed<'_>, read: Read) {
    let (scan, namespace, answers) = (&*seen.scan, seen.key.namespace(), &mut seen.answers);
    let scope = Scope::new(&scans.context, namespace, &scan.spec);
    let cluster = scans.context.cluster();
    let select = |selector: &str, page| ListParams::default().labels(selector).limit(page);
    let note = |failure: &Failure| _ = seen.failure.get_or_insert_with(|| failure.clone());
    match read {
        Read::ScanType => {
            let found = definition(scope, &scan.spec.scan_type).await;
            answers.scan_type = Some(found.inspect_err(note));
        }
        Read::Parser => {
            let format = scan.stored().raw_result_type.as_deref().unwrap_or_default();
            answers.parser = Some(definition(scope, format).await.inspect_err(note));
        }
        Read::Hook(name) => {
            let found = definition(scope, &name).await;
            answers.hook.insert(name, found.inspect_err(note));
        }
        Read::Hooks => {
            let listed = scope.list().await.map(Ok);
            let listed = listed.or_else(|error| unreadable(scope, "the hooks", error));
            answers.hooks = Some(listed.inspect_err(note));
        }
        Read::Secrets(names) => {
            answers.secrets = Some(secrets(cluster, scan, names).await.inspect_err(note));
        }
        Read::Object(key) => {
            let presence = scans.bucket.presence(&key).await;
            seen.s3_is_up |= presence.is_ok();
            answers.objects.insert(key, presence.inspect_err(note));
        }
        Read::Jobs => {
            let listed = live_jobs(cluster, scan, select(label::JOB_TYPE, PAGE)).await;
            seen.listed_jobs = Some(listed.inspect_err(note).map(|jobs| seen.jobs = jobs));
            watched_pods(scans, seen);
        }
        Read::LabelledJobs => {
            let selector = format!("{}={}", label::SCAN_UID, scan.id());
            let listed = live_jobs(cluster, scan, select(&selector, UNPAGED)).await;
            answers.labelled_jobs = Some(listed.inspect_err(note));
        }
        Read::Pods(job) => {
            let params = select(
                &format!("batch.kubernetes.io/controller-uid={job}"),
                UNPAGED,
            );
            let mut pods = Vec::new();
            let keep = |pod: Pod| pods.extend(PodView::of(&pod).map(Arc::new));
            if scans.stores.pods.is_current() {
                // The pods only add detail to the report of a failure, so a failed list is ignored.
                let _ = cluster.for_each(Some(namespace), params, keep).await;
            }
            answers.pods.insert(job, pods);
        }
        Read::Counts => {
            let key = Keys::of(scan, &scans.settings.store).findings;
            answers.counts = Some(counts::read(&scans.bucket, &key).await.inspect_err(note));
        }
        Read::Cascade => {
            let cascade = cascade::below(cluster, &scans.stores.scans, scan).await;
            answers.cascade = Some(cascade.inspect_err(note));
        }
    }
}

async fn definition<S: DefinitionSpec>(scope: Scope<'_>, name: &str) -> Lookup<Definition<S>> {
    let what = scope.describe::<S>(name);
    let missing = || format!("{what} does not exist: install it, or correct the name");
    let found = scope.get(name).await.map(|found| found.ok_or_else(missing));
    found.or_else(|error| unreadable(scope, &what, error))
}

/// A definition counts as missing if it is malformed, or if its optional kind is not served to us.
fn unreadable<T>(scope: Scope, what: &str, error: kube::Error) -> Lookup<T> {
    let is_optional = scope.mode == ResourceMode::ClusterWide;
    match &error {
        kube::Error::SerdeError(_) => {}
        kube::Error::Api(status) if is_optional && matches!(status.code, 403 | 404) => {}
        _ => return Err(Failure::during("read a definition")(error)),
    }
    let cause = describe(&error);
    Ok(Err(format!("the operator cannot read {what}: {cause}")))
}

async fn secrets(cluster: &Cluster, scan: &Scan, names: BTreeSet<String>) -> Lookup<Secrets> {
    let mut secrets = BTreeMap::new();
    for name in names {
        match cluster.get(&scan.local_key(&name)).await {
            Ok(secret) => secrets.insert(name, secret.as_ref().map_or(Found::Missing, Found::of)),
            Err(failure) if failure.code() == Some(403) => return Ok(Err(failure.cause().into())),
            Err(failure) => return Err(Failure::retry(CHECK_SECRET, failure.cause())),
        };
    }
    Ok(Ok(secrets))
}

async fn live_jobs(cluster: &Cluster, scan: &Scan, params: ListParams) -> Result<Jobs, Failure> {
    let (namespace, mut jobs) = (scan.metadata.namespace.as_deref(), Vec::new());
    let keep = |job: Job| {
        let own = JobView::of(&job).filter(|job| job.scan_uid == scan.id());
        jobs.extend(own.map(Arc::new));
    };
    cluster.for_each(namespace, params, keep).await?;
    Ok(jobs)
}
