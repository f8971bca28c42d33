//! The plain manifests, and the check that their roles grant nothing idle.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{
    ControlPlane, Process, Scratch, eventually, helm, parse_yaml, programs, rbac, read_manifests,
    workspace_root,
};

use crate::{find, items, name, pod, pods};

const FOLDERS: [&str; 5] = [
    "audit-manager",
    "cosi-controller",
    "cosi-sidecar",
    "scan-operator",
    "token-requestor",
];
const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
const CLAIMS: &str = "/apis/objectstorage.k8s.io/v1alpha1/namespaces/default/bucketclaims";

async fn kubectl(cluster: &ControlPlane, args: &[&str]) -> Result<String> {
    let cache = Scratch::new()?;
    let output = Process::command(programs::find(programs::KUBECTL)?)
        .current_dir(workspace_root())
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("KUBECACHEDIR", cache.path())
        .args(args)
        .quiet()
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "kubectl {args:?}: {}",
        output.stderr
    );
    Ok(output.stdout)
}

#[tokio::test]
async fn each_folder_installs_its_controller() -> Result<()> {
    let records = Scratch::new()?;
    let cluster = ControlPlane::builder()
        .record_requests(records.path())
        .start()
        .await?;

    kubectl(
        &cluster,
        &[
            "apply",
            "-f",
            "deploy/token-requestor",
            "-f",
            "deploy/cosi-crds",
        ],
    )
    .await?;
    assert_eq!(cluster.get(DEPLOYMENTS).await?["items"], json!([]));

    for folder in FOLDERS {
        kubectl(
            &cluster,
            &["apply", "--server-side", "-k", &format!("deploy/{folder}")],
        )
        .await?;
    }
    let deployments = cluster.get(DEPLOYMENTS).await?["items"].take();
    let mut deployments = items(&deployments).to_vec();
    deployments.sort_by_key(|it| name(it).to_owned());
    assert_eq!(Vec::from_iter(deployments.iter().map(name)), FOLDERS);
    for deployment in &deployments {
        pods::admit(&cluster, pod(deployment)).await?;
    }
    let mut lax = pod(&deployments[0]).clone();
    lax["securityContext"].take();
    let refusal = pods::admit(&cluster, &lax).await.unwrap_err();
    assert!(
        format!("{refusal:#}").contains("PodSecurity"),
        "{refusal:#}"
    );

    an_overlay_moves_the_lurkers_image(&cluster).await?;
    only_the_binarys_own_requests_count(&cluster, &deployments[1], &records).await?;

    let ours = "--selector=app.kubernetes.io/part-of=flotilla";
    kubectl(&cluster, &["delete", "-k", "deploy/cosi-controller", ours]).await?;
    assert_eq!(
        items(&cluster.get(DEPLOYMENTS).await?["items"]).len(),
        FOLDERS.len() - 1
    );
    for kept in [
        &format!("{CLAIMS}/photos"),
        "/api/v1/namespaces/cosi-system",
    ] {
        assert!(
            cluster.get(kept).await?["metadata"]["deletionTimestamp"].is_null(),
            "{kept}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn argo_cd_may_delete_no_crd_and_no_namespace() -> Result<()> {
    let every_crd = [
        "template",
        "deploy/chart",
        "--values=deploy/plain-values.yaml",
        "--set=auditManager.policyReports.enabled=true,auditManager.policyReports.crds=true",
        "--set=auditManager.openReports.enabled=true,auditManager.openReports.crds=true",
    ];
    let chart = parse_yaml(&helm::run(None, &every_crd).await?)?;
    let mut plain = Vec::new();
    for folder in [
        &FOLDERS[..],
        &[
            "cosi-crds",
            "audit-manager/policy-reports",
            "audit-manager/open-reports",
        ],
    ]
    .concat()
    {
        plain.extend(read_manifests(
            workspace_root().join("deploy").join(folder),
        )?);
    }
    let is_crd = |object: &&Value| object["kind"] == "CustomResourceDefinition";
    let [in_chart, in_plain] = [&chart, &plain].map(|all| all.iter().filter(is_crd).count());
    assert!(
        in_chart > 0 && in_chart == in_plain,
        "{in_chart}, {in_plain}"
    );
    for object in chart.iter().chain(&plain) {
        let options = &object["metadata"]["annotations"]["argocd.argoproj.io/sync-options"];
        let holds_objects = is_crd(&object) || object["kind"] == "Namespace";
        assert_eq!(
            options == "Prune=false,Delete=false",
            holds_objects,
            "{}",
            name(object)
        );
    }
    Ok(())
}

async fn an_overlay_moves_the_lurkers_image(cluster: &ControlPlane) -> Result<()> {
    let overlay = Scratch::new()?;
    std::os::unix::fs::symlink(
        workspace_root().join("deploy"),
        overlay.path().join("deploy"),
    )?;
    let image = json!({"name": "localhost/flotilla/lurker", "newName": "registry.example/lurker"});
    let kustomization = json!({"resources": ["deploy/scan-operator"], "images": [image]});
    overlay.write("kustomization.yaml", kustomization.to_string())?;
    let built = kubectl(cluster, &["kustomize", &overlay.path().to_string_lossy()]).await?;
    let objects = parse_yaml(&built)?;
    let variables = &pod(find(&objects, "Deployment", "scan-operator")?)["containers"][0]["env"];
    let moved = concat!("registry.example/lurker:", env!("CARGO_PKG_VERSION"));
    assert!(
        items(variables).contains(&json!({"name": "LURKER_IMAGE", "value": moved})),
        "{variables}"
    );
    Ok(())
}

/// cosi-controller makes a Bucket and deletes none. Then a test deletes it with the controller's token.
async fn only_the_binarys_own_requests_count(
    cluster: &ControlPlane,
    deployment: &Value,
    records: &Scratch,
) -> Result<()> {
    let unused = || {
        let unused = rbac::unused(rbac::shipped_grants()?, records.path())?;
        anyhow::Ok(Vec::from_iter(unused.iter().map(ToString::to_string)))
    };
    let [create, delete] = ["create", "delete"]
        .map(|verb| format!("cosi-controller {verb} buckets.objectstorage.k8s.io"));
    assert!(unused()?.contains(&create));

    let controller = pods::run(cluster, deployment).await?;
    cluster
        .apply_path(workspace_root().join("examples/cosi"))
        .await?;
    eventually("the records show that a Bucket was made", async || {
        ensure!(!unused()?.contains(&create), "they do not");
        Ok(())
    })
    .await?;
    drop(controller);

    let borrowed = cluster
        .service_account_kubeconfig("cosi-system", "cosi-controller")
        .await?;
    let borrowed = format!("--kubeconfig={}", borrowed.display());
    let deleted = kubectl(
        cluster,
        &[&borrowed, "delete", "buckets", "--all", "--wait=false"],
    )
    .await?;
    assert!(deleted.contains("deleted"), "{deleted}");
    assert!(unused()?.contains(&delete));
    Ok(())
}
