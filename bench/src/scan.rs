//! Takes Scans to Done through a scan, a parse and a hook Job that finish at once.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use testbed::{ControlPlane, ObjectStore, PATIENCE, eventually, scan};
use tokio::sync::watch;
use xtask::cost::median;
use xtask::table;

const LAB: &str = "bench";

#[derive(clap::Parser)]
pub struct Options {
    /// How many Scans to create at once
    #[arg(long, default_value_t = 1000)]
    scans: usize,
    /// How many Scans to run one by one first, to measure the delay between steps
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    singly: u16,
    /// How many Jobs the cluster holds that belong to no Scan
    #[arg(long, default_value_t = 10_000)]
    unrelated_jobs: usize,
    /// The limit on scan Jobs
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    limit: u16,
    /// Run a debug build of the operator
    #[arg(long)]
    debug: bool,
}

/// What the watches have seen.
#[derive(Default)]
struct Tally {
    /// When each Scan's last step was sent to the server.
    last_step: RefCell<HashMap<String, Instant>>,
    delays: RefCell<Vec<Duration>>,
    most_active: Cell<usize>,
    jobs: Cell<usize>,
    done: watch::Sender<HashSet<String>>,
    /// While set, no Job finishes.
    hold: watch::Sender<bool>,
}

impl Tally {
    fn step_begins(&self, scan: &str) {
        self.last_step
            .borrow_mut()
            .insert(scan.to_owned(), Instant::now());
    }

    fn step_ends(&self, scan: &str) {
        self.delays.borrow_mut().extend(
            self.last_step
                .borrow_mut()
                .remove(scan)
                .map(|began| began.elapsed()),
        );
    }

    async fn until_done(&self, count: usize) -> Result<()> {
        let mut done = self.done.subscribe();
        while done.borrow_and_update().len() < count {
            tokio::time::timeout(PATIENCE, done.changed())
                .await
                .context("the Scans have stopped finishing")??;
        }
        Ok(())
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let build = if options.debug {
        testbed::binary
    } else {
        testbed::release_binary
    };
    let program = build("scan-operator")?;
    let (store, cluster) = tokio::try_join!(ObjectStore::start(), ControlPlane::start())?;
    let key = store.admin();
    let kubeconfig = scan::install(&cluster, key).await?;
    load(&cluster, options).await?;
    let metrics = testbed::free_port()?;
    let start = || {
        let launch = scan::operator(
            &program,
            &kubeconfig,
            key,
            (Ipv4Addr::LOCALHOST, key.port()).into(),
        );
        launch
            .args([
                "--leader-elect=false",
                &format!("--metrics-bind-address=127.0.0.1:{metrics}"),
            ])
            .quiet()
            .spawn()
    };
    let operator = start()?;
    operator.wait_for_log("read the settings").await?;

    let tally = Tally::default();
    let (delays, wall) = tokio::select! {
        measured = measure(&cluster, options, &tally) => measured?,
        ended = finish_jobs(&cluster, &tally) => return ended,
        ended = count_done(&cluster, &tally) => return ended,
    };
    let (total, limit) = (
        options.scans + usize::from(options.singly),
        usize::from(options.limit),
    );
    ensure!(
        tally.most_active.get() <= limit,
        "{} scan Jobs were active at once",
        tally.most_active.get()
    );
    ensure!(
        tally.jobs.get() == 3 * total,
        "{total} Scans had {} Jobs",
        tally.jobs.get()
    );
    let (cpu, peak) = (operator.cpu_time()?, operator.peak_rss()?);

    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.id()))?;
    let anonymous = status
        .split_once("RssAnon:")
        .and_then(|(_, rest)| rest.split_whitespace().next());
    let anonymous = anonymous.context("no RssAnon")?.parse::<u64>()? << 10;

    drop(operator);
    let restarted = start()?;
    eventually("the restarted operator has seen every Scan", async || {
        let (_, page) = testbed::http_get(metrics, "/metrics").await?;
        let counts = page.lines().filter(|line| {
            line.starts_with("controller_runtime_reconcile_total{controller=\"scan\",")
        });
        ensure!(
            counts
                .filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok())
                .sum::<usize>()
                >= total
        );
        Ok(())
    })
    .await?;

    let milliseconds = |time: Duration| format!("{:.0} ms", time.as_secs_f64() * 1e3);
    let mebibytes = |bytes: u64| format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    table::heading(&format!(
        "scan-operator: {} Scans, beside {} unrelated Jobs",
        options.scans, options.unrelated_jobs
    ));
    let rows = [
        (
            "delay between steps, one Scan at a time: median",
            milliseconds(median(delays.clone())),
        ),
        (
            "delay between steps, one Scan at a time: longest",
            milliseconds(delays.into_iter().max().unwrap_or_default()),
        ),
        (
            "all Scans Done after",
            format!("{:.1} s", wall.as_secs_f64()),
        ),
        ("operator's CPU time", format!("{:.1} s", cpu.as_secs_f64())),
        ("operator's peak memory", mebibytes(peak)),
        ("its heap and stacks at the end", mebibytes(anonymous)),
        (
            "peak memory, restarted on the finished Scans",
            mebibytes(restarted.peak_rss()?),
        ),
        (
            "most scan Jobs active at once",
            format!("{} (limit {limit})", tally.most_active.get()),
        ),
    ];
    table::print(
        ["MEASURE", "VALUE"],
        &rows.map(|(name, value)| [name.to_owned(), value]),
    );
    Ok(())
}

