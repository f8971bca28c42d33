//! Each row gives a Scan, what has been observed and a time, and expects a plan in words.

mod end;
mod hooks;
mod logs;
mod retry;
mod start;
mod steps;

use std::{collections::HashMap, sync::LazyLock, time::Instant};

use ctrl_common::Key;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::*;
use crate::{
    api::Scan,
    fixtures::{changed, scan},
    job::view::PodView,
    settings::{Settings, tests::settings},
};

const RAW: &str = "scan-uid-1/out.xml";
const FINDINGS: &str = "scan-uid-1/findings.json";
/// The backup for the hook `writer`.
static BACKUP: LazyLock<String> =
    LazyLock::new(|| format!("scan-uid-1/backup-{:016x}.json", text::hash(&["writer"])));
const FINALIZER: &str = "s3.storage.securecodebox.io/scan-files";

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| settings(&[]).unwrap());
/// The instant of second 0.
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

fn time(second: u64) -> Timestamp {
    "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs(second)
}

/// A link to `key` that was signed at second 0.
fn link(key: &str, life: u32) -> String {
    format!("https://store.test/results/{key}?X-Amz-Date=20260101T000000Z&X-Amz-Expires={life}")
}

fn outage() -> Failure {
    Failure::retry("call", "it is down")
}

fn named<T: DeserializeOwned>(name: &str, spec: Value) -> T {
    changed(json!({"metadata": {"name": name}}), json!({"spec": spec}))
}

type Edit = Arc<dyn Fn(&mut Observed)>;

#[derive(Clone)]
struct Case {
    scan: Scan,
    edits: Vec<Edit>,
    second: u64,
}

impl Case {
    /// A Scan that was just created.
    fn new() -> Self {
        Self {
            scan: scan(json!({})),
            edits: Vec::new(),
            second: 0,
        }
    }

    /// A Scan that we have prepared and brought to this state.
    fn in_state(state: &str) -> Self {
        let status = json!({"state": state, "rawResultType": "xml", "rawResultFile": "out.xml"});
        Self::new().scan(json!({"metadata": {"finalizers": [FINALIZER]}, "status": status}))
    }

    fn scan(&self, changes: Value) -> Self {
        Self {
            scan: changed(json!(self.scan), changes),
            ..self.clone()
        }
    }

    fn at(&self, second: u64) -> Self {
        Self {
            second,
            ..self.clone()
        }
    }

    fn with(&self, edit: impl Fn(&mut Observed) + 'static) -> Self {
        let mut case = self.clone();
        case.edits.push(Arc::new(edit));
        case
    }

    /// Adds our first attempt of `scanner`, `parser` or the hook of this name. No pod of it runs.
    fn job(&self, name: &str, changes: Value) -> Self {
        let owner = json!({"apiVersion": "v1", "kind": "Scan", "name": "web", "uid": "uid-1", "controller": true});
        let labels = json!({"securecodebox.io/job-type": name, "securecodebox.io/hook-name": name});
        let metadata = json!({
            "name": name, "uid": name, "resourceVersion": "7", "ownerReferences": [owner],
            "labels": labels, "annotations": {"flotilla/attempt": "1"},
        });
        let spec = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
        let job = changed(json!({"metadata": metadata, "spec": spec}), changes);
        let job = Arc::new(JobView::of(&job).unwrap());
        self.with(move |seen| seen.jobs.push(job.clone()))
    }

    /// Adds a Job that has the condition `Complete` or `Failed`.
    fn ended(&self, name: &str, condition: &str) -> Self {
        self.job(name, ended(condition))
    }

    fn object(&self, key: &'static str, presence: Result<Presence, Failure>) -> Self {
        self.with(move |seen| {
            seen.s3_is_up |= presence.is_ok();
            seen.answers.objects.insert(key.into(), presence.clone());
        })
    }

    /// The wait began at second 0.
    fn waiting(&self, wait: Wait) -> Self {
        self.with(move |seen| seen.memory.waits.push((wait.clone(), *START)))
    }

    fn block(&self, step: Option<Step>, block: fn() -> Block) -> Self {
        self.with(move |seen| seen.blocks.push((step.clone(), block())))
    }

    /// The hooks have been listed, and there are none.
    fn no_hooks(&self) -> Self {
        self.with(|seen| seen.answers.hooks = Some(Ok(Ok(Vec::new()))))
    }

    /// The findings in the store have been counted, and all are of this category.
    fn counted(&self, category: &'static str) -> Self {
        let counts = json!({"count": 1, "categories": {category: 1}});
        self.with(move |seen| {
            seen.answers.counts = Some(Ok(Ok(changed(json!({}), counts.clone()))))
        })
    }

    /// The log that the plan asks for has been kept.
    fn log_kept(&self) -> Self {
        if let Plan::Act(_, mut actions) = self.plan()
            && let Some(Action::KeepLog(log)) = actions.pop()
        {
            return self.with(move |seen| seen.memory.logs.push((log.clone(), 0)));
        }
        self.clone()
    }

    fn plan(&self) -> Plan {
        let mut scan = self.scan.clone();
        let mut seen = Observed {
            key: Key::of(&scan),
            scan: &mut scan,
            settings: &SETTINGS,
            config: Arc::default(),
            shard: (0, 1),
            jobs: Vec::new(),
            pods: HashMap::new(),
            cascaded: Vec::new(),
            original: None,
            is_in_line: false,
            unrecorded_until: None,
            memory: Default::default(),
            answers: Default::default(),
            listed_jobs: None,
            s3_is_up: false,
            is_confirmed: false,
            has_written: false,
            blocks: Vec::new(),
            failure: None,
        };
        self.edits.iter().for_each(|edit| edit(&mut seen));
        let instant = *START + Duration::from_secs(self.second);
        plan(
            &seen,
            Now {
                time: time(self.second),
                instant,
            },
        )
    }
}

