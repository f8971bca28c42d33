//! Finding and losing the driver, the Lease, a narrow role, and `check-driver`.

use anyhow::Result;
use serde_json::json;
use testbed::{Output, Process, eventually, free_port, http_get};

use crate::other_driver::{Method::*, *};
use crate::support::{entry, *};

async fn readiness(port: u16, is_ready: bool, text: &str) -> Result<()> {
    eventually(
        &format!("/readyz says {is_ready} and {text:?}"),
        async || {
            let (status, body) = http_get(port, "/readyz").await?;
            anyhow::ensure!(
                (status == 200) == is_ready && body.contains(text),
                "{status}: {body}"
            );
            Ok(())
        },
    )
    .await
}

#[tokio::test]
async fn the_sidecar_outlasts_a_late_and_a_restarted_driver_but_not_a_different_one() -> Result<()>
{
    let (mut scene, port) = (Scene::prepare("comes-and-goes").await?, free_port()?);
    scene.driver.stop();
    // The flags of a vendor's chart.
    let command = scene
        .sidecar_command()?
        .env("COSI_ENDPOINT", "unused")
        .args(["--v=5", "-logtostderr", "-d", &scene.address()]);
    let sidecar = command
        .arg(format!("--health-probe-bind-address=127.0.0.1:{port}"))
        .spawn()?;
    readiness(port, false, "waiting for the driver").await?;
    assert_eq!(http_get(port, "/healthz").await?.0, 200);
    scene.driver.always(Info, Reply::Refuse(UNIMPLEMENTED));
    scene.driver.listen(&scene.socket())?;
    readiness(port, false, "v1alpha2").await?;
    scene.driver.behave();
    scene.ready_claim("c").await?;
    readiness(port, true, "").await?;

    scene.driver.stop();
    readiness(port, false, "waiting for the driver").await?;
    scene.access("a", "c").await?;
    scene
        .stuck("BucketAccess", "a", "waiting for driver")
        .await?;
    scene.driver.listen(&scene.socket())?;
    scene.granted("a").await?;
    readiness(port, true, "").await?;

    scene.driver.state().name = "another".into();
    scene.delete("BucketAccess", "a").await?;
    assert_eq!(sidecar.wait().await?.code(), Some(1));
    assert!(
        sidecar
            .logs()
            .contains("changed from comes-and-goes to another")
    );
    assert_eq!(scene.driver.history(), [Create, Grant]);
    Ok(())
}

