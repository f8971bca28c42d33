//! The Secret that gets the token, and the version-checked writes to Secrets.

use ctrl_common::{Failure, Key};
use flotilla_text::names;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    content::{Changes, Content},
    keys,
    reconcile::{Live, Requestor},
    request::{Names, Request, invalid},
    source::Source,
};

/// A destination as it was just read.
pub struct Destination {
    /// `None` for the source itself.
    pub target: Option<Key>,
    /// Empty for a target Secret that does not exist yet.
    pub secret: Secret,
    pub content: Content,
    pub token: Option<String>,
    pub claimed: bool,
}

pub fn secrets(client: &Client, secret: &Key) -> Api<Secret> {
    Api::namespaced(client.clone(), secret.namespace())
}

/// The source that a target Secret says it belongs to.
pub fn owner(metadata: &ObjectMeta) -> Option<Key> {
    let (namespace, name) = keys::annotation(metadata, keys::SOURCE)?.split_once('/')?;
    (names::is_namespace(namespace) && names::is_name(name)).then(|| Key::new(namespace, name))
}

/// A merge patch that fails with a conflict unless the Secret is still as it was `read`.
pub async fn patch(
    client: &Client,
    read: &ObjectMeta,
    mut metadata: Value,
    data: &Changes,
) -> kube::Result<()> {
    metadata["resourceVersion"] = json!(read.resource_version);
    let mut patch = json!({"metadata": metadata});
    if !data.is_empty() {
        patch["data"] = json!(data);
    }
    let api = Api::<Secret>::namespaced(
        client.clone(),
        read.namespace.as_deref().unwrap_or_default(),
    );
    let name = read.name.as_deref().unwrap_or_default();
    api.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .map(drop)
}

impl Destination {
    pub fn new(target: Option<Key>, secret: Secret, source: &Key) -> Self {
        let (content, token) = Content::read(&secret);
        let metadata = &secret.metadata;
        let claimed = target.is_none()
            || (keys::label(metadata, keys::MANAGED) == Some("true")
                && owner(metadata).as_ref() == Some(source));
        Self {
            target,
            secret,
            content,
            token,
            claimed,
        }
    }

    /// Whether the Secret exists, and we did not create it.
    pub fn is_foreign(&self) -> bool {
        let metadata = &self.secret.metadata;
        metadata.uid.is_some() && !keys::is_on(metadata, keys::CREATED)
    }

    /// Writes `data` to the target Secret, and marks it as this source's.
    pub async fn write_target(
        &self,
        client: &Client,
        target: &Key,
        source: &Key,
        data: &Changes,
    ) -> Result<(), Failure> {
        let mut metadata = json!({"labels": {keys::MANAGED: "true"}, "annotations": {keys::SOURCE: source.to_string()}});
        if self.secret.metadata.uid.is_some() {
            return patch(client, &self.secret.metadata, metadata, data)
                .await
                .map_err(Failure::retry("write the target Secret"));
        }
        const STEP: &str = "create the target Secret";
        metadata["name"] = json!(target.name());
        metadata["annotations"][keys::CREATED] = json!("true");
        let secret = Secret {
            metadata: serde_json::from_value(metadata).map_err(Failure::retry(STEP))?,
            type_: Some("Opaque".to_owned()),
            data: Some(
                data.iter()
                    .filter_map(|(key, value)| Some(((*key).to_owned(), value.clone()?)))
                    .collect(),
            ),
            ..Secret::default()
        };
        secrets(client, target)
            .create(&PostParams::default(), &secret)
            .await
            .map(drop)
            .map_err(Failure::retry(STEP))
    }
}

impl Requestor {
    /// Reads the destination, and makes sure that this source can and may write to it.
    pub async fn destination<'a>(
        &self,
        source: &'a Source,
        request: &'a Request,
        secret: &'a Secret,
    ) -> Result<Live<'a>, Failure> {
        let live = |destination| Live {
            secret,
            source,
            request,
            destination,
        };
        let itself = || {
            source.content.check(request, false)?;
            Ok(live(Destination::new(None, secret.clone(), &source.key)))
        };
        let Some(target) = &request.names.target else {
            return itself();
        };
        let read = secrets(&self.target.client, target)
            .get_opt(target.name())
            .await;
        let found = read
            .map_err(Failure::retry("read the target Secret"))?
            .unwrap_or_default();
        // Two kubeconfigs can lead to one cluster.
        if found.metadata.uid == secret.metadata.uid {
            return itself();
        }
        self.related.want_targets();
        if let Some(other) = owner(&found.metadata).filter(|owner| *owner != source.key) {
            self.yield_to(&other, source, target).await?;
        }
        let live = live(Destination::new(Some(target.clone()), found, &source.key));
        let checked = self.check_target(&live, target).await;
        if let Err(Failure::Stall { .. }) = checked {
            let version = &live.destination.secret.metadata.resource_version;
            self.wake_on_change(&source.key, target, version.clone());
        }
        checked.map(|()| live)
    }

    async fn check_target(&self, live: &Live<'_>, target: &Key) -> Result<(), Failure> {
        if keys::is_request(&live.destination.secret.metadata) {
            return Err(invalid(
                keys::TARGET_NAME,
                format!(
                    "the Secret {target} asks for a token itself, and the two would overwrite each other"
                ),
            ));
        }
        // First, so that a request learns nothing about the content of somebody else's Secret.
        self.check_ownership(live, target).await?;
        live.destination.content.check(live.request, true)
    }

    /// Notes on the source why its target Secret gets no token, for `status`.
    pub async fn note_target_problem(
        &self,
        secret: &Secret,
        failure: &Failure,
    ) -> Result<(), Failure> {
        let problem = failure.to_string();
        if self.options.dry_run
            || matches!(failure, Failure::Retry { .. })
            || keys::annotation(&secret.metadata, keys::TARGET_PROBLEM) == Some(&problem)
        {
            return Ok(());
        }
        let metadata = json!({"annotations": {keys::TARGET_PROBLEM: problem}});
        patch(
            self.context.client(),
            &secret.metadata,
            metadata,
            &Changes::new(),
        )
        .await
        .map_err(Failure::retry("annotate the Secret"))
    }

    /// Waits for as long as `other` still names the target Secret.
    async fn yield_to(&self, other: &Key, source: &Source, target: &Key) -> Result<(), Failure> {
        // Before the read, so that no change to `other` falls between the two.
        self.related.wake_after(other, &source.key);
        let read = secrets(self.context.client(), other)
            .get_metadata_opt(other.name())
            .await;
        let still_names_it = read
            .map_err(Failure::retry(
                "read the source that owns the target Secret",
            ))?
            .is_some_and(|other| {
                let metadata = &other.metadata;
                keys::is_request(metadata)
                    && metadata.deletion_timestamp.is_none()
                    && Names::target_of(metadata).ok().flatten().as_ref() == Some(target)
            });
        if still_names_it {
            return Err(Failure::Wait {
                what: format!("the Secret {other} to give up the target Secret {target}"),
            });
        }
        Ok(())
    }
}
