//! Reads the Secret that is to get the token.

use ctrl_common::{Failure, FailureKind, Key, Meta};
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;

use crate::{
    destination::{Destination, owner},
    keys,
    request::{Names, Request, invalid},
    requestor::Requestor,
    secret::Live,
    source::Source,
    watches::wake_on_change,
};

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
        let found = self.target.secrets.get::<Secret>(target).await?;
        let found = found.unwrap_or_else(|| {
            let mut new = Secret::default();
            if let Some((key, value)) = request.shape.annotation() {
                new.annotate(key, value);
            }
            new
        });
        // Two kubeconfigs can lead to one cluster.
        if found.metadata.uid == secret.metadata.uid {
            return itself();
        }
        self.targets_wanted.notify_one();
        if let Some(other) = owner(&found.metadata).filter(|owner| *owner != source.key) {
            self.wait_for_owner(&other, target).await?;
        }
        let live = live(Destination::new(Some(target.clone()), found, &source.key));
        let checked = self.check_target(&live, target).await;
        if checked
            .as_ref()
            .is_err_and(|it| it.kind() == FailureKind::Stall)
        {
            let version = &live.destination.secret.metadata.resource_version;
            wake_on_change(self, &source.key, target, version.clone());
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

    /// Waits for as long as `other` still names the target Secret.
    async fn wait_for_owner(&self, other: &Key, target: &Key) -> Result<(), Failure> {
        let read = self
            .context
            .cluster()
            .get::<PartialObjectMeta<Secret>>(other);
        let still_names_it = read.await?.is_some_and(|other| {
            let metadata = &other.metadata;
            keys::is_request(metadata)
                && metadata.deletion_timestamp.is_none()
                && Names::target_of(metadata).ok().flatten().as_ref() == Some(target)
        });
        if still_names_it {
            return Err(Failure::wait(format_args!(
                "the Secret {other} to give up the target Secret {target}"
            )));
        }
        Ok(())
    }
}