fn exit(code: i32) -> Value {
    json!({"terminated": {"exitCode": code}})
}

fn ended(condition: &str) -> Value {
    json!({"status": {"conditions": [{"type": condition, "status": "True", "reason": "Why"}]}})
}

/// A pod whose containers `main` and `lurker` have these states.
fn pod(restart_policy: &str, main: Value, lurker: Value) -> Vec<Arc<PodView>> {
    let owner =
        json!({"apiVersion": "v1", "kind": "Job", "name": "j", "uid": "j", "controller": true});
    let statuses = json!([{"name": "main", "state": main}, {"name": "lurker", "state": lurker}]);
    let spec = json!({"restartPolicy": restart_policy, "containers": []});
    let base = json!({"metadata": {"ownerReferences": [owner]}, "spec": spec});
    let pod = changed(base, json!({"status": {"containerStatuses": statuses}}));
    vec![Arc::new(PodView::of(&pod).unwrap())]
}

#[track_caller]
fn check<const ROWS: usize>(rows: [(&str, Case, &str); ROWS]) {
    let wrong = rows.iter().filter_map(|(name, case, expected)| {
        let planned = words(&case.plan());
        (planned != *expected)
            .then(|| format!("{name}:\n  planned  {planned}\n  expected {expected}\n"))
    });
    let wrong = String::from_iter(wrong);
    assert!(wrong.is_empty(), "\n{wrong}");
}

fn words(plan: &Plan) -> String {
    let list = |actions: &[Action]| Vec::from_iter(actions.iter().map(word)).join(", ");
    match plan {
        Plan::Read(read) => format!("read {read:?}").replace('"', ""),
        Plan::Act(None, actions) => list(actions),
        Plan::Act(Some(step), actions) => format!("for {step}: {}", list(actions)),
        Plan::Wait(waiting) => {
            let mut text = "wait".to_owned();
            text.extend(waiting.wake.map(|delay| format!(" {}s", delay.as_secs())));
            text.extend(waiting.keeps_place.then_some(" in place"));
            let lists = waiting.actions.iter().filter(|actions| !actions.is_empty());
            text.extend(lists.map(|actions| format!("; {}", list(actions))));
            text
        }
    }
}

fn word(action: &Action) -> String {
    let file = |key: &str| key.replace(&*BACKUP, "backup").replace("scan-uid-1/", "");
    match action {
        Action::SetStatus(status) => {
            let mut text = "store".to_owned();
            text.extend(status["state"].as_str().map(|state| format!(" {state}")));
            let groups = status["orderedHookStatuses"]
                .as_array()
                .into_iter()
                .flatten();
            for hook in groups.flat_map(|group| group.as_array().unwrap()) {
                text += &format!(" {}={}", hook["hookName"], hook["state"]).replace('"', "");
            }
            text.extend(
                status["errorDescription"]
                    .as_str()
                    .map(|why| format!(" ({why})")),
            );
            let categories = status["findings"].get("categories");
            text.extend(categories.map(|it| format!(" {it}").replace('"', "")));
            text
        }
        Action::SetLinks(keys, _) => format!("link {} {}", file(&keys.raw), file(&keys.findings)),
        Action::SetFinalizers(all) => {
            format!("finalizers [{}]", all.join(" ").replace(FINALIZER, "ours"))
        }
        Action::AddAnnotation(name) => format!("add {name}"),
        Action::DeleteCascaded(_) => "delete a cascaded Scan".into(),
        Action::RemoveAnnotation(name) => format!("drop {name}"),
        Action::KeepLog(log) => format!("keep the log of {} {:?}", log.container, log.run),
        Action::LinkLog => "link the log".into(),
        Action::DeleteScan => "delete the Scan".into(),
        Action::ConfirmScan => "confirm".into(),
        Action::ConfirmOriginal(_) => "confirm the original".into(),
        Action::RequestSlot => "slot".into(),
        Action::CheckS3(_) => "check the store".into(),
        Action::SkipStep => "skip".into(),
        Action::EnsureAccount(account) => format!("account {}", account.name),
        Action::Mirror(_) => "mirror".into(),
        Action::CreateJob(new) => {
            let urls = new
                .urls
                .iter()
                .map(|(method, key)| format!(" {method:?}:{}", file(key)));
            format!("create #{}{}", new.attempt, String::from_iter(urls))
        }
        Action::PatchJob(job, patch) => {
            let changes = json!([patch["metadata"]["annotations"], patch["spec"]]);
            format!("patch {} {changes}", job.name).replace('"', "")
        }
        Action::RenewUploadUrl(job, key) => format!("renew {} {}", job.name, file(key)),
        Action::ReleaseJob(job) => format!("release {}", job.name),
        Action::DeleteJob(job, params) => {
            let version = params
                .preconditions
                .as_ref()
                .unwrap()
                .resource_version
                .as_deref();
            let policy = params.propagation_policy.as_ref().unwrap();
            format!(
                "delete {}@{} {policy:?}",
                job.name,
                version.unwrap_or("any")
            )
        }
        Action::PutObject(key, body) => format!("put {} '{body}'", file(key)),
        Action::CopyObject(from, to) | Action::BackUp(from, to) => {
            format!("copy {} {}", file(from), file(to))
        }
        Action::DeleteObject(key) => format!("remove {}", file(key)),
        Action::Inform(reason, _) => format!("inform {reason}"),
        Action::Warn(reason, _) => format!("warn {reason}"),
        Action::ReportStarted | Action::ReportDone | Action::ReportErrored(_) => "report".into(),
    }
}
