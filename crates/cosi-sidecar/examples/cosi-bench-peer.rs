//! The two companions of `cargo xtask bench cosi` and `shards`, built with the sidecar's own profile.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use cosi_api::{
    Bucket, BucketAccess, finalizer,
    grpc::{self, identity_server::*, provisioner_server::*},
};
use ctrl_common::Meta;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Event, Secret};
use kube::{Api, Resource, ResourceExt};
use serde_json::{from_value, json};
use tokio::sync::Mutex;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

#[derive(clap::Parser)]
enum Role {
    /// A driver named `instant` that answers at once, or after a delay
    Driver {
        socket: PathBuf,
        /// Of every call but that for its name
        #[arg(default_value = "0s", value_parser = go_compat::duration::parse)]
        delay: Duration,
    },
    /// Makes the API calls of granting every access in `default`, with no watch and no driver
    BareClient { workers: usize, events: usize },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match clap::Parser::parse() {
        Role::Driver { socket, delay } => serve(&socket, delay).await,
        Role::BareClient { workers, events } => grant_all(workers, events).await,
    }
}

async fn grant_all(workers: usize, events: usize) -> Result<()> {
    let client = ctrl_common::ClusterArgs::default().client("cosi-bench-peer")?;
    let buckets = Api::<Bucket>::all(client.clone());
    let accesses = Api::<BucketAccess>::namespaced(client.clone(), "default");
    let secrets = Api::<Secret>::namespaced(client.clone(), "default");
    let recorder = Api::<Event>::namespaced(client, "default");
    let post = Default::default();

    // The accesses of one Bucket take turns at writing it.
    let listed = buckets.list(&Default::default()).await?.into_iter();
    let by_claim: HashMap<_, _> = listed
        .map(|bucket| (bucket.claim()[1].to_owned(), Mutex::new(bucket.name_any())))
        .collect();
    let record = async |access: &BucketAccess| {
        let name = by_claim
            .get(&access.spec.bucket_claim_name)
            .context("an access has no Bucket")?
            .lock()
            .await;
        let mut bucket = buckets.get(&name).await?;
        // The request, and then its account.
        for length in [5, 8] {
            bucket.add_finalizer(finalizer::BUCKET_IN_USE);
            bucket.annotate(
                &format!("flotilla/note-{}", access.id()),
                &access.id().repeat(length),
            );
            bucket.metadata.managed_fields = None;
            bucket = buckets.replace(&name, &post, &bucket).await?;
        }
        anyhow::Ok(())
    };

    let grant = async |(number, mut access): (usize, BucketAccess)| {
        let (name, account) = (access.name_any(), format!("ba-{}", access.id()));
        secrets.get_opt(&name).await?;
        // About as much as the sidecar writes.
        let notes =
            |count| (0..count).map(|note| (format!("flotilla/note-{note}"), account.clone()));
        access.annotations_mut().extend(notes(3));
        access.add_finalizer(finalizer::ACCESS);
        access.metadata.managed_fields = None;
        let mut access = accesses.replace(&name, &post, &access).await?;
        record(&access).await?;
        let mut secret: Secret = from_value(json!({
            "metadata": {"name": name, "labels": {"flotilla/cosi-driver": "instant"}, "ownerReferences": [access.owner_ref(&())]},
            "stringData": {"BucketInfo": account.repeat(9)},
        }))?;
        secret.annotations_mut().extend(notes(3));
        secret.add_finalizer(finalizer::SECRET);
        secrets.create(&post, &secret).await?;
        (access.status.account_id, access.status.access_granted) = (account.clone(), true);
        access.metadata.managed_fields = None;
        accesses.replace_status(&name, &post, &access).await?;
        if number < events {
            let event = json!({"metadata": {"name": name}, "involvedObject": access.object_ref(&()), "type": "Normal", "reason": "AccessGranted", "message": account});
            recorder.create(&post, &from_value(event)?).await?;
        }
        anyhow::Ok(())
    };
    let listed = accesses.list(&Default::default()).await?;
    stream::iter(listed)
        .enumerate()
        .map(grant)
        .buffer_unordered(workers)
        .try_collect::<()>()
        .await?;
    println!("done");
    Ok(())
}

async fn serve(socket: &Path, delay: Duration) -> Result<()> {
    let listener = tokio::net::UnixListener::bind(socket).context("cannot listen")?;
    let incoming = stream::poll_fn(|context| {
        listener
            .poll_accept(context)
            .map_ok(|(stream, _)| stream)
            .map(Some)
    });
    let service = tower::service_fn(
        move |request: http::Request<tonic::body::Body>| async move {
            if request.uri().path().contains("Identity") {
                return IdentityServer::new(Instant).oneshot(request).await;
            }
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            ProvisionerServer::new(Instant).oneshot(request).await
        },
    );
    Ok(tonic::transport::Server::builder()
        .serve_with_incoming(service, incoming)
        .await?)
}

struct Instant;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Identity for Instant {
    async fn driver_get_info(
        &self,
        _: Request<grpc::DriverGetInfoRequest>,
    ) -> Reply<grpc::DriverGetInfoResponse> {
        Ok(Response::new(grpc::DriverGetInfoResponse {
            name: "instant".into(),
        }))
    }
}

#[tonic::async_trait]
impl Provisioner for Instant {
    async fn driver_create_bucket(
        &self,
        call: Request<grpc::DriverCreateBucketRequest>,
    ) -> Reply<grpc::DriverCreateBucketResponse> {
        Ok(Response::new(grpc::DriverCreateBucketResponse {
            bucket_id: call.into_inner().name,
            bucket_info: None,
        }))
    }

    async fn driver_delete_bucket(
        &self,
        _: Request<grpc::DriverDeleteBucketRequest>,
    ) -> Reply<grpc::DriverDeleteBucketResponse> {
        Ok(Response::new(Default::default()))
    }

    async fn driver_grant_bucket_access(
        &self,
        call: Request<grpc::DriverGrantBucketAccessRequest>,
    ) -> Reply<grpc::DriverGrantBucketAccessResponse> {
        let name = call.into_inner().name;
        let secrets = ["accessKeyID", "accessSecretKey"]
            .map(|key| (key.to_owned(), name.clone()))
            .into();
        let credentials = [("s3".into(), grpc::CredentialDetails { secrets })].into();
        Ok(Response::new(grpc::DriverGrantBucketAccessResponse {
            account_id: name,
            credentials,
        }))
    }

    async fn driver_revoke_bucket_access(
        &self,
        _: Request<grpc::DriverRevokeBucketAccessRequest>,
    ) -> Reply<grpc::DriverRevokeBucketAccessResponse> {
        Ok(Response::new(Default::default()))
    }
}
