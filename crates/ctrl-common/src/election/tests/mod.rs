//! Elections on a paused clock, with the default timing. The Leases live in memory, behind
//! connections that can be slow or broken.

mod shards;

use std::{collections::HashMap, sync::Arc};

use http::{Method, Request, Response};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::*;
use crate::context::tests::standby;

type Store = Arc<Mutex<HashMap<String, Lease>>>;

#[derive(Clone, Copy)]
enum Link {
    /// Each direction takes this many milliseconds.
    Slow(u64),
    LosesAnswers,
    Dead,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn serve(
    store: &Store,
    method: &Method,
    path: &str,
    body: &[u8],
) -> Result<Lease, (u16, &'static str)> {
    let mut stored = store.lock();
    if method == Method::GET {
        let name = path.rsplit('/').next().unwrap();
        return stored.get(name).cloned().ok_or((404, "NotFound"));
    }
    let mut lease: Lease = serde_json::from_slice(body).unwrap();
    let name = lease.metadata.name.clone().unwrap();
    if lease.metadata.resource_version
        != stored
            .get(&name)
            .and_then(|old| old.metadata.resource_version.clone())
    {
        return Err((409, "Conflict"));
    }
    lease.metadata.resource_version = Some(fastrand::u64(..).to_string());
    stored.insert(name, lease.clone());
    Ok(lease)
}

fn connect(store: &Store) -> (Api<Lease>, Arc<Mutex<Link>>) {
    let (store, link) = (store.clone(), Arc::new(Mutex::new(Link::Slow(5))));
    let current = link.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        let (store, link) = (store.clone(), *current.lock());
        async move {
            let (there, back) = match link {
                Link::Slow(millis) => {
                    (Duration::from_millis(millis), Duration::from_millis(millis))
                }
                Link::LosesAnswers => (Duration::ZERO, seconds(3600)),
                Link::Dead => (seconds(3600), seconds(3600)),
            };
            sleep(there).await;
            let (head, body) = request.into_parts();
            let (code, answer) = match serve(
                &store,
                &head.method,
                head.uri.path(),
                &body.collect_bytes().await.unwrap(),
            ) {
                Ok(lease) => (200, serde_json::json!(lease)),
                Err((code, reason)) => (
                    code,
                    serde_json::json!({"status": "Failure", "code": code, "reason": reason}),
                ),
            };
            sleep(back).await;
            Response::builder()
                .status(code)
                .body(Body::from(answer.to_string().into_bytes()))
        }
    });
    (
        Api::default_namespaced(Client::new(server, "default")),
        link,
    )
}

fn default_timing() -> Timing {
    Timing::new(seconds(15), seconds(10), seconds(2)).unwrap()
}

fn candidate(store: &Store, identity: &str) -> (Elector, Fence, Arc<Mutex<Link>>) {
    let ((api, link), fence) = (connect(store), Fence::closed());
    let elector = Elector::new(
        api,
        "lease",
        identity,
        default_timing(),
        fence.clone(),
        Role::Sole,
    );
    (elector, fence, link)
}

async fn lead(elector: &mut Elector) -> String {
    let acquired = elector.acquire(&standby()).await;
    elector.keep(acquired).await
}

/// Spawns a candidate that starts after `delay`, and yields the time at which it leads.
fn successor(store: &Store, delay: Duration) -> tokio::task::JoinHandle<Instant> {
    let (mut elector, ..) = candidate(store, "successor");
    tokio::spawn(async move {
        sleep(delay).await;
        elector.acquire(&standby()).await;
        Instant::now()
    })
}

