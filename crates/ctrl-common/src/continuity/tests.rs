//! When a replay is asked for and what it must show, on a paused clock.

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::Value;
use tokio::time::{advance, sleep};

use super::*;

/// The server's newest event, how it answers, and the versions that it was asked for.
#[derive(Default)]
struct Server {
    event: Option<Value>,
    delay: Duration,
    refuses: bool,
    asked: Vec<String>,
}

struct Rig {
    server: Arc<Mutex<Server>>,
    client: Client,
}

fn object(version: &str, uid: &str, second: u8) -> Value {
    let managers = json!([{"time": format!("2026-01-02T10:00:{second:02}Z")}]);
    json!({"metadata": {"resourceVersion": version, "uid": uid, "managedFields": managers}})
}

fn seen() -> Value {
    object("50", "a", 0)
}

impl Rig {
    /// It has listed, seen version 50, and opened a watch from 60.
    async fn watching() -> Self {
        let server = Arc::new(Mutex::new(Server {
            event: Some(seen()),
            ..Server::default()
        }));
        let state = server.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (mut state, (head, _)) = (state.lock(), request.into_parts());
            state
                .asked
                .extend(parameter(&head, VERSION).map(Into::into));
            let event = state.event.as_ref();
            let line = event.map(|it| format!("{}\n", json!({"type": "ADDED", "object": it})));
            let frame = line.map(|line| Ok::<_, BoxError>(Frame::data(Bytes::from(line))));
            let body = StreamBody::new(stream::iter(frame).chain(stream::pending()));
            let reply = Response::builder().status(if state.refuses { 503 } else { 200 });
            sleep(state.delay).map(|()| reply.body(body))
        });
        let continuity = Continuity::default();
        let client = continuity.client(&Client::new(service, ""));
        let rig = Self { server, client };
        rig.get("/pods?limit=1").await;
        for object in [seen(), object("40", "older", 0)] {
            continuity.saw(Witness::of(
                &serde_json::from_value(object["metadata"].clone()).unwrap(),
            ));
        }
        assert_eq!(rig.watch("60").await, "resumed, asking 60");
        rig
    }

    async fn get(&self, path: &str) -> Response<Body> {
        let request = Request::get(path).body(Body::empty()).unwrap();
        self.client.send(request).await.unwrap()
    }

    async fn watch(&self, version: &str) -> String {
        let path = format!("/pods?&watch=true&resourceVersion={version}&timeoutSeconds=40");
        let reply = self.get(&path).await;
        let is_refused = !reply.status().is_success();
        let line = reply.into_body().frame().now_or_never().flatten();
        let line = line.map(|frame| frame.unwrap().into_data().unwrap());
        let outcome = match line {
            _ if is_refused => "refused",
            Some(line) if String::from_utf8_lossy(&line).contains("Expired") => "expired",
            _ => "resumed",
        };
        let asked = std::mem::take(&mut self.server.lock().asked);
        format!("{outcome}, asking {}", asked.join(" "))
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_watch_that_follows_on_time_needs_no_replay() {
    let cases = [
        ("on time", 40, 0, "resumed, asking 70"),
        ("cut short", 37, 0, "resumed, asking 50 49"),
        ("after a silence", 43, 0, "resumed, asking 50 49"),
        ("answered slowly", 40, 3, "resumed, asking 70"),
        ("answered late", 40, 9, "resumed, asking 70 50 49"),
    ];
    for (name, lasted, delay, expected) in cases {
        let rig = Rig::watching().await;
        sleep(Duration::from_secs(lasted)).await;
        rig.server.lock().delay = Duration::from_secs(delay);
        assert_eq!(rig.watch("70").await, expected, "{name}");
    }

    let slow = Rig::watching().await;
    slow.server.lock().delay = Duration::from_secs(3);
    for _ in 0..3 {
        sleep(LENGTH).await;
        assert_eq!(slow.watch("70").await, "resumed, asking 70");
    }

    let held_up = Rig::watching().await;
    held_up.get("/pods?limit=1").await;
    sleep(AFTER_LIST * 2).await;
    assert_eq!(held_up.watch("70").await, "expired, asking 70");

    let frozen = Rig::watching().await;
    advance(LENGTH).await;
    assert_eq!(frozen.watch("70").await, "resumed, asking 50 49");

    let refused = Rig::watching().await;
    sleep(LENGTH).await;
    refused.server.lock().refuses = true;
    assert_eq!(refused.watch("70").await, "refused, asking 70");
    assert_eq!(refused.watch("70").await, "refused, asking 50");
    refused.server.lock().refuses = false;
    assert_eq!(refused.watch("70").await, "resumed, asking 50 49");
}

#[tokio::test(start_paused = true)]
async fn a_replay_must_show_the_very_write_that_was_seen() {
    let bookmark = json!({"metadata": {"resourceVersion": "50"}});
    let cases = [
        ("the same", Some(seen()), "resumed"),
        ("a revision in the future", None, "expired"),
        ("a later write", Some(object("51", "a", 0)), "expired"),
        ("another object", Some(object("50", "b", 0)), "expired"),
        ("written anew", Some(object("50", "a", 9)), "expired"),
        ("a bookmark", Some(bookmark), "expired"),
        ("an error", Some(json!({"code": 410})), "expired"),
    ];
    for (name, event, outcome) in cases {
        let rig = Rig::watching().await;
        rig.server.lock().event = event;
        let expected = format!("{outcome}, asking 50 49");
        assert_eq!(rig.watch("70").await, expected, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bookmark_from_before_an_interruption_is_never_used_again() {
    let rig = Rig::watching().await;
    rig.watch("70").await;
    for (version, expected) in [("70", "resumed, asking 50"), ("55", "resumed, asking 55")] {
        sleep(LENGTH).await;
        assert_eq!(rig.watch(version).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_forgets_the_witness_and_without_one_nothing_is_proven() {
    let rig = Rig::watching().await;
    rig.get("/pods?limit=1").await;
    assert_eq!(rig.watch("30").await, "resumed, asking 30");
    assert_eq!(rig.watch("30").await, "expired, asking 30");
}
