//! One control plane and one store for all tests, and a namespace and an operator for each.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::scan::{self, Images, Runner};
use testbed::{ControlPlane, Launch, ObjectStore, Process, Proxy, Relay, S3Key, eventually};
use tokio::sync::OnceCell;

pub const FINALIZER: &str = "s3.storage.securecodebox.io/scan-files";
const SHELL: &str = "localhost/shell";

struct Shared {
    cluster: ControlPlane,
    store: ObjectStore,
    kubeconfig: PathBuf,
    images: Images,
}

async fn shared() -> Result<&'static Shared> {
    static SHARED: OnceCell<Shared> = OnceCell::const_new();
    let start = async || {
        testbed::binary("scan-operator")?;
        let images = Images::examples()?.with(SHELL, "sh");
        let (store, cluster) = tokio::try_join!(ObjectStore::start(), ControlPlane::start())?;
        let kubeconfig = scan::install(&cluster, store.admin()).await?;
        scan::install_options(&cluster).await?;
        Ok(Shared {
            cluster,
            store,
            kubeconfig,
            images,
        })
    };
    SHARED.get_or_try_init(start).await
}

/// A namespace with the example scanners and parser, and no hooks.
pub struct Lab {
    pub name: &'static str,
    pub cluster: &'static ControlPlane,
    pub key: &'static S3Key,
    /// Between the operator and the API server.
    pub proxy: Proxy,
    /// In front of the store.
    pub relay: Relay,
    metrics_port: u16,
    images: Images,
}

impl Lab {
    pub async fn new(name: &'static str) -> Result<Self> {
        let Shared {
            cluster,
            store,
            kubeconfig,
            images,
        } = shared().await?;
        let examples = testbed::workspace_root().join("examples/scan");
        scan::apply_in(cluster, name, examples.join("scanners.yaml")).await?;
        let lab = Self {
            name,
            cluster,
            key: store.admin(),
            proxy: Proxy::start(kubeconfig).await?,
            relay: Relay::start(Ipv4Addr::LOCALHOST, store.admin().port()).await?,
            metrics_port: testbed::free_port()?,
            images: images.clone(),
        };
        lab.apply(
            "ParseDefinition",
            "open-ports",
            json!({"image": "localhost/flotilla/parse:example"}),
        )
        .await?;
        Ok(lab)
    }

    /// An operator that serves this namespace only.
    pub fn operator(&self) -> Result<Launch> {
        let program = testbed::binary("scan-operator")?;
        Ok(scan::operator(
            &program,
            self.proxy.kubeconfig(),
            self.key,
            self.relay.address(),
        )
        .arg("--leader-elect=false")
        .flag("--watch-namespace", self.name)
        .flag("--config-map", self.name)
        .flag(
            "--metrics-bind-address",
            format!("127.0.0.1:{}", self.metrics_port),
        ))
    }

    pub fn start(&self) -> Result<Process> {
        self.operator()?.spawn()
    }

    pub fn runner(&self) -> Result<Runner> {
        Runner::start(self.cluster, self.name, self.images.clone())
    }

    pub fn path(&self, rest: &str) -> String {
        scan::path(self.name, rest)
    }

    pub async fn get(&self, rest: &str) -> Result<Value> {
        self.cluster.get(&self.path(rest)).await
    }

    pub async fn patch(&self, rest: &str, patch: Value) -> Result<Value> {
        self.cluster.patch(&self.path(rest), &patch).await
    }

    pub async fn apply(&self, kind: &str, name: &str, spec: Value) -> Result<Value> {
        self.cluster
            .apply(&scan::object(kind, self.name, name, spec))
            .await
    }

    /// Creates a Scan of type `probe`, with `changes` to its spec.
    pub async fn scan(&self, name: &str, changes: Value) -> Result<Value> {
        self.apply("Scan", name, merged(probe(), changes)).await
    }

    pub async fn hook(&self, name: &str, kind: &str, priority: i32) -> Result<Value> {
        self.apply(
            "ScanCompletionHook",
            name,
            json!({"type": kind, "priority": priority, "image": "localhost/hook"}),
        )
        .await
    }

    /// Creates a ScanType that is `probe` with `changes` to its Job's spec.
    pub async fn scan_type(&self, name: &str, changes: Value) -> Result<Value> {
        let probe = self.get("scantypes/probe").await?["spec"].take();
        self.apply(
            "ScanType",
            name,
            merged(probe, json!({"jobTemplate": {"spec": changes}})),
        )
        .await
    }

