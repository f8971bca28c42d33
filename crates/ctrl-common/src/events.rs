//! Kubernetes Events, de-duplicated, rate-limited and sent in the background.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::{
    api::{
        core::v1::{Event as CoreEvent, EventSource, ObjectReference},
        events::v1::Event,
    },
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta, Time},
};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use tokio::{sync::mpsc, time::Instant};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use crate::{Object, describe};

/// Half of the hour for which a server keeps an Event, so that a lasting problem stays in sight.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);
/// client-go's limit for one object: a burst, then one Event per interval.
const OBJECT_BURST: u32 = 25;
const OBJECT_INTERVAL: Duration = Duration::from_secs(5 * 60);
const SEND_INTERVAL: Duration = Duration::from_millis(10);
const QUEUE_LENGTH: usize = 4096;
const NOTE_BYTES: usize = 1024;

/// Records Events without blocking and without failing.
///
/// An Event equal to one of the last 30 minutes is left out. One object gets 25 at once and then
/// one every 5 minutes. At most 100 are sent a second; beyond 4,096 waiting, new ones are dropped.
#[derive(Clone)]
pub struct Events {
    reporter: &'static str,
    core_source: Option<&'static str>,
    instance: Arc<str>,
    limiter: Arc<Mutex<Limiter>>,
    outcomes: IntCounterVec,
    unsent: TaskTracker,
    queue: Option<mpsc::Sender<Queued>>,
}

struct Queued {
    key: u64,
    event: AnyEvent,
    _unsent: TaskTrackerToken,
}

enum AnyEvent {
    Current(Box<Event>),
    Core(Box<CoreEvent>),
}

impl Events {
    /// Starts the sender. With no client, Events are discarded.
    pub(crate) fn start(
        client: Option<Client>,
        reporter: &'static str,
        core_source: Option<&'static str>,
        instance: &str,
        outcomes: IntCounterVec,
    ) -> Self {
        let mut events = Self {
            reporter,
            core_source,
            instance: cut(instance, 128).into(),
            limiter: Arc::default(),
            outcomes,
            unsent: TaskTracker::new(),
            queue: None,
        };
        if let Some(client) = client {
            let (queue, waiting) = mpsc::channel(QUEUE_LENGTH);
            tokio::spawn(events.clone().send_all(client, waiting));
            events.queue = Some(queue);
        }
        events
    }

    /// Records a Normal Event. The note is cut to 1 kB.
    pub fn normal(&self, regarding: &ObjectReference, reason: &str, note: &str) {
        self.record("Normal", regarding, reason, note);
    }

    /// Records a Warning Event. The note is cut to 1 kB.
    pub fn warning(&self, regarding: &ObjectReference, reason: &str, note: &str) {
        self.record("Warning", regarding, reason, note);
    }

    /// Logs what was done to an object, and records it as a Normal Event.
    pub fn announce(&self, object: &impl Object, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        self.normal(&object.reference(), reason, note);
    }

    /// Logs a problem that fails no reconcile, and records it as a Warning Event.
    pub fn warn(&self, object: &impl Object, reason: &str, note: &str) {
        tracing::warn!(reason, "{note}");
        self.warning(&object.reference(), reason, note);
    }

    /// Records a core `v1` Event, for a controller whose upstream sets annotations or `source`.
    ///
    /// Its name, namespace, timestamps and count are filled in where unset. Annotations play no
    /// part in de-duplication.
    pub fn core(&self, mut event: CoreEvent) {
        let regarding = event.involved_object.clone();
        let content = [&event.type_, &event.reason, &event.message]
            .map(|text| text.clone().unwrap_or_default());
        self.enqueue(&regarding, content.each_ref().map(String::as_str), || {
            let now = Time(jiff::Timestamp::now());
            name(&mut event.metadata, &regarding);
            event.first_timestamp.get_or_insert(now.clone());
            event.last_timestamp.get_or_insert(now);
            event.count.get_or_insert(1);
            AnyEvent::Core(Box::new(event))
        });
    }

