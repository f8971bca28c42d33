//! A watch that keeps going, and that reports every deletion.

use std::{borrow::Cow, collections::HashMap, fmt, time::Duration};

use futures::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource,
    api::ObjectMeta,
    core::DynamicResourceScope,
    runtime::watcher::{self, Event},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use crate::{Backoff, Continuity, Key, Need, Witness, describe};

/// What a watch has learnt.
#[derive(Clone, Debug, PartialEq)]
pub enum WatchEvent<T> {
    /// The object exists in this state. A relist repeats it for objects that have not changed.
    Applied(Key, T),
    /// The object was deleted, left the selector, or can no longer be read as its type.
    /// Confirm with a live read before anything irreversible.
    Gone(Key),
    /// A list is complete: every object has been reported.
    Listed,
    /// The watch failed, has logged that, and will try again.
    Failed {
        /// The cause, which names a missing permission or CRD.
        problem: String,
        /// Whether RBAC refused it.
        forbidden: bool,
    },
}

impl<T> WatchEvent<T> {
    /// Converts the object, typically to the little of it that is worth keeping in memory.
    pub fn map<U>(self, convert: impl FnOnce(&Key, T) -> U) -> WatchEvent<U> {
        match self {
            Self::Applied(key, object) => {
                let converted = convert(&key, object);
                WatchEvent::Applied(key, converted)
            }
            Self::Gone(key) => WatchEvent::Gone(key),
            Self::Listed => WatchEvent::Listed,
            Self::Failed { problem, forbidden } => WatchEvent::Failed { problem, forbidden },
        }
    }
}

/// Watches `K` in one namespace or in all, for ever.
///
/// To kube's watcher it adds backoff, a [`WatchEvent::Gone`] for what vanished while the watch was
/// down, and tolerance of an object that does not deserialize. `PartialObjectMeta<K>` watches
/// metadata only.
///
/// It lists again after a restore of etcd. An object's resourceVersion and generation can then
/// fall, or come again with other content, so forget what rests on them at each [`WatchEvent::Listed`].
pub fn watch<K>(
    client: &Client,
    namespace: Option<&str>,
    config: watcher::Config,
) -> impl Stream<Item = WatchEvent<K>> + Send + use<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    let tracker = Tracker {
        continuity: Continuity::for_reconcilers(),
        ..Tracker::default()
    };
    let client = tracker.continuity.client(client);
    let api: Api<Guarded<K>> = match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &()),
        None => Api::all(client),
    };
    let config = config.timeout(Continuity::WATCH_SECONDS);
    let start = (watcher::watcher(api, config).boxed(), tracker);
    stream::unfold(start, |(mut events, mut tracker)| async move {
        if tracker.failures > 0 {
            tokio::time::sleep(RETRY.delay(tracker.failures)).await;
        }
        let reported = tracker.track(events.next().await?);
        Some((stream::iter(reported), (events, tracker)))
    })
    .flatten()
}

const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

#[derive(Default)]
struct Tracker {
    /// Every object that we have reported, and whether the current list has shown it.
    known: HashMap<Key, bool>,
    continuity: Continuity,
    failures: u32,
    failed_before: u32,
    reported: Option<String>,
}

