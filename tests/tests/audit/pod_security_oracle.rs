//! Pod Security on seeded random workloads, with the API server's own admission as the oracle.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};
use testbed::{ControlPlane, eventually};

use crate::{pod_security::*, support::*};

const NAMESPACES: usize = 40;
const OBJECTS: usize = 600;
const TEMPLATE_KINDS: [&str; 8] = [
    "v1 PodTemplate",
    "v1 ReplicationController",
    "apps/v1 DaemonSet",
    "apps/v1 Deployment",
    "apps/v1 ReplicaSet",
    "apps/v1 StatefulSet",
    "batch/v1 Job",
    "batch/v1 CronJob",
];

/// The start of each of the API server's reasons, and the control that gives it.
const REASONS: [(&str, &str); 17] = [
    ("allowPrivilegeEscalation", "allowPrivilegeEscalation"),
    ("forbidden AppArmor", "appArmorProfile"),
    ("forbidden sysctls", "sysctls"),
    ("host namespaces", "hostNamespaces"),
    ("hostPath volumes", "hostPathVolumes"),
    ("hostPort", "hostPorts"),
    ("hostProcess", "windowsHostProcess"),
    ("non-default capabilities", "capabilities_baseline"),
    ("privileged", "privileged"),
    ("probe or lifecycle host", "hostProbesAndHostLifecycle"),
    ("procMount", "procMount"),
    ("restricted volume types", "restrictedVolumes"),
    ("runAsNonRoot", "runAsNonRoot"),
    ("runAsUser", "runAsUser"),
    ("seLinuxOptions", "seLinuxOptions"),
    ("seccompProfile", "seccompProfile"),
    ("unrestricted capabilities", "capabilities_restricted"),
];

/// By level and control, the containers that are named.
type Failures = BTreeMap<(String, String), BTreeSet<String>>;

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// Sets one field of a security context that both Pods and containers have. Null removes it.
fn edit_context(random: &mut Rng, context: &mut Value) {
    let profiles = json!([null, {"type": "Unconfined"}, {"type": "RuntimeDefault"}, {"type": "Localhost", "localhostProfile": "p"}]);
    let choices = json!({
        "runAsNonRoot": [null, true, false],
        "runAsUser": [0, 1000],
        "seccompProfile": profiles,
        "appArmorProfile": profiles,
        "seLinuxOptions": [{"type": "container_t"}, {"type": "container_init_t"}, {"type": "container_kvm_t"},
            {"type": "container_engine_t"}, {"type": "spc_t"}, {"user": "u"}, {"role": "r"}, {"level": "s0"}],
    });
    set_one(random, context, &choices);
}

fn set_one(random: &mut Rng, target: &mut Value, choices: &Value) {
    let choices = Vec::from_iter(choices.as_object().into_iter().flatten());
    let (key, values) = pick(random, &choices);
    target[key] = pick(random, list(values));
}

fn edit_container(random: &mut Rng, container: &mut Value) {
    let host = pick(random, &["", "example.test", "example.test"]);
    let handlers =
        json!([{"httpGet": {"port": 80, "host": host}}, {"tcpSocket": {"port": 80, "host": host}}]);
    let added = ["NET_BIND_SERVICE", "CHOWN", "NET_RAW", "SYS_ADMIN", "chown"];
    let (port, added) = (random.u16(1000..9000), pick(random, &added));
    let context = &mut container["securityContext"];
    match random.u8(..8) {
        0 | 1 => edit_context(random, context),
        2 => *context = pick(random, &[json!(null), json!({"privileged": true})]),
        3 | 4 => {
            let choices = json!({
                "allowPrivilegeEscalation": [null, true],
                "privileged": [false],
                "procMount": ["Default"],
                "capabilities": [null, {"drop": ["all"]}, {"add": [added]}, {"drop": ["KILL", "ALL"], "add": [added]}],
            });
            set_one(random, context, &choices);
        }
        5 => {
            let host_port = pick(random, &[0, port]);
            container["ports"] = json!([{"containerPort": port, "hostPort": host_port}]);
        }
        _ => {
            let choices = json!({
                "livenessProbe": handlers, "readinessProbe": handlers, "startupProbe": handlers,
                "lifecycle": [{"postStart": handlers[0]}, {"preStop": handlers[0]}, {"preStop": handlers[1]}],
            });
            set_one(random, container, &choices);
        }
    }
}

