//! Lets a watch resume only on the history that it has followed.
//!
//! A restore of etcd takes the revision back. The API server then accepts a watch from a
//! resourceVersion that it has not reached, or has reached through other writes, and sends nothing
//! of what differs. Comparing versions would miss the second case.
//!
//! No restore fits between two watches that follow each other on time. After any other interruption
//! the server must replay the *witness*, the newest change that the watch has seen. If it cannot,
//! the watch ends as an expired one does, and its owner lists again.

mod recovery;
#[cfg(test)]
mod tests;
mod witness;

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use futures::FutureExt;
use http::{Request, Response, request::Parts};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use self::recovery::Interruption;
pub(crate) use self::recovery::RECOVERY;
pub use self::witness::Witness;

const LENGTH: Duration = Duration::from_secs(Continuity::WATCH_SECONDS as u64);
/// How far from a watch's planned end the next may be sent, and still be on time.
const TOLERANCE: Duration = Duration::from_secs(2);
/// How long a watch that is on time may take to open. A busy server must not cause lists.
const OPENING: Duration = Duration::from_secs(8);
/// How long after the request for a list's last page its watch is still on time.
const AFTER_LIST: Duration = Duration::from_secs(30);
/// A server replays from memory, but answers a version in its future with silence.
const REPLAY: Duration = Duration::from_secs(3);
const VERSION: &str = "resourceVersion";

/// Guards the lists and watches of one collection, which must all go through [`Self::client`].
#[derive(Clone, Default)]
pub struct Continuity(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    last: Last,
    witness: Option<Witness>,
    /// The version asked for when the witness was last replayed. It may be a bookmark of a lost
    /// history, so the witness's own version stands in for it.
    unproven: Option<String>,
    /// Whether reconcilers read what this watch delivers.
    feeds_reconcilers: bool,
    /// Whether a watch has opened since the last list.
    has_watched: bool,
    interruption: Option<Interruption>,
}

impl State {
    /// Notes that a watch is asked for, and returns whether it is on time.
    fn begin_watch(&mut self) -> bool {
        if !self.has_watched {
            self.interruption = None;
        } else if self.feeds_reconcilers {
            self.interruption
                .get_or_insert_with(|| RECOVERY.interrupt());
        }
        std::mem::take(&mut self.last).followed_on_time()
    }

    fn opened(&mut self, sent: Instant) {
        (self.last, self.has_watched, self.interruption) = (Last::watch(sent), true, None);
    }
}

/// The last request.
#[derive(Default)]
enum Last {
    #[default]
    Failed,
    List(Instant),
    Watch {
        /// When it may end. The server starts its clock between our request and its answer.
        ends: RangeInclusive<Instant>,
        /// Whether this process ran shortly before that. A frozen one cannot tell when a watch ended.
        was_awake: AbortOnDropHandle<bool>,
    },
}

impl Last {
    fn watch(sent: Instant) -> Self {
        let ends = sent + LENGTH;
        let was_awake = AbortOnDropHandle::new(tokio::spawn(async move {
            sleep_until(ends - TOLERANCE * 2).await;
            Instant::now() < ends - TOLERANCE
        }));
        let ends = ends - TOLERANCE..=Instant::now() + LENGTH + TOLERANCE;
        Self::Watch { ends, was_awake }
    }

    /// Whether a watch that is sent now needs no replay.
    fn followed_on_time(self) -> bool {
        match self {
            Self::Failed => false,
            Self::List(sent) => sent.elapsed() <= AFTER_LIST,
            Self::Watch { ends, was_awake } => {
                ends.contains(&Instant::now()) && matches!(was_awake.now_or_never(), Some(Ok(true)))
            }
        }
    }
}

impl Continuity {
    /// The `timeoutSeconds` that each watch must ask for. A connection that died in silence is
    /// noticed only when its watch fails to end, so this is under a minute.
    pub const WATCH_SECONDS: u32 = 40;

    /// One whose new lists hold reconciles back, until the other watches are up to date too.
    pub(crate) fn for_reconcilers() -> Self {
        let this = Self::default();
        this.0.lock().feeds_reconcilers = true;
        this
    }

