//! The gRPC services.

use std::sync::Arc;

use cosi_api::{
    ID_IS_NAME,
    grpc::{self, identity_server::Identity, provisioner_server::Provisioner},
    is_s3_bucket_name,
};
use ctrl_common::Locks;
use tonic::{Request, Response, Status, metadata::MetadataValue};

use crate::{
    isolation::Isolation, recent_keys::RecentKeys, request, settings::Settings, store::Store,
};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Driver {
    name: String,
    pub store: Arc<Store>,
    pub isolation: Arc<Isolation>,
    /// One lock for each bucket and each user.
    pub subjects: Arc<Locks>,
    recent_keys: Arc<RecentKeys>,
}

impl Driver {
    pub fn new(name: String, store: Store, isolation: Isolation) -> Self {
        Self {
            name,
            store: Arc::new(store),
            isolation: Arc::new(isolation),
            subjects: Arc::default(),
            recent_keys: Arc::default(),
        }
    }

    /// Runs one piece of work at a time on a bucket or user, and to its end even if the caller
    /// hangs up. So a revoke never overtakes the grant that it is meant to undo.
    async fn run<T, Work>(
        &self,
        what: &'static str,
        subject: String,
        work: impl FnOnce(Self, String) -> Work,
    ) -> Result<T, Status>
    where
        T: Send + 'static,
        Work: Future<Output = Result<T, Status>> + Send + 'static,
    {
        let turn = self.subjects.lock(&subject).await;
        let work = work(self.clone(), subject.clone());
        let task = tokio::spawn(async move {
            let outcome = work.await;
            drop(turn);
            match &outcome {
                Ok(_) => tracing::info!(subject, "{what}: done"),
                Err(status) => tracing::warn!(subject, "{what}: {}", status.message()),
            }
            outcome
        });
        task.await
            .map_err(|_| Status::internal("the driver panicked"))?
    }
}

#[tonic::async_trait]
impl Identity for Driver {
    async fn driver_get_info(
        &self,
        _: Request<grpc::DriverGetInfoRequest>,
    ) -> Reply<grpc::DriverGetInfoResponse> {
        Ok(Response::new(grpc::DriverGetInfoResponse {
            name: self.name.clone(),
        }))
    }
}

#[tonic::async_trait]
impl Provisioner for Driver {
    async fn driver_create_bucket(
        &self,
        call: Request<grpc::DriverCreateBucketRequest>,
    ) -> Reply<grpc::DriverCreateBucketResponse> {
        let grpc::DriverCreateBucketRequest { name, parameters } = call.into_inner();
        if !is_s3_bucket_name(&name) {
            return Err(Status::invalid_argument(format!(
                "name: S3 allows no bucket named {name:?}"
            )));
        }
        // This lets a sidecar delete what an earlier call may have made, although creates fail now.
        let tell_id = |mut status: Status| {
            let yes = MetadataValue::from_static("true");
            status.metadata_mut().insert(ID_IS_NAME, yes);
            status
        };
        let settings = Settings::parse(&parameters).map_err(tell_id)?;
        let bucket = self
            .run("create bucket", name.clone(), |driver, name| async move {
                driver.store.create(&name, &settings).await
            })
            .await
            .map_err(tell_id)?;
        let s3 = grpc::S3 {
            region: bucket.region().into(),
            signature_version: grpc::S3SignatureVersion::S3v4.into(),
        };
        let bucket_info = Some(grpc::Protocol {
            r#type: Some(grpc::protocol::Type::S3(s3)),
        });
        Ok(Response::new(grpc::DriverCreateBucketResponse {
            bucket_id: name,
            bucket_info,
        }))
    }

    async fn driver_delete_bucket(
        &self,
        call: Request<grpc::DriverDeleteBucketRequest>,
    ) -> Reply<grpc::DriverDeleteBucketResponse> {
        let grpc::DriverDeleteBucketRequest {
            bucket_id,
            delete_context,
        } = call.into_inner();
        request::check_bucket_id(&bucket_id)?;
        self.run("delete bucket", bucket_id, |driver, name| async move {
            driver.store.delete(&name, &delete_context).await
        })
        .await?;
        Ok(Response::new(grpc::DriverDeleteBucketResponse {}))
    }

    async fn driver_grant_bucket_access(
        &self,
        call: Request<grpc::DriverGrantBucketAccessRequest>,
    ) -> Reply<grpc::DriverGrantBucketAccessResponse> {
        let call = call.into_inner();
        // Not "unless Key": upstream's sidecar sends no type for a class that spells it KEY.
        if call.authentication_type() == grpc::AuthenticationType::Iam {
            return Err(Status::invalid_argument(
                "authentication_type: this driver supports only Key",
            ));
        }
        request::check_account(&call.name)?;
        let scope = request::scope(&call.bucket_id, &call.parameters)?;
        let secrets = self
            .run("grant", call.name.clone(), |driver, user| async move {
                let bucket = driver.store.bucket(&scope.bucket).await?;
                let endpoint = driver.store.public_url.of(bucket.region()).await?;
                driver.isolation.ensure(&driver.store).await?;
                let known = driver.recent_keys.get(&user);
                let key = driver.store.grant(&user, &bucket, &scope, known).await?;
                driver.recent_keys.insert(&user, key.clone());
                Ok([
                    ("accessKeyID", key.id),
                    ("accessSecretKey", key.secret),
                    ("endpoint", endpoint),
                    ("region", bucket.region().into()),
                ])
            })
            .await?;
        let details = grpc::CredentialDetails {
            secrets: secrets.map(|(name, value)| (name.to_owned(), value)).into(),
        };
        Ok(Response::new(grpc::DriverGrantBucketAccessResponse {
            account_id: call.name,
            credentials: [("s3".into(), details)].into(),
        }))
    }

    async fn driver_revoke_bucket_access(
        &self,
        call: Request<grpc::DriverRevokeBucketAccessRequest>,
    ) -> Reply<grpc::DriverRevokeBucketAccessResponse> {
        let call = call.into_inner();
        let user = call.account_id;
        let bucket = Some(call.bucket_id).filter(|id| request::check_bucket_id(id).is_ok());
        request::check_account(&user)?;
        self.run("revoke", user, |driver, user| async move {
            driver.recent_keys.remove(&user);
            driver.store.revoke(&user, bucket.as_deref()).await
        })
        .await?;
        Ok(Response::new(grpc::DriverRevokeBucketAccessResponse {}))
    }
}