fn edit_pod(random: &mut Rng, pod: &mut Value) {
    let spec = &mut pod["spec"];
    match random.u8(..16) {
        0..4 => edit_container(random, &mut spec["containers"][0]),
        4 => edit_container(random, &mut spec["containers"][1]),
        5 | 6 => edit_container(random, &mut spec["initContainers"][0]),
        7 | 8 => edit_context(random, &mut spec["securityContext"]),
        9 => {
            let choices = json!({"hostNetwork": [true], "hostPID": [true, false], "hostIPC": [true], "hostUsers": [false]});
            set_one(random, spec, &choices);
        }
        10 => {
            spec["hostUsers"] = false.into();
            spec["containers"][1]["securityContext"]["procMount"] = "Unmasked".into();
        }
        11 | 12 => {
            let mut volume = json!({"name": "data"});
            let sources = json!({
                "hostPath": [{"path": "/proc"}],
                "nfs": [{"server": "example.test", "path": "/"}],
                "emptyDir": [{}, null],
                "secret": [{"secretName": "s"}],
                "csi": [{"driver": "example.test"}],
            });
            set_one(random, &mut volume, &sources);
            spec["volumes"] = json!([volume]);
        }
        13 => {
            let names = [
                "kernel.shm_rmid_forced",
                "kernel.msgmax",
                "net.ipv4.ip_local_reserved_ports",
                "net.ipv4.tcp_keepalive_time",
                "net.ipv4.tcp_rmem",
                "net.ipv4.tcp_notsent_lowat",
            ];
            spec["securityContext"]["sysctls"] =
                json!([{"name": pick(random, &names), "value": "1"}]);
        }
        _ => {
            let seccomp = json!([
                "unconfined",
                "runtime/default",
                "docker/default",
                "localhost/p"
            ]);
            let choices = json!({
                "container.apparmor.security.beta.kubernetes.io/c0": ["unconfined", "runtime/default", "localhost/p", ""],
                "container.seccomp.security.alpha.kubernetes.io/c1": seccomp,
                "container.seccomp.security.alpha.kubernetes.io/absent": ["unconfined"],
                "seccomp.security.alpha.kubernetes.io/pod": seccomp,
            });
            set_one(random, &mut pod["metadata"]["annotations"], &choices);
        }
    }
}

/// A Pod that met `restricted` before a few edits, or one for Windows. It may be invalid.
fn random_pod(random: &mut Rng) -> Value {
    let container = |name| with(restricted_container(), "name", json!(name));
    let mut pod = restricted_pod("", "");
    pod["spec"]["containers"] = json!([container("c0"), container("c1")]);
    // Only an init container that keeps running may have probes.
    pod["spec"]["initContainers"] =
        json!([with(container("c2"), "restartPolicy", json!("Always"))]);
    if random.u8(..12) == 0 {
        let is_host_process = random.bool();
        pod["spec"] = json!({
            "os": {"name": "windows"},
            "hostNetwork": is_host_process,
            "securityContext": {"runAsNonRoot": random.bool(), "windowsOptions": {"hostProcess": is_host_process}},
            "containers": [{"name": "c0", "image": "app", "ports": [{"containerPort": 80}]}],
        });
        return pod;
    }
    for _ in 0..random.u8(..7) {
        edit_pod(random, &mut pod);
    }
    pod
}

/// A namespace with an even number has one mode, and so can be the oracle for templates too.
fn random_labels(random: &mut Rng, number: usize) -> Vec<String> {
    let modes = match number % 4 {
        0 => &["enforce"][..],
        2 => &["warn"],
        _ => &["enforce", "warn"],
    };
    let mut labels = Vec::new();
    for mode in modes {
        if *mode == "enforce" || modes.len() == 1 || random.u8(..4) > 0 {
            let level = pick(random, &["baseline", "restricted"]);
            labels.push(format!("{mode}={level}"));
        }
        // Each control changed at one of these versions, or at the next.
        let minor = pick(random, &[7, 18, 21, 22, 24, 26, 28, 30, 31, 33]) + random.u8(..2);
        labels.extend(match random.u8(..8) {
            0 => None,
            1 => Some(format!("{mode}-version=latest")),
            2 => Some(format!("{mode}-version=v1.99")),
            _ => Some(format!("{mode}-version=v1.{minor}")),
        });
    }
    labels
}