impl Tracker {
    fn track<K: Resource<DynamicType = ()>>(
        &mut self,
        event: watcher::Result<Event<Guarded<K>>>,
    ) -> Vec<WatchEvent<K>> {
        self.failures = 0;
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                self.failed_before = self.failed_before.saturating_add(1);
                self.failures = self.failed_before;
                return self.report::<K>(error).into_iter().collect();
            }
        };
        // `Init` comes before every attempt to list, so it is no sign of recovery.
        if !matches!(event, Event::Init) {
            (self.failed_before, self.reported) = (0, None);
        }
        if let Event::InitApply(object) | Event::Apply(object) | Event::Delete(object) = &event {
            self.continuity.saw(Witness::of(object.meta()));
        }
        match event {
            Event::Init => {
                self.known.values_mut().for_each(|listed| *listed = false);
                Vec::new()
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let key = Key::of(&object);
                let key = self
                    .known
                    .get_key_value(&key)
                    .map_or(key, |(shared, _)| shared.clone());
                let field = match object {
                    Guarded::Valid(object) => {
                        self.known.insert(key.clone(), true);
                        return vec![WatchEvent::Applied(key, object)];
                    }
                    Guarded::Invalid(_, field) => field,
                };
                tracing::warn!(object = %key, field, "skipping a {} that does not fit its schema", K::kind(&()));
                self.known
                    .remove(&key)
                    .map(|_| WatchEvent::Gone(key))
                    .into_iter()
                    .collect()
            }
            Event::Delete(object) => {
                let key = Key::of(&object);
                self.known.remove(&key);
                vec![WatchEvent::Gone(key)]
            }
            Event::InitDone => {
                let vanished = self.known.extract_if(|_, listed| !*listed);
                vanished
                    .map(|(key, _)| WatchEvent::Gone(key))
                    .chain([WatchEvent::Listed])
                    .collect()
            }
        }
    }

    fn report<K: Resource<DynamicType = ()>>(
        &mut self,
        error: watcher::Error,
    ) -> Option<WatchEvent<K>> {
        use watcher::Error::*;
        let error = match error {
            InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error,
            WatchError(status) => kube::Error::Api(status),
            other => kube::Error::Service(other.into()),
        };
        let code = if let kube::Error::Api(status) = &error {
            status.code
        } else {
            0
        };
        let cause = match code {
            // An expired resourceVersion is routine: a relist follows.
            410 => return None,
            404 => format!(
                "the server does not serve version {} of it: is its CRD installed?",
                K::version(&())
            ),
            _ => describe(&error),
        };
        let problem = format!("cannot watch {}: {cause}", Need::of::<K>(&[]));
        if self.reported.as_ref() != Some(&problem) {
            tracing::warn!("{problem}");
            self.reported = Some(problem.clone());
        }
        Some(WatchEvent::Failed {
            problem,
            forbidden: code == 403,
        })
    }
}

/// Keeps one bad object from failing a whole list. kube's `DeserializeGuard` does not name the
/// field, and its message can quote a value.
#[derive(Clone, Debug)]
enum Guarded<K> {
    Valid(K),
    /// Holds the path of the field that does not fit.
    Invalid(Box<ObjectMeta>, String),
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        serde_path_to_error::deserialize(&value)
            .map(Self::Valid)
            .or_else(|error| {
                let metadata =
                    Deserialize::deserialize(&value["metadata"]).map_err(D::Error::custom)?;
                Ok(Self::Invalid(metadata, error.path().to_string()))
            })
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Guarded<K> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Valid(object) => object.meta(),
            Self::Invalid(metadata, _) => metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Valid(object) => object.meta_mut(),
            Self::Invalid(metadata, _) => metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_relist_reports_what_vanished_and_a_bad_object_harms_no_other() {
        let object = |name: &str, data| -> Guarded<ConfigMap> {
            serde_json::from_value(
                json!({"metadata": {"namespace": "n", "name": name}, "data": data}),
            )
            .unwrap()
        };
        let (good, bad) = (
            |name| object(name, json!({})),
            |name| object(name, json!(7)),
        );
        let (applied, gone) = (
            |name| WatchEvent::Applied(Key::new("n", name), ()),
            |name| WatchEvent::Gone(Key::new("n", name)),
        );
        let steps = [
            (Event::Init, vec![]),
            (Event::InitApply(good("a")), vec![applied("a")]),
            (Event::InitApply(bad("x")), vec![]),
            (Event::InitApply(good("b")), vec![applied("b")]),
            (Event::InitDone, vec![WatchEvent::Listed]),
            (Event::Apply(good("c")), vec![applied("c")]),
            (Event::Apply(bad("c")), vec![gone("c")]),
            (Event::Init, vec![]),
            (Event::InitApply(good("b")), vec![applied("b")]),
            (Event::InitDone, vec![gone("a"), WatchEvent::Listed]),
            (Event::Delete(good("b")), vec![gone("b")]),
        ];
        let wrong = object("y", json!({"count": 7}));
        assert!(matches!(wrong, Guarded::Invalid(_, field) if field == "data.count"));
        let mut tracker = Tracker::default();
        for (step, (event, expected)) in steps.into_iter().enumerate() {
            let reported: Vec<_> = tracker
                .track(Ok(event))
                .into_iter()
                .map(|event| event.map(|_, _| ()))
                .collect();
            assert_eq!(reported, expected, "step {step}");
        }
        assert!(tracker.known.is_empty());
    }
}