#[tokio::test]
async fn a_call_that_hangs_ends_at_its_deadline() -> Result<()> {
    let mut scene = Scene::prepare("deadline").await?;
    scene.driver.answer(Grant, 1, Reply::Hang);
    scene.sidecar = Some(
        scene
            .sidecar_command()?
            .arg("--driver-timeout=2s")
            .spawn()?,
    );
    let (_, access) = scene.provision().await?;
    scene.event(&access, "FailedGrantAccess").await?;
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn the_leases_have_upstreams_names() -> Result<()> {
    let mut scene = Scene::prepare("lease").await?;
    scene.driver.state().name = "Lease.Example.COM".into();
    scene.sidecar = Some(scene.sidecar_command()?.arg("--leader-elect").spawn()?);
    for name in [
        "lease-example-com-cosi",
        "leader-lock-cosi-controller-manager",
    ] {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/cosi-system/leases/{name}");
        eventually("the Lease is taken", async || {
            scene.world.cluster.get(&path).await
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_vendors_role_without_patch_classes_or_secret_watches_is_enough() -> Result<()> {
    let mut scene = Scene::prepare("narrow").await?;
    let cluster = &scene.world.cluster;
    cluster
        .apply_yaml(
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: narrow, namespace: narrow}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: narrow}
rules:
  - apiGroups: [objectstorage.k8s.io]
    resources: [buckets, bucketclaims, bucketaccesses, bucketaccessclasses, buckets/status, bucketclaims/status, bucketaccesses/status]
    verbs: [get, list, watch, create, update, delete]
  - {apiGroups: [''], resources: [secrets, events], verbs: [get, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: narrow}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: narrow}
subjects: [{kind: ServiceAccount, name: narrow, namespace: narrow}]",
        )
        .await?;
    let kubeconfig = cluster
        .service_account_kubeconfig("narrow", "narrow")
        .await?;
    scene.sidecar = Some(
        scene
            .sidecar_command()?
            .env("KUBECONFIG", kubeconfig)
            .arg("--secret-poll-interval=200ms")
            .spawn()?,
    );
    let (bucket, access) = scene.provision().await?;
    scene.event(&access, "AccessGranted").await?;
    let hold = async |held: &[&str]| {
        scene
            .patch("Secret", "a", json!({"metadata": {"finalizers": held}}))
            .await
    };
    let before = hold(&[&finalizer("secret"), "example.com/backup"]).await?;
    scene.delete("Secret", "a").await?;
    scene
        .stuck("BucketAccess", "a", "example.com/backup")
        .await?;
    hold(&[&finalizer("secret")]).await?;
    scene
        .until("Secret", "a", |secret| uid(secret) != uid(&before))
        .await?;
    // Polling goes on beside a bad template, and mends a templated key.
    let templates =
        json!({"flotilla/template.id": "{{ accessKeyID }}", "flotilla/template.x": "{{"});
    scene
        .annotate("BucketAccessClass", "narrow", templates)
        .await?;
    scene.stuck("BucketAccess", "a", "InvalidTemplate").await?;
    let edit = json!({"stringData": {"id": "edited"}});
    scene.patch("Secret", "a", edit).await?;
    scene
        .until("Secret", "a", |secret| entry(secret, "id") == "id")
        .await?;
    scene
        .import("narrow", "legacy", json!({"bucketClassName": "narrow"}))
        .await?;
    scene
        .until("Bucket", "narrow", |bucket| {
            bucket["status"]["bucketReady"] == true
        })
        .await?;
    scene.delete("BucketClaim", "c").await?;
    scene.gone("Bucket", &bucket).await?;
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke, Delete]);
    Ok(())
}

pub async fn check_driver(args: &[&str]) -> Result<Output> {
    Process::command(testbed::binary("cosi-sidecar")?)
        .arg("check-driver")
        .args(args)
        .output()
        .await
}

#[tokio::test]
async fn check_driver_finds_what_a_driver_gets_wrong_and_cleans_up() -> Result<()> {
    let folder = testbed::Scratch::new()?;
    let socket = folder.path().join("cosi.sock");
    let address = format!("--driver-addr=unix://{}", socket.display());
    assert_eq!(check_driver(&[&address]).await?.status.code(), Some(2));
    let mut driver = OtherDriver::new("checked");
    driver.listen(&socket)?;
    let cases: [(_, _, _, &[&str]); 4] = [
        (false, false, Reply::Normal, &[]),
        (
            true,
            false,
            Reply::Normal,
            &["repeat the create", "repeat the grant"],
        ),
        (false, true, Reply::Normal, &["repeat the grant"]),
        (false, false, Reply::FailAfter(INTERNAL), &["grant access"]),
    ];
    for (refuses_repeats, numbers_accounts, grant, failures) in cases {
        driver.state().refuses_repeats = refuses_repeats;
        driver.state().numbers_accounts = numbers_accounts;
        driver.always(Grant, grant);
        let output = check_driver(&[&address, "--access-parameter=mode=fast"]).await?;
        let found: Vec<_> = output
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix("FAIL  ")?.split(',').next())
            .collect();
        assert_eq!(found, failures, "{}", output.stdout);
        assert_eq!(output.status.code(), Some((!failures.is_empty()).into()));
        assert!(driver.live_keys().is_empty() && driver.state().buckets.is_empty());
        assert!(!output.stdout.contains(SECRET_PREFIX));
    }
    assert_eq!(driver.calls(Grant)[0].parameters["mode"], "fast");
    Ok(())
}
