//! Sidecars come and go while keys are rotated without a pause.

use std::{
    cell::Cell,
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ctrl_common::{Group, Key};
use futures::{FutureExt, future::try_join_all};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Scratch, Signal, eventually};

use crate::{
    evidence::{self, Sighting},
    list,
    other_driver::{OtherDriver, SECRET_PREFIX},
    replica::{MORTAL, Replica, each_holds},
    text,
};

const API: &str = "/apis/objectstorage.k8s.io/v1alpha1";
const CLAIMS: &str = "/apis/objectstorage.k8s.io/v1alpha1/namespaces/buckets/bucketclaims";
const ACCESSES: &str = "/apis/objectstorage.k8s.io/v1alpha1/namespaces/buckets/bucketaccesses";
const SHARDS: usize = 6;
/// Longer than a release takes, so that a call that was not waited for would show.
const CALL: Duration = Duration::from_secs(1);

/// When the driver had a call on a bucket in hand, and whose it was.
type Calls = Arc<Mutex<Vec<(Instant, String, String)>>>;

/// Notes a call's start and its end, whether it is answered or abandoned.
struct InHand(Calls, String, String);

impl InHand {
    fn note(&self) {
        let call = (Instant::now(), self.1.clone(), self.2.clone());
        self.0.lock().unwrap().push(call);
    }
}

impl Drop for InHand {
    fn drop(&mut self) {
        self.note();
    }
}

/// Each replica has a socket of its own name.
fn slow_driver(calls: &Calls) -> OtherDriver {
    let (driver, calls) = (OtherDriver::new("slow"), calls.clone());
    driver.state().pause = Some(Box::new(move |socket, call| {
        let replica = socket.file_name().unwrap_or_default().display();
        let in_hand = InHand(calls.clone(), replica.to_string(), call.bucket.clone());
        in_hand.note();
        tokio::time::sleep(CALL).map(|()| drop(in_hand)).boxed()
    }));
    driver
}

fn group(claim: &str) -> Group {
    Group::of(&Key::new("buckets", claim))
}

/// One claim in each shard, with the accesses `CLAIM-a` and `CLAIM-b`. Returns the claims by Bucket.
async fn populate(cluster: &ControlPlane) -> Result<HashMap<String, String>> {
    let create = async |path: &str, kind: &str, name: &str, mut object: Value| {
        object["apiVersion"] = json!("objectstorage.k8s.io/v1alpha1");
        (object["kind"], object["metadata"]["name"]) = (json!(kind), json!(name));
        cluster.post(path, &object).await
    };
    let class = json!({"driverName": "slow", "deletionPolicy": "Delete"});
    create(
        &format!("{API}/bucketclasses"),
        "BucketClass",
        "slow",
        class,
    )
    .await?;
    let class = json!({"driverName": "slow", "authenticationType": "Key", "metadata": {"annotations": {"flotilla/rotate-grace": "0s"}}});
    create(
        &format!("{API}/bucketaccessclasses"),
        "BucketAccessClass",
        "slow",
        class,
    )
    .await?;
    let (mut claims, mut covered) = (HashMap::new(), BTreeSet::new());
    let names = (0..).map(|number| format!("c{number}"));
    for name in names
        .filter(|it| covered.insert(group(it).shard(SHARDS)))
        .take(SHARDS)
    {
        let spec = json!({"spec": {"bucketClassName": "slow", "protocols": ["S3"]}});
        let claim = create(CLAIMS, "BucketClaim", &name, spec).await?;
        for access in [format!("{name}-a"), format!("{name}-b")] {
            let spec = json!({"spec": {"bucketClaimName": name, "bucketAccessClassName": "slow", "credentialsSecretName": access, "protocol": "S3"}});
            create(ACCESSES, "BucketAccess", &access, spec).await?;
        }
        claims.insert(format!("bucket-{}", text(&claim["metadata"]["uid"])), name);
    }
    Ok(claims)
}

/// Asks for the next rotation as soon as the last is done.
async fn rotate_until(done: &Cell<bool>, cluster: &ControlPlane, access: String) -> Result<()> {
    let (path, mut account) = (format!("{ACCESSES}/{access}"), String::new());
    loop {
        account = eventually(&format!("{access} has a new account"), async || {
            tokio::time::sleep(CALL / 2).await;
            let now = text(&cluster.get(&path).await?["status"]["accountID"]).to_owned();
            ensure!(now != account, "it has not");
            Ok(now)
        })
        .await?;
        if done.get() {
            return Ok(());
        }
        let rotate = json!({"metadata": {"annotations": {"flotilla/rotate": account}}});
        cluster.patch(&path, &rotate).await?;
    }
}