    fn record(&self, kind: &str, regarding: &ObjectReference, reason: &str, note: &str) {
        if let Some(source) = self.core_source {
            return self.core(CoreEvent {
                type_: Some(kind.into()),
                reason: Some(reason.into()),
                message: Some(cut(note, NOTE_BYTES).into()),
                involved_object: regarding.clone(),
                source: Some(EventSource {
                    component: Some(source.into()),
                    host: None,
                }),
                ..CoreEvent::default()
            });
        }
        self.enqueue(regarding, [kind, reason, note], || {
            let mut event = Event {
                type_: Some(kind.to_owned()),
                reason: Some(reason.to_owned()),
                note: Some(cut(note, NOTE_BYTES).to_owned()),
                action: Some("Reconcile".to_owned()),
                regarding: Some(regarding.clone()),
                event_time: Some(MicroTime(jiff::Timestamp::now())),
                reporting_controller: Some(self.reporter.to_owned()),
                reporting_instance: Some(self.instance.to_string()),
                ..Event::default()
            };
            name(&mut event.metadata, regarding);
            AnyEvent::Current(Box::new(event))
        });
    }

    fn enqueue(
        &self,
        regarding: &ObjectReference,
        content: [&str; 3],
        make: impl FnOnce() -> AnyEvent,
    ) {
        let Some(queue) = &self.queue else { return };
        // The place comes first, so that an Event that found none does not count as a repeat later.
        let Ok(place) = queue.try_reserve() else {
            return self.count("dropped");
        };
        let admitted = self
            .limiter
            .lock()
            .admit(regarding, content, Instant::now());
        match admitted {
            Ok(key) => place.send(Queued {
                key,
                event: make(),
                _unsent: self.unsent.token(),
            }),
            Err(outcome) => self.count(outcome),
        }
    }

    fn count(&self, outcome: &str) {
        self.outcomes.with_label_values(&[outcome]).inc();
    }

    /// Waits until nothing is left to send.
    pub(crate) async fn flush(&self) {
        self.unsent.close();
        self.unsent.wait().await;
    }

    async fn send_all(self, client: Client, mut waiting: mpsc::Receiver<Queued>) {
        let last_warning = Mutex::new(None::<Instant>);
        futures::stream::poll_fn(|context| waiting.poll_recv(context))
            .then(async |queued| {
                tokio::time::sleep(SEND_INTERVAL).await;
                queued
            })
            .for_each_concurrent(4, |queued| async {
                let queued = queued;
                let Err(error) = send(&client, &queued.event).await else {
                    return self.count("recorded");
                };
                self.count("failed");
                self.limiter.lock().sent.remove(&queued.key);
                let mut last_warning = last_warning.lock();
                if last_warning.is_none_or(|at| at.elapsed() > Duration::from_secs(60)) {
                    *last_warning = Some(Instant::now());
                    tracing::warn!(error, "cannot record an Event");
                }
            })
            .await;
    }
}

async fn send(client: &Client, event: &AnyEvent) -> Result<(), String> {
    let namespace = |metadata: &ObjectMeta| metadata.namespace.clone().unwrap_or_default();
    let params = PostParams::default();
    let call = async {
        match event {
            AnyEvent::Current(event) => {
                Api::<Event>::namespaced(client.clone(), &namespace(&event.metadata))
                    .create(&params, event)
                    .await
                    .map(drop)
            }
            AnyEvent::Core(event) => {
                Api::<CoreEvent>::namespaced(client.clone(), &namespace(&event.metadata))
                    .create(&params, event)
                    .await
                    .map(drop)
            }
        }
    };
    let result = tokio::time::timeout(Duration::from_secs(10), call).await;
    result
        .map_err(|elapsed| elapsed.to_string())?
        .map_err(|error| describe(&error))
}

