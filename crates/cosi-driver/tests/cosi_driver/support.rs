//! A running driver with its client, and questions to the store.

use anyhow::{Result, ensure};
use cosi_api::grpc::{self, provisioner_client::ProvisionerClient};
use testbed::{Launch, Process, S3Key, eventually, free_port};
use tonic::{Status, transport::Channel};

pub struct Driver {
    pub process: Process,
    client: ProvisionerClient<Channel>,
    admin: S3Key,
}

/// The driver with its default settings, under which it tests the store.
pub fn command(admin: &S3Key) -> Result<Launch> {
    let launch = admin.configure(Process::command(testbed::binary("cosi-driver")?));
    Ok(launch.env("FLOTILLA_TRUSTED_TENANTS", "false"))
}

impl Driver {
    pub async fn start(admin: &S3Key) -> Result<Self> {
        Self::launch(command(admin)?, admin).await
    }

    pub async fn trusting(admin: &S3Key) -> Result<Self> {
        let launch = command(admin)?.env("FLOTILLA_TRUSTED_TENANTS", "true");
        Self::launch(launch, admin).await
    }

    async fn launch(launch: Launch, admin: &S3Key) -> Result<Self> {
        let address = format!("http://127.0.0.1:{}", free_port()?);
        let process = launch.flag("--endpoint", &address).spawn()?;
        process.wait_for_log("listening").await?;
        let channel = Channel::from_shared(address)?.connect().await?;
        Ok(Self {
            process,
            client: ProvisionerClient::new(channel),
            admin: admin.clone(),
        })
    }

    pub async fn create(&self, bucket: &str) -> Result<(), Status> {
        let request = grpc::DriverCreateBucketRequest {
            name: bucket.into(),
            ..Default::default()
        };
        let mut client = self.client.clone();
        client.driver_create_bucket(request).await.map(drop)
    }

    pub async fn delete(&self, bucket: &str) -> Result<(), Status> {
        let request = grpc::DriverDeleteBucketRequest {
            bucket_id: bucket.into(),
            ..Default::default()
        };
        let mut client = self.client.clone();
        client.driver_delete_bucket(request).await.map(drop)
    }

    pub async fn grant(&self, account: &str, bucket: &str, mode: &str) -> Result<S3Key, Status> {
        let request = grpc::DriverGrantBucketAccessRequest {
            bucket_id: bucket.into(),
            name: account.into(),
            authentication_type: grpc::AuthenticationType::Key.into(),
            parameters: [("accessPolicy".into(), mode.into())].into(),
        };
        let mut client = self.client.clone();
        let reply = client.driver_grant_bucket_access(request).await?;
        let secrets = &reply.get_ref().credentials["s3"].secrets;
        let mut key = self.admin.clone();
        key.id = secrets["accessKeyID"].clone();
        key.secret = secrets["accessSecretKey"].clone();
        Ok(key)
    }

    /// The status of a grant that has to fail.
    pub async fn refusal(&self, account: &str, bucket: &str, mode: &str) -> Status {
        let granted = self.grant(account, bucket, mode).await;
        granted.map(drop).expect_err("the driver granted a key")
    }

    pub async fn revoke(&self, account: &str) -> Result<(), Status> {
        let request = grpc::DriverRevokeBucketAccessRequest {
            account_id: account.into(),
            ..Default::default()
        };
        let mut client = self.client.clone();
        client.driver_revoke_bucket_access(request).await.map(drop)
    }
}

/// The text of each element of this name.
pub fn values(xml: &str, name: &str) -> Vec<String> {
    let start = format!("<{name}>");
    let texts = xml.split(&start).skip(1);
    let texts = texts.filter_map(|rest| rest.split('<').next());
    texts.map(str::to_owned).collect()
}

/// Sends an IAM request that has to succeed, and returns the reply.
pub async fn iam(key: &S3Key, action: &str, fields: &[(&str, &str)]) -> Result<String> {
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("Action", action)
        .extend_pairs(fields)
        .finish();
    let (status, body) = key.iam(&form).await?;
    ensure!(status == 200, "{action} answers {status}: {body}");
    Ok(body)
}

/// Has `maker` add a key to `user`.
pub async fn add_key(maker: &S3Key, user: &str) -> Result<S3Key> {
    let made = iam(maker, "CreateAccessKey", &[("UserName", user)]).await?;
    let mut key = maker.clone();
    key.id = values(&made, "AccessKeyId").concat();
    key.secret = values(&made, "SecretAccessKey").concat();
    Ok(key)
}

/// The names of the store's buckets, users and managed policies.
pub async fn inventory(admin: &S3Key) -> Result<Vec<String>> {
    let buckets = values(&allowed(admin, "GET", "/", "").await?, "Name");
    let users = values(&iam(admin, "ListUsers", &[]).await?, "UserName");
    let policies = values(&iam(admin, "ListPolicies", &[]).await?, "PolicyName");
    Ok([buckets, users, policies].concat())
}

/// Sends an S3 request that has to succeed, and returns the reply.
pub async fn allowed(key: &S3Key, method: &str, path: &str, body: &str) -> Result<String> {
    let (status, reply) = key.request(method, path, body).await?;
    ensure!(status < 300, "{method} {path} answers {status}: {reply}");
    Ok(reply)
}

pub async fn refused(key: &S3Key, method: &str, path: &str, body: &str) -> Result<()> {
    let (status, reply) = key.request(method, path, body).await?;
    ensure!(status == 403, "{method} {path} answers {status}: {reply}");
    Ok(())
}

/// Waits, because the store also applies changes to its users in the background.
pub async fn ended(key: &S3Key, bucket: &str) -> Result<()> {
    let path = format!("/{bucket}");
    eventually("the key is refused", async || {
        refused(key, "GET", &path, "").await
    })
    .await
}