/// The status of a create, and the text in which Pod Security refuses it or warns of it.
async fn create(client: &kube::Client, path: &str, object: &Value) -> Result<(u16, String)> {
    let request = http::Request::post(path).header("Content-Type", "application/json");
    let request = request.body(serde_json::to_vec(object)?.into())?;
    let (head, body) = client.send(request).await?.into_parts();
    let reply: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
    let warnings = head.headers.get_all("Warning").iter();
    let mut warnings = warnings.filter_map(|it| it.to_str().ok());
    let said = match head.status.is_success() {
        true => warnings.find(|it| it.contains("PodSecurity")),
        false => reply["message"].as_str(),
    };
    let said = said.unwrap_or_default().replace("\\\"", "\"");
    Ok((head.status.as_u16(), said))
}

/// Reads `... PodSecurity "level:version": reason (detail), reason (detail)`.
fn failures_in(said: &str) -> Result<Failures> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r#"PodSecurity "(\w+):(?:latest|v1\.(\d+))": (.*)"#,
            r"(?:, )?([^()]+) \(([^()]*)\)",
            r#""(c\d)""#,
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [whole, failure, container] = &*PATTERNS;
    let mut failures = Failures::new();
    if said.is_empty() {
        return Ok(failures);
    }
    let whole = whole.captures(said).context(said.to_owned())?;
    let minor = whole.get(2).map_or(Ok(u8::MAX), |it| it.as_str().parse())?;
    for found in failure.captures_iter(&whole[3]) {
        let known = REASONS.iter().find(|(it, _)| found[1].starts_with(it));
        let control = match known.context(said.to_owned())?.1 {
            "seccompProfile" if &whole[1] == "restricted" && minor >= 19 => {
                "seccompProfile_restricted"
            }
            "seccompProfile" => "seccompProfile_baseline",
            control => control,
        };
        let containers = container
            .captures_iter(&found[2])
            .map(|it| it[1].to_owned());
        failures.insert(
            (whole[1].to_owned(), control.to_owned()),
            containers.collect(),
        );
    }
    Ok(failures)
}

fn violations_by_name(checked: &Checked) -> BTreeMap<&str, Vec<&Value>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for violation in list(&checked.report["violations"]) {
        let name = text(&violation["object"]["name"]);
        by_name.entry(name).or_default().push(violation);
    }
    by_name
}

/// The violations that have one of the actions.
fn failures_of(violations: &[&Value], actions: &[&str]) -> Failures {
    let violations = violations.iter().copied();
    let own = violations.filter(|it| actions.contains(&text(&it["enforcementAction"])));
    let failure = |it: &Value| {
        let key = [&it["constraint"]["name"], &it["details"]["control"]];
        let containers = list(&it["details"]["containers"]).iter();
        let containers = containers.map(|name| text(name).to_owned()).collect();
        (key.map(|part| text(part).to_owned()).into(), containers)
    };
    own.map(failure).collect()
}

fn agree(ours: &Failures, theirs: &Failures) -> bool {
    let has_same_containers = |(key, named): (&(String, String), &BTreeSet<String>)| match &*key.1 {
        // The API server names the containers that lack the field only if none has a wrong value.
        "runAsNonRoot" | "seccompProfile_restricted" => ours[key].is_superset(named),
        // It copies a Pod's annotation into the container's field, which a file does not have.
        "appArmorProfile" => ours[key].is_subset(named),
        _ => ours[key] == *named,
    };
    ours.keys().eq(theirs.keys()) && theirs.iter().all(has_same_containers)
}