#[tokio::test]
async fn no_bucket_is_worked_on_by_two_while_replicas_are_added_killed_and_stopped() -> Result<()> {
    let (sidecar, controller) = (
        testbed::binary("cosi-sidecar")?,
        testbed::binary("cosi-controller")?,
    );
    let cluster =
        crate::cluster("buckets", &["cosi-crds", "cosi-controller", "cosi-sidecar"]).await?;
    let account = async |name| {
        cluster
            .service_account_kubeconfig("cosi-system", name)
            .await
    };
    let _controller = Process::command(controller)
        .env("KUBECONFIG", account("cosi-controller").await?)
        .args([
            "--health-probe-bind-address=0",
            "--metrics-bind-address=0",
            "--leader-elect=false",
        ])
        .spawn()?;
    let (calls, folder, kubeconfig) = (
        Calls::default(),
        Scratch::new()?,
        account("cosi-sidecar").await?,
    );
    let mut driver = slow_driver(&calls);
    let mut start = async |name, flags: &[&str]| {
        let socket = folder.path().join(name);
        driver.listen(&socket)?;
        let command = Process::command(&sidecar)
            .env("COSI_ENDPOINT", format!("unix://{}", socket.display()))
            .flag("--shards", SHARDS.to_string());
        Replica::start(name, &kubeconfig, flags, |_| Ok(command)).await
    };
    let all_work = async |replicas: &[&Replica]| {
        each_holds(replicas, SHARDS / replicas.len()).await?;
        let since = Instant::now();
        eventually("every bucket gets calls", async || {
            let calls = calls.lock().unwrap();
            let recent = calls.iter().filter(|(time, ..)| *time > since);
            let buckets = BTreeSet::from_iter(recent.map(|(_, _, bucket)| bucket));
            ensure!(buckets.len() == SHARDS, "only {buckets:?} do");
            Ok(())
        })
        .await
    };

    let (claims, done) = (populate(cluster).await?, Cell::new(false));
    let come_and_go = async {
        let first = start("first", &[]).await?;
        all_work(&[&first]).await?;
        let (second, killed) = (start("second", &[]).await?, start("killed", &MORTAL).await?);
        all_work(&[&first, &second, &killed]).await?;
        killed.process.signal(Signal::SIGKILL)?;
        let last = start("last", &[]).await?;
        all_work(&[&first, &second, &last]).await?;
        first.stop().await?;
        all_work(&[&second, &last]).await?;
        done.set(true);
        anyhow::Ok([first, second, killed, last])
    };
    let accesses = claims
        .values()
        .flat_map(|claim| [format!("{claim}-a"), format!("{claim}-b")]);
    let rotations = try_join_all(accesses.map(|access| rotate_until(&done, cluster, access)));
    let (replicas, _) = tokio::try_join!(come_and_go, rotations)?;

    driver.state().pause = None;
    eventually("the keys that work are those of the accesses", async || {
        let accesses = list(cluster, ACCESSES).await?;
        let mut known = Vec::from_iter(accesses.iter().map(|it| text(&it["status"]["accountID"])));
        let mut live = Vec::from_iter(driver.state().keys.values().cloned());
        known.sort_unstable();
        live.sort_unstable();
        ensure!(live == known, "{live:?} are not {known:?}");
        Ok(())
    })
    .await?;

    let replicas = replicas.each_ref();
    evidence::ensure_untold(&replicas, &[SECRET_PREFIX])?;
    let writes = evidence::writes(&replicas, |resource, name| match resource {
        "buckets" => Some(group(&claims[name])),
        "bucketclaims" | "bucketaccesses" | "secrets" => name.split('-').next().map(group),
        _ => None,
    });
    let calls = calls.lock().unwrap().clone().into_iter();
    let calls = Vec::from_iter(calls.map(|(time, replica, bucket)| Sighting {
        group: group(&claims[&bucket]),
        time,
        replica,
    }));
    for sightings in [calls.clone(), writes.clone(), [calls, writes].concat()] {
        // Four shards went to the newcomers, two from the killed one and two from the stopped one.
        let handovers = evidence::ensure_one_at_a_time(&replicas, SHARDS, sightings)?;
        assert!(handovers >= 8, "{handovers}");
    }
    Ok(())
}