    /// Creates a ScanType and a Scan of one name, with a container for each script. `$0` is the result file.
    pub async fn shell_scan(&self, name: &str, restart: &str, scripts: &[&str]) -> Result<Value> {
        let containers = scripts.iter().enumerate().map(|(index, script)| {
            json!({"name": format!("shell-{index}"), "image": SHELL, "command": ["sh", "-c", script, "/home/securecodebox/ports.xml"]})
        });
        let pod = json!({"restartPolicy": restart, "containers": containers.collect::<Value>()});
        self.scan_type(name, json!({"template": {"spec": pod}}))
            .await?;
        self.scan(name, json!({"scanType": name})).await
    }

    pub async fn configure(&self, yaml: &str) -> Result<Value> {
        let metadata = json!({"namespace": scan::NAMESPACE, "name": self.name});
        self.cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": yaml}})).await
    }

    pub async fn jobs(&self) -> Result<Vec<Value>> {
        Ok(items(
            self.cluster
                .get(&format!("/apis/batch/v1/namespaces/{}/jobs", self.name))
                .await?,
        ))
    }

    /// Waits for an unfinished Job whose name is `stem` and a suffix.
    pub async fn job(&self, stem: &str) -> Result<Value> {
        eventually(&format!("there is a Job {stem}"), async || {
            let is_it = |job: &Value| {
                name(job)
                    .rsplit_once('-')
                    .is_some_and(|(start, _)| start == stem)
            };
            let jobs = self.jobs().await?.into_iter();
            jobs.filter(is_it)
                .find(|job| job["status"]["conditions"].is_null())
                .context("there is none")
        })
        .await
    }

    /// Lets each of these Jobs succeed in turn.
    pub async fn pass(&self, stems: &[&str]) -> Result<()> {
        for stem in stems {
            scan::pass(self.cluster, &self.job(stem).await?).await?;
        }
        Ok(())
    }

    /// Ends a Job without uploading anything.
    pub async fn end(&self, job: &Value, failure: Option<&str>) -> Result<Value> {
        self.cluster
            .patch(
                &format!("{}/status", scan::job_path(job)),
                &scan::ending(failure),
            )
            .await
    }

    /// Waits until what is at an API path passes `check`, and returns it.
    pub async fn until(&self, path: &str, check: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(&format!("{path} is as expected"), async || {
            let object = self.cluster.get(path).await?;
            ensure!(check(&object), "it is {object}");
            Ok(object)
        })
        .await
    }

    pub async fn state(&self, scan: &str, state: &str) -> Result<Value> {
        self.until(&self.path(&format!("scans/{scan}")), |scan| {
            scan["status"]["state"] == state
        })
        .await
    }

    pub async fn done(&self, name: &str) -> Result<Value> {
        let scan = scan::ended(self.cluster, self.name, name).await?;
        ensure!(
            scan["status"]["state"] == "Done",
            "{name}: {}",
            scan["status"]["errorDescription"]
        );
        Ok(scan)
    }

    /// Waits for the Scan to fail, for a reason that contains `expected`.
    pub async fn errored(&self, name: &str, expected: &str) -> Result<Value> {
        let scan = scan::ended(self.cluster, self.name, name).await?;
        let status = &scan["status"];
        ensure!(
            status["state"] == "Errored" && status["finishedAt"].is_string(),
            "{name} is {status}"
        );
        ensure!(
            text(&status["errorDescription"]).contains(expected),
            "{name}: {}",
            status["errorDescription"]
        );
        Ok(scan)
    }