/// Gives an Event a valid name, though its object's may be too long or hold colons, as RBAC's do.
fn name(metadata: &mut ObjectMeta, regarding: &ObjectReference) {
    let namespace = regarding
        .namespace
        .as_deref()
        .filter(|namespace| !namespace.is_empty());
    metadata
        .namespace
        .get_or_insert_with(|| namespace.unwrap_or("default").to_owned());
    metadata.name.get_or_insert_with(|| {
        let valid = |c: char| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        };
        let stem: String = regarding
            .name
            .iter()
            .flat_map(|name| name.chars())
            .take(200)
            .map(valid)
            .collect();
        let stem = Some(stem.trim_matches('-'))
            .filter(|stem| !stem.is_empty())
            .unwrap_or("event");
        format!("{stem}.{:016x}", fastrand::u64(..))
    });
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Keeps hashes only, so that it stays small with many Events.
#[derive(Default)]
struct Limiter {
    hasher: RandomState,
    /// When each Event was last admitted.
    sent: HashMap<u64, Instant>,
    /// When each object will have its whole burst again.
    refilled: HashMap<u64, Instant>,
    swept: Option<Instant>,
}

impl Limiter {
    /// The Event's key, or why it is left out.
    fn admit(
        &mut self,
        regarding: &ObjectReference,
        content: [&str; 3],
        now: Instant,
    ) -> Result<u64, &'static str> {
        if self
            .swept
            .is_none_or(|swept| now >= swept + OBJECT_INTERVAL)
        {
            self.sent.retain(|_, sent| now < *sent + REPEAT_AFTER);
            self.refilled.retain(|_, refilled| now < *refilled);
            self.swept = Some(now);
        }
        let object = self.hasher.hash_one([
            &regarding.kind,
            &regarding.namespace,
            &regarding.name,
            &regarding.uid,
        ]);
        let key = self.hasher.hash_one((object, content));
        if self
            .sent
            .get(&key)
            .is_some_and(|sent| now < *sent + REPEAT_AFTER)
        {
            return Err("duplicate");
        }
        let refilled = self.refilled.entry(object).or_insert(now);
        let after = now.max(*refilled) + OBJECT_INTERVAL;
        if after > now + OBJECT_INTERVAL * OBJECT_BURST {
            return Err("limited");
        }
        *refilled = after;
        self.sent.insert(key, now);
        Ok(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str) -> ObjectReference {
        ObjectReference {
            name: Some(name.to_owned()),
            ..ObjectReference::default()
        }
    }

    #[test]
    fn repeats_are_left_out_for_half_an_hour() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        let cases = [
            ("a", "first", 0, None),
            ("a", "first", 1799, Some("duplicate")),
            ("a", "second", 1799, None),
            ("b", "first", 1799, None),
            ("a", "first", 1800, None),
        ];
        for (name, note, seconds, expected) in cases {
            let outcome = limiter.admit(
                &object(name),
                ["Warning", "Bad", note],
                start + Duration::from_secs(seconds),
            );
            assert_eq!(outcome.err(), expected, "{name} {note} {seconds}");
        }
    }

    #[test]
    fn one_object_gets_a_burst_then_a_trickle_and_is_forgotten() {
        let (mut limiter, start) = (Limiter::default(), Instant::now());
        let mut admitted = |name, minutes: u64| {
            let now = start + Duration::from_secs(minutes * 60);
            (0..100)
                .filter(|n| {
                    limiter
                        .admit(&object(name), ["", "", &format!("{minutes} {n}")], now)
                        .is_ok()
                })
                .count()
        };
        assert_eq!(
            [
                admitted("a", 0),
                admitted("a", 4),
                admitted("a", 10),
                admitted("b", 600)
            ],
            [25, 0, 2, 25]
        );
        assert_eq!((limiter.sent.len(), limiter.refilled.len()), (25, 1));
    }
}
