//! Refuses a filter that names a namespace or a label which nothing has.
//!
//! Such a filter hides every violation, and so would pass the gate.

use std::sync::Arc;

use anyhow::bail;
use audit_core::{RawObject, Role, Update};
use audit_report::Filters;
use flotilla_policy::Gvk;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cluster::{self, Api, Form, Pager, Resource},
    once::Inspect,
    sources::Sources,
};

const PAGE_SIZE: u32 = 500;

/// What the filters ask for, and no object has had yet.
pub struct Typos {
    unseen: Arc<Mutex<Vec<Sought>>>,
    api: Option<Api>,
    /// That of `--cluster -n`.
    only_namespace: Option<String>,
}

enum Sought {
    Namespace(String),
    /// A key, and its value unless any will do.
    Label(String, Option<String>),
}

#[derive(Deserialize)]
struct Object {
    metadata: Value,
}

impl Typos {
    pub fn start(filters: &Filters, sources: &Sources) -> Self {
        let namespaces = filters.only_namespace.iter().cloned();
        let labels = filters.selector.iter().flat_map(|it| &it.wanted);
        let labels = labels.map(|(key, value)| Sought::Label(key.clone(), value.clone()));
        let mut unseen = Vec::from_iter(namespaces.map(Sought::Namespace).chain(labels));
        for object in sources.objects.iter().filter(|_| sources.api.is_none()) {
            see_raw(&mut unseen, &object.name.gvk, &object.raw);
        }
        Self {
            unseen: Arc::new(unseen.into()),
            api: sources.cluster().cloned(),
            only_namespace: sources.only_namespace.clone(),
        }
    }

    /// What looks at the objects that the audit lists.
    pub fn inspector(&self) -> Inspect {
        let unseen = self.unseen.clone();
        Box::new(move |gvk, update| {
            if let Update::Listed(page) = update {
                let mut unseen = unseen.lock();
                for raw in page.iter().filter(|it| it.role != Role::Context) {
                    see_raw(&mut unseen, gvk, raw);
                }
            }
        })
    }

    /// Fails if neither an audited object nor a Namespace has what a filter asks for.
    pub async fn refuse(self) -> anyhow::Result<()> {
        let mut unseen = std::mem::take(&mut *self.unseen.lock());
        if let Some(api) = self.api.as_ref().filter(|_| !unseen.is_empty()) {
            for namespace in namespaces(api, self.only_namespace.as_deref()).await {
                see(&mut unseen, true, &namespace["metadata"]);
            }
        }
        match unseen.first() {
            None => Ok(()),
            Some(Sought::Namespace(name)) => {
                bail!("--only-namespace: the audit has found no namespace {name:?}")
            }
            Some(Sought::Label(key, value)) => {
                let value = value.as_ref().map(|it| format!("={it}"));
                let label = format!("{key}{}", value.unwrap_or_default());
                bail!(
                    "--selector: the audit has found no object or Namespace with the label {label}"
                )
            }
        }
    }
}

/// One Namespace, or all. Those that cannot be read vouch for no filter.
async fn namespaces(api: &Api, only: Option<&str>) -> Vec<Value> {
    if let Some(name) = only {
        let found = cluster::find_namespace(api, name).await;
        return found.into_iter().flatten().collect();
    }
    let resource = Resource::known("v1", "Namespace", "namespaces");
    let pager = Pager::new(api, &resource, "", PAGE_SIZE).in_form(Form::Metadata);
    let listed = pager.collect().await.unwrap_or_default();
    listed.into_iter().flatten().collect()
}

fn see_raw(unseen: &mut Vec<Sought>, gvk: &Gvk, raw: &RawObject) {
    if !unseen.is_empty()
        && let Ok(Object { metadata }) = serde_json::from_slice(&raw.json)
    {
        see(unseen, gvk.is_namespace(), &metadata);
    }
}

fn see(unseen: &mut Vec<Sought>, is_namespace: bool, metadata: &Value) {
    let home = &metadata[if is_namespace { "name" } else { "namespace" }];
    unseen.retain(|sought| match sought {
        Sought::Namespace(name) => home != name,
        Sought::Label(key, Some(value)) => metadata["labels"][key] != *value,
        Sought::Label(key, None) => metadata["labels"][key].is_null(),
    });
}
