//! Reads and writes that need no more than vendors' roles grant: no `patch`, and core Events.

use std::time::Duration;

use ctrl_common::{Context, Key, describe};
use k8s_openapi::api::core::v1::{Event, EventSource};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, GetParams, ListParams, ObjectList, PostParams, Preconditions},
    core::{Request, request},
};
use prometheus::{IntCounterVec, Opts};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Kind, Problem};
use crate::is_object_name;

const DEADLINE: Duration = Duration::from_secs(30);

type Built = Result<http::Request<Vec<u8>>, request::Error>;

/// The API server. Every write carries the version of the object that it was planned on.
#[derive(Clone)]
pub struct Cluster {
    pub(super) context: Context,
    pub(super) failures: IntCounterVec,
    source: &'static str,
}

impl Cluster {
    /// `source` is the component that its Events name.
    pub fn new(context: &Context, source: &'static str) -> prometheus::Result<Self> {
        let failures = IntCounterVec::new(
            Opts::new(
                "flotilla_cosi_failures_total",
                "Reconciles that failed, by the reason of their Event.",
            ),
            &["reason"],
        )?;
        context.registry().register(Box::new(failures.clone()))?;
        Ok(Self {
            context: context.clone(),
            failures,
            source,
        })
    }

    /// Reads an object from the server. Names come from users: an impossible one finds nothing.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Problem> {
        if !is_object_name(name) || !(namespace.is_empty() || is_object_name(namespace)) {
            return Ok(None);
        }
        match self
            .send(collection::<K>(namespace).get(name, &GetParams::default()))
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            found => found.map(Some).map_err(problem("read an object")),
        }
    }

    /// Brings an object up to date, and fails with a conflict if it is gone or was replaced.
    pub async fn refresh<K: Kind>(&self, object: &mut K) -> Result<(), Problem> {
        let key = Key::of(object);
        let live = self.get::<K>(key.namespace(), key.name()).await?;
        *object = live
            .filter(|live| live.meta().uid == object.meta().uid)
            .ok_or_else(|| Problem::conflict("read an object"))?;
        Ok(())
    }

    /// Reads a namespace's objects from the server, page by page, and returns those that are wanted.
    pub async fn list<K: Kind>(
        &self,
        namespace: &str,
        wanted: impl Fn(&K) -> bool,
    ) -> Result<Vec<K>, Problem> {
        let (mut found, mut params) = (Vec::new(), ListParams::default().limit(250));
        while is_object_name(namespace) {
            let page: ObjectList<K> = self
                .send(collection::<K>(namespace).list(&params))
                .await
                .map_err(problem("list objects"))?;
            found.extend(page.items.into_iter().filter(&wanted));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        Ok(found)
    }

    /// Creates an object.
    pub async fn create<K: Kind>(&self, object: &K) -> Result<K, Problem> {
        self.send(creation(object, false))
            .await
            .map_err(problem("create an object"))
    }

    /// Fails if admission would refuse to create it, as in a namespace that is being deleted.
    pub async fn rehearse_create<K: Kind>(&self, object: &K) -> Result<(), Problem> {
        match self.send::<IgnoredAny>(creation(object, true)).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            outcome => outcome.map(drop).map_err(problem("create an object")),
        }
    }

    /// Writes what `edit` changes, if anything. `object` changes only if the write succeeds.
    pub async fn update<K: Kind>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
    ) -> Result<(), Problem> {
        self.replace(object, edit, false).await
    }

    /// Like [`update`](Self::update), for the status.
    pub async fn update_status<K: Kind>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
    ) -> Result<(), Problem> {
        self.replace(object, edit, true).await
    }

    /// Deletes this very version of an object. One that is gone counts as deleted.
    pub async fn delete<K: Kind>(&self, object: &K) -> Result<(), Problem> {
        let key = Key::of(object);
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version(),
        });
        match self
            .send::<IgnoredAny>(collection::<K>(key.namespace()).delete(key.name(), &params))
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            outcome => outcome.map(drop).map_err(problem("delete an object")),
        }
    }

    /// Logs a success and records it as an Event.
    pub fn announce(&self, object: &impl Kind, reason: &str, message: &str) {
        tracing::info!(reason, "{message}");
        self.event("Normal", object, reason, message);
    }

    /// Logs a warning and records it as an Event.
    pub fn warn(&self, object: &impl Kind, reason: &str, message: &str) {
        tracing::warn!(reason, "{message}");
        self.event("Warning", object, reason, message);
    }

    pub(super) fn event(&self, kind: &str, object: &impl Kind, reason: &str, message: &str) {
        self.context.events().core(Event {
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            message: Some(message.into()),
            involved_object: object.object_ref(&()),
            source: Some(EventSource {
                component: Some(self.source.into()),
                host: None,
            }),
            ..Event::default()
        });
    }

    pub(super) fn client(&self) -> &Client {
        self.context.client()
    }

    async fn replace<K: Kind>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
        status: bool,
    ) -> Result<(), Problem> {
        let mut edited = object.clone();
        edit(&mut edited);
        if edited == *object {
            return Ok(());
        }
        // Left out, they are kept as they are.
        edited.meta_mut().managed_fields = None;
        let (key, params) = (Key::of(object), PostParams::default());
        let collection = collection::<K>(key.namespace());
        let request = match status {
            true => collection.replace_subresource("status", key.name(), &params, json(&edited)),
            false => collection.replace(key.name(), &params, json(&edited)),
        };
        *object = match self.send(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {
                Err(Problem::conflict("update an object"))
            }
            outcome => outcome.map_err(problem("update an object")),
        }?;
        Ok(())
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> kube::Result<T> {
        let call = self
            .client()
            .request_text(request.map_err(kube::Error::BuildRequest)?);
        let text = tokio::time::timeout(DEADLINE, call)
            .await
            .map_err(|late| kube::Error::Service(late.into()))??;
        // Not by kube, which logs a body that it cannot read: it may be a Secret.
        serde_json::from_str(&text).map_err(kube::Error::SerdeError)
    }
}

fn collection<K: Kind>(namespace: &str) -> Request {
    Request::new(K::url_path(
        &(),
        Some(namespace).filter(|namespace| !namespace.is_empty()),
    ))
}

fn creation<K: Kind>(object: &K, dry_run: bool) -> Built {
    let params = PostParams {
        dry_run,
        ..PostParams::default()
    };
    collection::<K>(Key::of(object).namespace()).create(&params, json(object))
}

fn json(object: &impl Kind) -> Vec<u8> {
    serde_json::to_vec(object).expect("resources have only strings for keys")
}

fn problem(step: &'static str) -> impl FnOnce(kube::Error) -> Problem {
    move |error| match &error {
        kube::Error::Api(status) if status.code == 409 => Problem::conflict(step),
        _ => {
            let mut problem = Problem::retry(step, describe(&error));
            problem.is_forbidden = matches!(&error, kube::Error::Api(status) if status.code == 403);
            problem
        }
    }
}
