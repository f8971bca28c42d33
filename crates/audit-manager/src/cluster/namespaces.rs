//! The Namespaces of one audit, for the constraints that read them.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Api, Pager, Resource};
use crate::evaluation::Namespace;

pub fn namespaces_resource() -> Resource {
    Resource::known("v1", "Namespace", "namespaces")
}

#[derive(Default)]
pub struct Namespaces(Mutex<HashMap<String, Namespace>>);

impl Namespaces {
    /// A failure here costs only time: what is missing is asked for by name.
    pub async fn list(api: &Api, page_size: u32) -> Self {
        let listed = Pager::new(api, &namespaces_resource(), "", page_size)
            .collect()
            .await;
        let known = listed.into_iter().flatten().filter_map(|object| {
            Some((
                object.name.name.clone(),
                Namespace::Known(Arc::new(object.parse().ok()?)),
            ))
        });
        Self(Mutex::new(known.collect()))
    }

    pub async fn get(&self, api: &Api, name: &str) -> Namespace {
        if let Some(namespace) = self.0.lock().get(name) {
            return namespace.clone();
        }
        let namespace = match api
            .get::<Value>(&format!("/api/v1/namespaces/{name}"))
            .await
        {
            Ok(value) => Namespace::Known(Arc::new(value)),
            Err(error) => {
                Namespace::Unavailable(format!("cannot read its Namespace: {error}").into())
            }
        };
        self.0.lock().insert(name.to_owned(), namespace.clone());
        namespace
    }
}
