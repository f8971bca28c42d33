//! The life of a Helm release on a real API server, with its controllers as local processes.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::scan::{self, Images, Runner};
use testbed::{
    ControlPlane, ObjectStore, Process, S3Key, Scratch, binary, eventually, helm, http_get,
    read_manifests, workspace_root,
};

use crate::{items, monitoring, name, pod, pods, text};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/flotilla-system/deployments";
const USERS_OBJECTS: [&str; 5] = [
    "/apis/constraints.gatekeeper.sh/v1beta1",
    "/api/v1/namespaces/ci/secrets/deployer-token",
    "/apis/objectstorage.k8s.io/v1alpha1/namespaces/default/bucketclaims/photos",
    "/apis/execution.securecodebox.io/v1/namespaces/scans/scans/probe",
    "/apis/syncset.gatekeeper.sh/v1alpha1/syncsets/services",
];

async fn release(cluster: &ControlPlane, args: &[&str]) -> Result<String> {
    helm::run(
        Some(cluster.kubeconfig()),
        &[args, &["--namespace=flotilla-system"]].concat(),
    )
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_installs_works_and_leaves_users_objects_behind() -> Result<()> {
    let images = Images::examples()?;
    let (cluster, store) = tokio::try_join!(ControlPlane::start(), ObjectStore::start())?;
    let upstreams = read_manifests(workspace_root().join("deploy/cosi-crds"))?.remove(0);
    let upstreams = cluster.apply(&upstreams).await?;

    let notes = release(
        &cluster,
        &["install", "flotilla", "deploy/chart", "--create-namespace"],
    )
    .await?;
    let deployments = cluster.get(DEPLOYMENTS).await?;
    let replicas = items(&deployments["items"]).iter();
    let replicas =
        Vec::from_iter(replicas.map(|it| format!("{} {}", name(it), it["spec"]["replicas"])));
    assert_eq!(
        replicas,
        [
            "audit-manager 1",
            "cosi-controller 1",
            "cosi-sidecar 0",
            "scan-operator 0",
            "token-requestor 1"
        ]
    );
    assert!(
        notes.contains("scanOperator.s3.endpoint") && notes.contains("cosiSidecar.drivers"),
        "{notes}"
    );

    let folder = Scratch::new()?;
    let socket = format!("unix://{}", folder.path().join("cosi.sock").display());
    let driver = store
        .admin()
        .configure(Process::command(binary("cosi-driver")?));
    let _driver = driver.env("COSI_ENDPOINT", &socket).spawn()?;
    let values = configure(&cluster, store.admin(), &socket).await?;
    let values = folder.write("values.json", values.to_string())?;
    release(
        &cluster,
        &[
            "upgrade",
            "flotilla",
            "deploy/chart",
            "-f",
            &values.to_string_lossy(),
        ],
    )
    .await?;

    let mut running = Vec::new();
    for deployment in items(&cluster.get(DEPLOYMENTS).await?["items"]) {
        assert_eq!(deployment["spec"]["replicas"], 1, "{}", name(deployment));
        pods::admit(&cluster, pod(deployment)).await?;
        running.push(pods::run(&cluster, deployment).await?);
    }
    let _runner = Runner::start(&cluster, "scans", images)?;
    give_each_work(&cluster).await?;
    for controller in &running {
        controller.process.ensure_running()?;
        eventually(&format!("{} is ready", controller.name), async || {
            let (status, body) = http_get(controller.port, "/readyz").await?;
            ensure!(status == 200, "{body}");
            Ok(())
        })
        .await?;
    }
    monitoring::check(&running).await?;
    drop(running);

    release(&cluster, &["uninstall", "flotilla"]).await?;
    assert_eq!(cluster.get(DEPLOYMENTS).await?["items"], json!([]));
    for crd in items(&cluster.get(CRDS).await?["items"]) {
        assert!(
            crd["metadata"]["deletionTimestamp"].is_null(),
            "{}",
            name(crd)
        );
    }
    for path in USERS_OBJECTS {
        assert!(
            cluster.get(path).await?["metadata"]["deletionTimestamp"].is_null(),
            "{path}"
        );
    }
    let after = cluster.get(&format!("{CRDS}/{}", name(&upstreams))).await?;
    assert_eq!(
        after["metadata"]["annotations"],
        upstreams["metadata"]["annotations"]
    );

    // The CRDs that stayed are no obstacle to the next release.
    let again = [
        "install",
        "flotilla",
        "deploy/chart",
        "--set=scanOperator.enabled=false",
    ];
    release(&cluster, &again).await.map(drop)
}

/// Prepares the store, and returns the values that lead to it and to the driver.
async fn configure(cluster: &ControlPlane, key: &S3Key, driver: &str) -> Result<Value> {
    let (status, body) = key.request("PUT", "/scans", "").await?;
    ensure!(status == 200, "{body}");
    let secret = json!({"metadata": {"name": "store"}, "stringData": {"accesskey": key.id, "secretkey": key.secret}});
    cluster
        .post("/api/v1/namespaces/flotilla-system/secrets", &secret)
        .await?;
    Ok(json!({
        // The runner knows the lurker under this tag only.
        "image": {"tag": "example"},
        "auditManager": {"args": ["--audit-interval=1"], "policyReports": {"enabled": true}},
        "cosiSidecar": {"drivers": {"default": {"endpoint": driver}}},
        "scanOperator": {
            "args": ["--definition-timeout=3s"],
            "s3": {"endpoint": "127.0.0.1", "port": key.port(), "tls": false, "bucket": "scans", "keySecret": "store"},
            "config": {"limits": {"cluster": 5}},
        },
    }))
}

/// The examples, and for the metrics of failures a claim and a Scan that cannot succeed.
async fn give_each_work(cluster: &ControlPlane) -> Result<()> {
    let examples = workspace_root().join("examples");
    scan::apply_in(cluster, "scans", examples.join("scan")).await?;
    for kind in ["probe", "missing"] {
        let spec = json!({"scanType": kind, "parameters": ["-p", testbed::free_port()?.to_string(), "127.0.0.1"]});
        cluster
            .apply(&scan::object("Scan", "scans", kind, spec))
            .await?;
    }
    let run = json!({"scanType": "probe", "parameters": ["-p", testbed::free_port()?.to_string(), "127.0.0.1"]});
    let daily = json!({"interval": "24h", "scanSpec": run});
    cluster
        .apply(&scan::object("ScheduledScan", "scans", "daily", daily))
        .await?;
    // Discovery is off, so its metric counts a schedule that it has left behind.
    let rare =
        json!({"schedule": "0 0 29 2 *", "scanSpec": {"scanType": "none", "parameters": []}});
    let mut left = scan::object("ScheduledScan", "scans", "left", rare);
    left["metadata"]["labels"] = json!({"flotilla/discovered-by": "ports"});
    left["metadata"]["annotations"] = json!({"flotilla/discovered-as": "scans/left"});
    cluster.apply(&left).await?;
    for path in [
        "audit/workloads",
        "audit/policies",
        "token/requests.yaml",
        "cosi",
    ] {
        cluster.apply_path(examples.join(path)).await?;
    }
    let claim = json!({
        "apiVersion": "objectstorage.k8s.io/v1alpha1",
        "kind": "BucketClaim",
        "metadata": {"name": "classless"},
        "spec": {"bucketClassName": "missing", "protocols": ["S3"]},
    });
    cluster.apply(&claim).await?;

    for (secret, key) in [
        ("ci/secrets/deployer-token", "token"),
        ("default/secrets/uploader", "BucketInfo"),
    ] {
        eventually(&format!("{secret} has {key}"), async || {
            let secret = cluster.get(&format!("/api/v1/namespaces/{secret}")).await?;
            ensure!(secret["data"][key].is_string(), "not yet");
            Ok(())
        })
        .await?;
    }
    let status = scan::ended(cluster, "scans", "probe").await?["status"].take();
    ensure!(text(&status["state"]) == "Done", "{status}");
    Ok(())
}