#[tokio::test(start_paused = true)]
async fn a_takeover_is_in_time_whenever_the_leader_ends() {
    for (millis, releases) in (0..2000)
        .step_by(110)
        .flat_map(|millis| [(millis, false), (millis, true)])
    {
        let store = Store::default();
        let (mut leader, fence, _) = candidate(&store, "leader");
        let successor = successor(&store, Duration::from_millis(50 + millis * 7 % 1000));
        timeout(
            seconds(60) + Duration::from_millis(millis),
            lead(&mut leader),
        )
        .await
        .unwrap_err();
        assert!(fence.is_open() && !successor.is_finished());
        let ended = Instant::now();
        if releases {
            leader.release().await.unwrap();
        }
        let took = successor.await.unwrap() - ended;
        // After SIGTERM, the drain may have used one second of the three.
        let allowed = if releases {
            seconds(0)..seconds(2)
        } else {
            seconds(13)..seconds(17)
        };
        assert!(
            allowed.contains(&took),
            "{millis} ms, releases: {releases}: {took:?}"
        );
        assert!(!fence.is_open());
        assert_eq!(
            store
                .lock()
                .remove("lease")
                .unwrap()
                .spec
                .unwrap()
                .lease_transitions,
            Some(1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_rides_out_a_short_fault_but_not_a_long_one() {
    for fault in [Link::Dead, Link::LosesAnswers] {
        let (mut leader, fence, link) = candidate(&Store::default(), "leader");
        let leading = tokio::spawn(async move { lead(&mut leader).await });
        for (state, lasts, leads) in [
            (Link::Slow(5), 5, true),
            (fault, 4, true),
            (Link::Slow(5), 60, true),
            (fault, 10, false),
        ] {
            *link.lock() = state;
            sleep(seconds(lasts)).await;
            assert_eq!(fence.is_open(), leads);
        }
        assert!(leading.await.unwrap().contains("did not answer in time"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_lease_stays_with_its_holder() {
    let store = Store::default();
    let (mut leader, ..) = candidate(&store, "leader");
    let leading = tokio::spawn(async move { lead(&mut leader).await });
    let successor = successor(&store, Duration::from_millis(500));
    sleep(Duration::from_millis(4200)).await;
    store.lock().clear();
    sleep(seconds(60)).await;
    assert!(!leading.is_finished() && !successor.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_restored_lease_does_not_let_its_old_holder_write_beside_the_new_one() {
    let store = Store::default();
    let (mut old, old_fence, _) = candidate(&store, "old");
    old.acquire(&standby()).await;
    let snapshot = store.lock().clone();
    old.release().await.unwrap();
    let (mut new, new_fence, new_link) = candidate(&store, "new");
    let acquired = new.acquire(&standby()).await;
    tokio::spawn(async move { new.keep(acquired).await });
    tokio::spawn(async move { lead(&mut old).await });
    sleep(seconds(5)).await;

    *new_link.lock() = Link::Dead;
    *store.lock() = snapshot;
    for _ in 0..200 {
        sleep(Duration::from_millis(100)).await;
        assert!(!(old_fence.is_open() && new_fence.is_open()));
    }
    assert!(old_fence.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_leader_yields_to_another_holder_and_does_not_release_its_lease() {
    let store = Store::default();
    let (mut leader, fence, _) = candidate(&store, "leader");
    let acquired = leader.acquire(&standby()).await;
    let mut taken = store.lock()["lease"].clone();
    taken.spec.as_mut().unwrap().holder_identity = Some("other".into());
    serve(
        &store,
        &Method::PUT,
        "",
        &serde_json::to_vec(&taken).unwrap(),
    )
    .unwrap();
    assert_eq!(leader.keep(acquired).await, "other holds it");
    assert!(!fence.is_open());
    leader.release().await.unwrap();
    assert_eq!(holder(&store.lock()["lease"]), "other");
}

#[tokio::test(start_paused = true)]
async fn two_never_write_at_once_whatever_the_network_does() {
    let (store, mut random) = (Store::default(), fastrand::Rng::with_seed(1));
    let candidates = ["a", "b", "c"].map(|identity| {
        let (mut elector, fence, link) = candidate(&store, identity);
        tokio::spawn(async move {
            loop {
                lead(&mut elector).await;
            }
        });
        (fence, link)
    });
    let mut leaders = Vec::new();
    for _ in 0..20_000 {
        if random.u8(..60) == 0 {
            let links = [
                Link::Dead,
                Link::LosesAnswers,
                Link::Slow(5),
                Link::Slow(random.u64(..3000)),
            ];
            *candidates[random.usize(..3)].1.lock() = links[random.usize(..4)];
        }
        sleep(Duration::from_millis(100)).await;
        let open: Vec<_> = (0..3)
            .filter(|&index| candidates[index].0.is_open())
            .collect();
        assert!(open.len() <= 1, "{open:?}");
        leaders.extend(open);
    }
    leaders.dedup();
    assert!(
        leaders.len() > 10,
        "only {} takeovers were tried",
        leaders.len()
    );
}