async fn load(cluster: &ControlPlane, options: &Options) -> Result<()> {
    scan::apply_in(
        cluster,
        LAB,
        testbed::workspace_root().join("examples/scan"),
    )
    .await?;
    cluster
        .delete(&scan::path(LAB, "scancompletionhooks/triage"))
        .await?;
    let metadata = json!({"name": "scan-operator", "namespace": scan::NAMESPACE});
    let data = json!({"config.yaml": format!("limits: {{cluster: {}}}", options.limit)});
    cluster
        .apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        )
        .await?;
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "work", "image": "localhost/work"}]});
    let jobs = (0..options.unrelated_jobs).map(|index| json!({"metadata": {"name": format!("other-{index}")}, "spec": {"template": {"spec": pod}}}));
    create_all(cluster, "/apis/batch/v1/namespaces/default/jobs", jobs).await
}

async fn create_all(
    cluster: &ControlPlane,
    path: &str,
    objects: impl Iterator<Item = Value>,
) -> Result<()> {
    let client = cluster.client();
    let create = async |object: Value| {
        let request = http::Request::post(path).header("content-type", "application/json");
        client
            .request_text(request.body(object.to_string().into_bytes())?)
            .await?;
        anyhow::Ok(())
    };
    stream::iter(objects)
        .map(create)
        .buffer_unordered(8)
        .try_collect()
        .await
}

/// The delays of the Scans that ran alone, and the time that the others took together.
async fn measure(
    cluster: &ControlPlane,
    options: &Options,
    tally: &Tally,
) -> Result<(Vec<Duration>, Duration)> {
    let new_scan = |name: &str| {
        scan::object(
            "Scan",
            LAB,
            name,
            json!({"scanType": "probe", "parameters": []}),
        )
    };
    let (path, singly) = (scan::path(LAB, "scans"), usize::from(options.singly));
    for index in 0..singly {
        let name = format!("single-{index}");
        tally.step_begins(&name);
        cluster.post(&path, &new_scan(&name)).await?;
        tally.until_done(index + 1).await?;
    }
    let delays = tally.delays.take();

    // The first Jobs are held until every Scan exists, so that the limit is reached and the queue is full.
    let began = Instant::now();
    tally.hold.send_replace(true);
    create_all(
        cluster,
        &path,
        (0..options.scans).map(|index| new_scan(&format!("many-{index}"))),
    )
    .await?;
    eventually("the limit is reached", async || {
        ensure!(tally.most_active.get() >= options.scans.min(options.limit.into()));
        Ok(())
    })
    .await?;
    tally.hold.send_replace(false);
    tally.until_done(singly + options.scans).await?;
    Ok((delays, began.elapsed()))
}

fn changes(
    cluster: &ControlPlane,
    group: &str,
    kind: &str,
) -> impl futures::Stream<Item = Value> + use<> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let api = kube::Api::<DynamicObject>::namespaced_with(cluster.client(), LAB, &resource);
    let objects = watcher(api, watcher::Config::default())
        .default_backoff()
        .applied_objects();
    objects.filter_map(async |object| Some(json!(object.ok()?)))
}

async fn finish_jobs(cluster: &ControlPlane, tally: &Tally) -> Result<()> {
    let (mut seen, mut active) = (HashSet::new(), HashSet::new());
    let owner = |job: &Value| {
        job["metadata"]["ownerReferences"][0]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    // One watch gives the changes in the order in which the server stored them, so the count is exact.
    let new_jobs = changes(cluster, "batch", "Job").filter(|job| {
        let uid = job["metadata"]["uid"].to_string();
        if job["metadata"]["labels"]["securecodebox.io/job-type"] == "scanner"
            && job["status"]["succeeded"].is_null()
        {
            active.insert(uid.clone());
        } else {
            active.remove(&uid);
        }
        tally.most_active.update(|most| most.max(active.len()));
        let is_new = seen.insert(uid);
        tally.jobs.set(seen.len());
        std::future::ready(is_new)
    });
    new_jobs
        .map(Ok)
        .try_for_each_concurrent(None, async |job| {
            tally.step_ends(&owner(&job));
            tally.hold.subscribe().wait_for(|hold| !hold).await?;
            scan::upload(&job).await?;
            tally.step_begins(&owner(&job));
            cluster
                .patch(
                    &format!("{}/status", scan::job_path(&job)),
                    &scan::ending(None),
                )
                .await
                .map(drop)
        })
        .await?;
    bail!("the watch on Jobs has ended")
}

async fn count_done(cluster: &ControlPlane, tally: &Tally) -> Result<()> {
    let mut scans = std::pin::pin!(changes(cluster, "execution.securecodebox.io", "Scan"));
    while let Some(scan) = scans.next().await {
        let (name, status) = (
            scan["metadata"]["name"].as_str().unwrap_or_default(),
            &scan["status"],
        );
        ensure!(
            status["state"] != "Errored",
            "Scan {name} failed: {}",
            status["errorDescription"]
        );
        if status["state"] == "Done" {
            tally.step_ends(name);
            tally
                .done
                .send_if_modified(|done| done.insert(name.to_owned()));
        }
    }
    bail!("the watch on Scans has ended")
}
