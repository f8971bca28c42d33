//! Reading and writing objects of any kind, as the administrator.

use std::path::Path;
use std::sync::PoisonError;

use anyhow::{Context, Result, anyhow};
use http::Method;
use kube::Client;
use serde_json::Value;

use crate::{ControlPlane, eventually, parse_yaml, read_manifests};

const JSON: &str = "application/json";

/// How a kind is served.
#[derive(Clone)]
pub(crate) struct Resource {
    plural: String,
    namespaced: bool,
}

impl ControlPlane {
    /// Gets an API path, such as `/api/v1/namespaces/default/pods?limit=1`.
    ///
    /// Here and in the other calls, a refusal by the server downcasts to [`kube::Error`].
    pub async fn get(&self, path: &str) -> Result<Value> {
        send(&self.client(), Method::GET, path, JSON, None).await
    }

    /// Posts to an API path.
    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        send(&self.client(), Method::POST, path, JSON, Some(body)).await
    }

    /// Sends a JSON merge patch to an API path.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        send(
            &self.client(),
            Method::PATCH,
            path,
            "application/merge-patch+json",
            Some(patch),
        )
        .await
    }

    /// Deletes what is at an API path.
    pub async fn delete(&self, path: &str) -> Result<Value> {
        send(&self.client(), Method::DELETE, path, JSON, None).await
    }

    /// Applies an object on the server's side and returns what was stored.
    ///
    /// It waits for the object's kind to be served and, given a CRD, for the kind that it defines.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        self.apply_with(&self.client(), object).await
    }

    /// [Applies](Self::apply) objects in order, except that what others need goes first:
    /// Namespaces, CRDs and ConstraintTemplates.
    pub async fn apply_all(&self, objects: &[Value]) -> Result<()> {
        let client = self.client();
        let mut objects = Vec::from_iter(objects);
        objects.sort_by_key(|object| match object["kind"].as_str() {
            Some("Namespace" | "CustomResourceDefinition") => 0,
            Some("ConstraintTemplate") => 1,
            _ => 2,
        });
        for object in objects {
            self.apply_with(&client, object).await?;
        }
        Ok(())
    }

    /// [Applies](Self::apply_all) the documents of a YAML stream.
    pub async fn apply_yaml(&self, yaml: &str) -> Result<()> {
        self.apply_all(&parse_yaml(yaml)?).await
    }

    /// [Applies](Self::apply_all) a file, or the YAML and JSON files below a folder.
    pub async fn apply_path(&self, path: impl AsRef<Path>) -> Result<()> {
        self.apply_all(&read_manifests(path)?).await
    }

    /// The API path of the collection that an object belongs in. Waits for its kind to be served.
    pub async fn collection_path(&self, object: &Value) -> Result<String> {
        let api_version = text(object, "/apiVersion")?;
        let Resource { plural, namespaced } =
            self.resource(api_version, text(object, "/kind")?).await?;
        let root = root_of(api_version);
        Ok(if namespaced {
            let namespace = text(object, "/metadata/namespace").unwrap_or("default");
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        })
    }

    async fn apply_with(&self, client: &Client, object: &Value) -> Result<Value> {
        let name = text(object, "/metadata/name")?;
        let collection = self.collection_path(object).await?;
        let path = format!("{collection}/{name}?fieldManager=testbed&force=true");
        let stored = eventually(&format!("{collection} is served"), async || {
            match send(
                client,
                Method::PATCH,
                &path,
                "application/apply-patch+yaml",
                Some(object),
            )
            .await
            {
                Err(error) if is_not_served_yet(&error) => Err(error),
                outcome => Ok(outcome),
            }
        })
        .await??;

        if stored["kind"] == "CustomResourceDefinition" {
            let (group, kind) = (
                text(&stored, "/spec/group")?,
                text(&stored, "/spec/names/kind")?,
            );
            let versions = stored["spec"]["versions"].as_array().into_iter().flatten();
            for version in versions.filter(|version| version["served"] == true) {
                self.resource(&format!("{group}/{}", text(version, "/name")?), kind)
                    .await?;
            }
        }
        Ok(stored)
    }

    async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let known = || {
            self.resources
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(resource) = known().get(&key) {
            return Ok(resource.clone());
        }
        let client = self.client();
        let resource = eventually(&format!("{api_version} {kind} is served"), async || {
            let list = send(&client, Method::GET, &root_of(api_version), JSON, None).await?;
            let mut resources = list["resources"].as_array().into_iter().flatten();
            let found = resources.find_map(|resource| {
                let plural = resource["name"].as_str()?.to_owned();
                let namespaced = resource["namespaced"] == true;
                (resource["kind"] == kind && !plural.contains('/'))
                    .then_some(Resource { plural, namespaced })
            });
            found.context("discovery does not list it")
        })
        .await?;
        known().insert(key, resource.clone());
        Ok(resource)
    }
}

fn root_of(api_version: &str) -> String {
    let prefix = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{prefix}/{api_version}")
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    let field = object.pointer(pointer).and_then(Value::as_str);
    field.ok_or_else(|| anyhow!("{pointer} is missing from {:.200}", object.to_string()))
}

/// A missing namespace is a 404 too, but one that names what is missing.
fn is_not_served_yet(error: &anyhow::Error) -> bool {
    let Some(kube::Error::Api(status)) = error.downcast_ref() else {
        return false;
    };
    let names_something = status
        .details
        .as_ref()
        .is_some_and(|details| !details.name.is_empty());
    (status.code == 404 && !names_something) || status.code == 429
}

async fn send(
    client: &Client,
    method: Method,
    path: &str,
    content_type: &str,
    body: Option<&Value>,
) -> Result<Value> {
    let request = http::Request::builder()
        .method(&method)
        .uri(path)
        .header(http::header::CONTENT_TYPE, content_type)
        .body(
            body.map(serde_json::to_vec)
                .transpose()?
                .unwrap_or_default(),
        )
        .with_context(|| format!("{method} {path}"))?;
    client
        .request(request)
        .await
        .with_context(|| format!("{method} {path}"))
}