#[tokio::test]
async fn it_flags_what_a_dry_run_denies_or_warns_of_control_by_control() -> Result<()> {
    let seed = std::env::var("FLOTILLA_TEST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (random, cluster) = (&mut Rng::with_seed(seed), ControlPlane::start().await?);
    let client = cluster.client();
    let names = Vec::from_iter((0..NAMESPACES).map(|number| format!("ns-{number}")));
    let unlabelled = Vec::from_iter(names.iter().map(|name| namespace(name)));
    cluster.apply_all(&unlabelled).await?;

    // The objects are stored before the labels would keep them out.
    let mut objects = Vec::new();
    for number in 0..OBJECTS {
        let (mut object, place) = (random_pod(random), random.usize(..NAMESPACES));
        object["metadata"]["name"] = format!("app-{number}").into();
        object["metadata"]["namespace"] = names[place].as_str().into();
        if place % 2 == 0 && random.bool() {
            object = workload(pick(random, &TEMPLATE_KINDS), object);
        }
        let path = cluster.collection_path(&object).await?;
        match create(&client, &path, &object).await? {
            (201, _) => objects.push((path, object)),
            (422, _) => {}
            refusal => bail!("{refusal:?} for {object}"),
        }
    }
    ensure!(
        objects.len() > OBJECTS * 3 / 4,
        "{} are valid",
        objects.len()
    );

    let version = cluster.get("/version").await?;
    let version = format!("v1.{}", text(&version["minor"]));
    let mut files = Vec::from_iter(objects.iter().map(|(_, object)| object.clone()));
    for (number, name) in names.iter().enumerate() {
        let labels = random_labels(random, number).join(" ");
        cluster.apply(&labelled(name, &labels)).await?;
        // Files cannot tell the server's version, so their labels name it.
        let mut pinned = format!("enforce-version=latest {labels}");
        if labels.contains("warn=") {
            pinned.insert_str(0, "warn-version=latest ");
        }
        let pinned = pinned
            .replace("latest", &version)
            .replace("v1.99", &version);
        files.push(labelled(name, &pinned));
    }
    // Admission learns of labels in order, so it knows all once it knows the last.
    cluster.apply(&namespace("last")).await?;
    let canary = with(
        restricted_pod("last", "canary"),
        "spec.hostPID",
        json!(true),
    );
    let path = "/api/v1/namespaces/last/pods?dryRun=All";
    cluster.apply(&labelled("last", "warn=baseline")).await?;
    eventually("admission knows the labels", async || {
        let (code, said) = create(&client, path, &canary).await?;
        ensure!(code == 201 && !said.is_empty(), "{code} {said}");
        Ok(())
    })
    .await?;

    let stored = Checked::of(check_cluster(cluster.kubeconfig(), &[])?.output().await?)?;
    let written = check(&[&files], &[]).await?;
    assert_eq!((stored.gaps(), written.gaps()), (vec![], vec![]));
    let [stored, written] = [&stored, &written].map(violations_by_name);
    let (mut controls, mut outcomes) = (BTreeSet::new(), BTreeMap::<_, usize>::new());
    for (path, object) in &objects {
        let copy = with(object.clone(), "metadata.name", json!("copy"));
        let (code, said) = create(&client, &format!("{path}?dryRun=All"), &copy).await?;
        // A refusal comes without warnings. A template is never refused, though its Pods will be.
        let actions = match code {
            403 => &["deny"][..],
            _ => &["deny", "warn"],
        };
        let theirs = failures_in(&said)?;
        for (source, by_name) in [("the cluster", &stored), ("files", &written)] {
            let own = by_name.get(text(&object["metadata"]["name"]));
            let own = own.map_or(&[][..], Vec::as_slice);
            let ours = failures_of(own, actions);
            let is_denied = !failures_of(own, &["deny"]).is_empty();
            assert!(
                agree(&ours, &theirs) && (object["kind"] != "Pod" || is_denied == (code == 403)),
                "seed {seed}, in {source}: {object}\nours: {ours:?}\ntheirs: {code} {said}"
            );
        }
        *outcomes.entry((code, theirs.is_empty())).or_default() += 1;
        controls.extend(theirs.into_keys().map(|(_, control)| control));
    }
    println!(
        "{} objects, by status and whether they pass: {outcomes:?}",
        objects.len()
    );
    assert_eq!(outcomes.len(), 3, "refusals, warnings and passes");
    assert_eq!(
        controls.len(),
        REASONS.len() + 1,
        "only {controls:?} failed"
    );
    Ok(())
}