    /// A client that sends through `inner`, and ends a watch with 410 where resuming is unsafe.
    pub fn client(&self, inner: &Client) -> Client {
        let (this, sender) = (self.clone(), inner.clone());
        let service = tower::service_fn(move |request| this.clone().send(sender.clone(), request));
        Client::new(service, inner.default_namespace())
    }

    /// Notes an object of an event, or of a list if all of that list's objects are noted.
    pub fn saw(&self, object: Option<Witness>) {
        let newest = &mut self.0.lock().witness;
        if object.as_ref().map(Witness::version) > newest.as_ref().map(Witness::version) {
            *newest = object;
        }
    }

    async fn send(
        self,
        client: Client,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let (head, body) = request.into_parts();
        if parameter(&head, "watch").is_some() {
            return self.watch(&client, &head).await;
        }
        if parameter(&head, "continue").is_none() {
            let mut state = self.0.lock();
            (state.witness, state.unproven, state.has_watched) = (None, None, false);
        }
        self.0.lock().last = Last::List(Instant::now());
        Ok(client.send(Request::from_parts(head, body)).await?)
    }

    async fn watch(&self, client: &Client, head: &Parts) -> Result<Response<Body>, BoxError> {
        let asked = parameter(head, VERSION).map(str::to_owned);
        let (is_on_time, witness, is_proven) = {
            let mut state = self.0.lock();
            let is_on_time = state.begin_watch();
            (is_on_time, state.witness.clone(), state.unproven != asked)
        };
        let witnessed = witness.as_ref().map(Witness::version);
        if is_on_time {
            let sent = Instant::now();
            let reply = open(client, head, witnessed.filter(|_| !is_proven)).await?;
            if !reply.status().is_success() {
                return Ok(reply);
            }
            if sent.elapsed() <= OPENING {
                self.0.lock().opened(sent);
                return Ok(reply);
            }
        }

        // Opened first, so that no list is made while the server refuses watches.
        let sent = Instant::now();
        let reply = open(client, head, witnessed).await?;
        if !reply.status().is_success() {
            return Ok(reply);
        }
        if let Some(witness) = witness {
            let replay = open(client, head, Some(witness.version() - 1)).await?;
            if !replay.status().is_success() {
                return Ok(replay);
            }
            if let Ok(event) = timeout(REPLAY, first_line(replay.into_body())).await
                && Witness::of_event(&event?) == Some(witness)
            {
                let mut state = self.0.lock();
                state.opened(sent);
                state.unproven = asked;
                return Ok(reply);
            }
        }
        if let Some(interruption) = &self.0.lock().interruption {
            interruption.hold_reconciles();
        }
        tracing::info!(
            path = head.uri.path(),
            "listing again, as the API server cannot show that nothing was missed"
        );
        Ok(expired())
    }
}

fn pairs(head: &Parts) -> impl Iterator<Item = (&str, &str)> {
    let query = head.uri.query().unwrap_or_default();
    query.split('&').filter_map(|pair| pair.split_once('='))
}

fn parameter<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    pairs(head).find_map(|(key, value)| (key == name).then_some(value))
}

/// Sends the watch, from `version` if that is given.
async fn open(
    client: &Client,
    head: &Parts,
    version: Option<u64>,
) -> Result<Response<Body>, BoxError> {
    let mut request = Request::from_parts(head.clone(), Body::empty());
    if let Some(version) = version {
        let others = pairs(head).filter(|(key, _)| *key != VERSION);
        let query: String = others
            .flat_map(|(key, value)| [key, "=", value, "&"])
            .collect();
        *request.uri_mut() = format!("{}?{query}{VERSION}={version}", head.uri.path()).parse()?;
    }
    Ok(client.send(request).await?)
}

async fn first_line(mut body: Body) -> kube::Result<Vec<u8>> {
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let data = frame?.into_data().unwrap_or_default();
        let end = data.iter().position(|byte| *byte == b'\n');
        line.extend_from_slice(&data[..end.unwrap_or(data.len())]);
        if end.is_some() {
            break;
        }
    }
    Ok(line)
}

/// A watch as the API server ends it when it no longer has the version.
fn expired() -> Response<Body> {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired",
        "message": "the API server cannot show that nothing was missed",
    });
    let event = json!({"type": "ERROR", "object": status});
    Response::new(format!("{event}\n").into_bytes().into())
}