    pub async fn gone(&self, path: &str) -> Result<()> {
        eventually(&format!("{path} is gone"), async || {
            let error = self.cluster.get(path).await.err().context("it exists")?;
            ensure!(matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404), error);
            Ok(())
        })
        .await
    }

    /// Waits for an Event about `object` whose reason and note contain `expected`.
    pub async fn event(&self, object: &str, expected: &str) -> Result<Value> {
        let is_it = |event: &Value| {
            event["regarding"]["name"] == object
                && format!("{}: {}", text(&event["reason"]), text(&event["note"]))
                    .contains(expected)
        };
        let path = format!("/apis/events.k8s.io/v1/namespaces/{}/events", self.name);
        self.until(&path, |events| items(events.clone()).iter().any(is_it))
            .await
    }

    /// Runs `scan-operator findings` with these arguments.
    pub async fn findings(&self, line: &str) -> Result<testbed::Output> {
        Process::command(testbed::binary("scan-operator")?)
            .args(["findings", "-n", self.name])
            .args(line.split(' '))
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .output()
            .await
    }

    /// Waits for a line on the metrics page.
    pub async fn metric(&self, expected: &str) -> Result<()> {
        eventually(expected, async || {
            let (_, page) = testbed::http_get(self.metrics_port, "/metrics").await?;
            let name = expected.split([' ', '{']).next().unwrap_or_default();
            let lines: Vec<_> = page.lines().filter(|line| line.starts_with(name)).collect();
            ensure!(lines.contains(&expected), "{lines:?}");
            Ok(())
        })
        .await
    }

    /// Waits until no line on the metrics page starts with this.
    pub async fn no_metric(&self, start: &str) -> Result<()> {
        eventually(&format!("there is no {start}"), async || {
            let (_, page) = testbed::http_get(self.metrics_port, "/metrics").await?;
            ensure!(
                !page.lines().any(|line| line.starts_with(start)),
                "there is"
            );
            Ok(())
        })
        .await
    }

    pub async fn annotate(&self, rest: &str, name: &str, value: &str) -> Result<Value> {
        self.patch(rest, json!({"metadata": {"annotations": {name: value}}}))
            .await
    }

    /// The names of a Scan's objects under the default template.
    pub async fn files(&self, scan: &Value) -> Result<Vec<String>> {
        let folder = format!("scan-{}", text(&scan["metadata"]["uid"]));
        let path = scan::object_path(&format!("?list-type=2&prefix={folder}%2F"));
        let (status, body) = self.key.request("GET", &path, "").await?;
        ensure!(status == 200, "{status}: {body}");
        let start = format!("<Key>{folder}/");
        let names = body
            .split(&start)
            .skip(1)
            .filter_map(|rest| rest.split('<').next());
        Ok(names
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
            .collect())
    }

    /// One of a Scan's objects under the default template.
    pub async fn stored(&self, scan: &Value, file: &str) -> Result<Option<String>> {
        let path = scan::object_path(&format!("scan-{}/{file}", text(&scan["metadata"]["uid"])));
        let (status, body) = self.key.request("GET", &path, "").await?;
        ensure!(matches!(status, 200 | 404), "{status}: {body}");
        Ok((status == 200).then_some(body))
    }
}

/// What a link in a Scan's status leads to.
pub async fn linked(scan: &Value, link: &str) -> Result<String> {
    let (status, body) = scan::fetch("GET", text(&scan["status"][link]), "").await?;
    ensure!(status == 200, "{link} of {} answers {status}", name(scan));
    Ok(body)
}

/// Uploads findings as the parser or the ReadAndWrite hook of this Job does.
pub async fn put_findings(job: &Value, findings: &str) -> Result<()> {
    let url = scan::arguments(job).pop().context("the Job has no URL")?;
    let (status, body) = scan::fetch("PUT", &url, findings).await?;
    ensure!(status == 200, "{status}: {body}");
    Ok(())
}

pub fn probe() -> Value {
    json!({"scanType": "probe", "parameters": []})
}

pub fn merged(mut base: Value, changes: Value) -> Value {
    match changes {
        Value::Object(fields) if base.is_object() => {
            for (name, value) in fields {
                base[&name] = merged(base[&name].take(), value);
            }
            base
        }
        other => other,
    }
}

pub fn items(mut list: Value) -> Vec<Value> {
    serde_json::from_value(list["items"].take()).unwrap_or_default()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// Such as `a=Completed b=Pending+c=Pending`.
pub fn hook_states(scan: &Value) -> String {
    let groups: Vec<Vec<Value>> =
        serde_json::from_value(scan["status"]["orderedHookStatuses"].clone()).unwrap_or_default();
    let state = |hook: &Value| format!("{}={}", text(&hook["hookName"]), text(&hook["state"]));
    groups
        .iter()
        .map(|group| group.iter().map(state).collect::<Vec<_>>().join("+"))
        .collect::<Vec<_>>()
        .join(" ")
}
