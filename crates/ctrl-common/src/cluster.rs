//! Reads from the API server, and writes that carry the version which they were planned on.

use std::time::Duration;

use flotilla_text::names::{is_name, is_namespace};
use kube::{
    Client, Resource,
    api::{
        DeleteParams, GetParams, ListParams, ObjectList, ObjectMeta, Patch, PatchParams,
        PostParams, Preconditions,
    },
    core::{Request, request},
};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::{Failure, Key};

const DEADLINE: Duration = Duration::from_secs(30);
/// A page is in memory several times over while it is decoded.
pub(crate) const PAGE: u32 = 250;

type Built = Result<http::Request<Vec<u8>>, request::Error>;

/// A typed resource. `PartialObjectMeta<K>` is one too, and has the server send only metadata.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Send + Sync + 'static> Kind for K {}

/// An API server. Each call has 30 seconds, and fails with a [`Failure::retry`] that names the kind.
///
/// A write to an object that has changed or gone since it was read fails with a conflict. That
/// makes it safe to plan on a [`Store`](crate::Store), which lags the server.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    article: &'static str,
}

impl Cluster {
    /// The cluster that `client` talks to.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            article: "the",
        }
    }

    /// For a second cluster: `article`, such as "the target", stands before the kind in its failures.
    pub fn called(self, article: &'static str) -> Self {
        Self { article, ..self }
    }

    /// For a call that is not offered here.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Reads an object. Names come from users, so an impossible name finds nothing and makes no call.
    pub async fn get<K: Kind>(&self, key: &Key) -> Result<Option<K>, Failure> {
        let (namespace, name) = (key.namespace(), key.name());
        if !is_name(name) || !(namespace.is_empty() || is_namespace(namespace)) {
            return Ok(None);
        }
        let get = match K::metadata_api() {
            true => Request::get_metadata,
            false => Request::get,
        };
        let request = get(&collection::<K>(namespace), name, &GetParams::default());
        match self.send(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            found => found.map(Some).map_err(self.failure::<K>("read", "")),
        }
    }

    /// Reads an object again. It is a conflict if the object is gone or another has taken its name.
    pub async fn refresh<K: Kind>(&self, object: &mut K) -> Result<(), Failure> {
        let live = self.get::<K>(&Key::of(object)).await?;
        *object = live
            .filter(|live| live.meta().uid == object.meta().uid)
            .ok_or_else(|| Failure::conflict(self.step::<K>("read", "")))?;
        Ok(())
    }

    /// Lists one namespace, or all, a page at a time, and shows `visit` each object.
    pub async fn for_each<K: Kind>(
        &self,
        namespace: Option<&str>,
        mut params: ListParams,
        mut visit: impl FnMut(K),
    ) -> Result<(), Failure> {
        if namespace.is_some_and(|namespace| !is_namespace(namespace)) {
            return Ok(());
        }
        let collection = collection::<K>(namespace.unwrap_or_default());
        params.limit.get_or_insert(PAGE);
        loop {
            let request = match K::metadata_api() {
                true => collection.list_metadata(&params),
                false => collection.list(&params),
            };
            let page = self.send::<ObjectList<K>>(request).await;
            let page = page.map_err(Failure::during(format!("list {}", K::plural(&()))))?;
            page.items.into_iter().for_each(&mut visit);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    /// The wanted objects of one namespace.
    pub async fn list<K: Kind>(
        &self,
        namespace: &str,
        wanted: impl Fn(&K) -> bool,
    ) -> Result<Vec<K>, Failure> {
        let mut found = Vec::new();
        let keep = |object| found.extend(Some(object).filter(&wanted));
        self.for_each(Some(namespace), ListParams::default(), keep)
            .await?;
        Ok(found)
    }

    /// Creates an object. It is a conflict if the name is taken.
    pub async fn create<K: Kind + Serialize>(&self, object: &K) -> Result<K, Failure> {
        let created = self.send(creation(object, false)).await;
        created.map_err(self.failure::<K>("create", ""))
    }

    /// Creates an object, or reads the one that has its name already.
    pub async fn create_or_get<K: Kind + Serialize>(&self, object: &K) -> Result<K, Failure> {
        match self.create(object).await {
            // A quota that loses a race of its own answers with a conflict too, and nothing is created.
            Err(conflict) if conflict.is_conflict() => {
                self.get(&Key::of(object)).await?.ok_or(conflict)
            }
            created => created,
        }
    }

    /// Fails if admission would refuse to create the object, as in a namespace that is being deleted.
    pub async fn create_dry_run<K: Kind + Serialize>(&self, object: &K) -> Result<(), Failure> {
        match self.send::<IgnoredAny>(creation(object, true)).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop).map_err(self.failure::<K>("create", "")),
        }
    }

    /// Writes what `edit` changes, if anything, and leaves the stored result in `object`.
    ///
    /// It sends the whole object, so `K` must have every field that the object can hold.
    pub async fn update<K: Kind + Serialize + PartialEq>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
    ) -> Result<(), Failure> {
        self.replace(object, edit, false).await
    }

    /// Like [`update`](Self::update), for the status.
    pub async fn update_status<K: Kind + Serialize + PartialEq>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
    ) -> Result<(), Failure> {
        self.replace(object, edit, true).await
    }

    /// Merges the JSON object `patch` into the object that was `read`, and returns the result.
    pub async fn patch<K: Kind>(&self, read: &ObjectMeta, patch: Value) -> Result<K, Failure> {
        let (collection, name, patch) = versioned::<K>(read, patch);
        let request = match K::metadata_api() {
            true => collection.patch_metadata(name, &PatchParams::default(), &patch),
            false => collection.patch(name, &PatchParams::default(), &patch),
        };
        self.write(request, "").await
    }

    /// Merges `status` into the status of the object that was `read`, and returns the result.
    pub async fn patch_status<K: Kind>(
        &self,
        read: &ObjectMeta,
        status: Value,
    ) -> Result<K, Failure> {
        let (collection, name, patch) = versioned::<K>(read, serde_json::json!({"status": status}));
        let request = collection.patch_subresource("status", name, &PatchParams::default(), &patch);
        self.write(request, "'s status").await
    }

    /// Deletes an object, and in the background those that it owns. One that is gone counts as deleted.
    ///
    /// The UID and the resourceVersion must match, as far as `object` has them.
    pub async fn delete<K: Kind>(&self, object: &K) -> Result<(), Failure> {
        let (key, metadata) = (Key::of(object), object.meta());
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: metadata.uid.clone(),
            resource_version: metadata.resource_version.clone(),
        });
        let request = collection::<K>(key.namespace()).delete(key.name(), &params);
        match self.send::<IgnoredAny>(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            deleted => deleted.map(drop).map_err(self.failure::<K>("delete", "")),
        }
    }

    async fn replace<K: Kind + Serialize + PartialEq>(
        &self,
        object: &mut K,
        edit: impl FnOnce(&mut K),
        is_status: bool,
    ) -> Result<(), Failure> {
        let mut edited = object.clone();
        edit(&mut edited);
        if edited == *object {
            return Ok(());
        }
        // The server keeps the managed fields that a write leaves out.
        edited.meta_mut().managed_fields = None;
        let (key, params, body) = (Key::of(object), PostParams::default(), json(&edited));
        let (collection, name) = (collection::<K>(key.namespace()), key.name());
        let (request, part) = match is_status {
            true => (
                collection.replace_subresource("status", name, &params, body),
                "'s status",
            ),
            false => (collection.replace(name, &params, body), ""),
        };
        *object = self.write(request, part).await?;
        Ok(())
    }

    async fn write<K: Kind>(&self, request: Built, part: &str) -> Result<K, Failure> {
        match self.send(request).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {
                Err(Failure::conflict(self.step::<K>("write", part)))
            }
            written => written.map_err(self.failure::<K>("write", part)),
        }
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> kube::Result<T> {
        let text = self.text(request).await?;
        // kube would log a body that it cannot read, and the body may be a Secret.
        serde_json::from_str(&text).map_err(kube::Error::SerdeError)
    }

    async fn text(&self, request: Built) -> kube::Result<String> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let reply = tokio::time::timeout(DEADLINE, self.client.request_text(request)).await;
        reply.map_err(|late| kube::Error::Service(late.into()))?
    }

    fn step<K: Kind>(&self, verb: &str, ending: &str) -> String {
        format!("{verb} {} {}{ending}", self.article, K::kind(&()))
    }

    fn failure<K: Kind>(&self, verb: &str, ending: &str) -> impl FnOnce(kube::Error) -> Failure {
        move |error| Failure::during(self.step::<K>(verb, ending))(error)
    }
}

fn collection<K: Kind>(namespace: &str) -> Request {
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    Request::new(K::url_path(&(), namespace))
}

fn creation<K: Kind + Serialize>(object: &K, dry_run: bool) -> Built {
    let params = PostParams {
        dry_run,
        ..PostParams::default()
    };
    collection::<K>(Key::of(object).namespace()).create(&params, json(object))
}

fn versioned<K: Kind>(read: &ObjectMeta, mut patch: Value) -> (Request, &str, Patch<Value>) {
    patch["metadata"]["resourceVersion"] = read.resource_version.clone().into();
    (
        collection::<K>(read.namespace.as_deref().unwrap_or_default()),
        read.name.as_deref().unwrap_or_default(),
        Patch::Merge(patch),
    )
}

fn json(object: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(object).expect("resources have only strings for keys")
}
