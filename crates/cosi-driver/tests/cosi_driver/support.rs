//! A running driver with its client, and questions to the store.

use anyhow::{Result, ensure};
use cosi_api::{
    Parameters,
    grpc::{self, provisioner_client::ProvisionerClient},
};
use serde_json::Value;
use testbed::{Launch, Process, S3Key, StoreKind, eventually, free_port};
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

/// The exit code of `check`, and what it printed.
pub async fn check(admin: &S3Key) -> Result<(Option<i32>, String)> {
    let output = command(admin)?.arg("check").output().await?;
    Ok((output.status.code(), output.stdout + &output.stderr))
}

/// Reads `name=value name=value`.
fn pairs(text: &str) -> Parameters {
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

impl Driver {
    pub async fn start(admin: &S3Key) -> Result<Self> {
        Self::launch(command(admin)?, admin).await
    }

    pub async fn trusting(admin: &S3Key) -> Result<Self> {
        let launch = command(admin)?.env("FLOTILLA_TRUSTED_TENANTS", "true");
        Self::launch(launch, admin).await
    }

    pub async fn launch(launch: Launch, admin: &S3Key) -> Result<Self> {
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
        self.create_with(bucket, "").await
    }

    pub async fn create_with(&self, bucket: &str, parameters: &str) -> Result<(), Status> {
        let request = grpc::DriverCreateBucketRequest {
            name: bucket.into(),
            parameters: pairs(parameters),
        };
        let mut client = self.client.clone();
        client.driver_create_bucket(request).await.map(drop)
    }

    pub async fn delete(&self, bucket: &str) -> Result<(), Status> {
        self.delete_with(bucket, "").await
    }

    /// Deletes as our sidecar does for a Bucket that is no import.
    pub async fn delete_with(&self, bucket: &str, parameters: &str) -> Result<(), Status> {
        let context = format!("{parameters} {}=true", cosi_api::NOT_IMPORTED);
        self.delete_as_upstream(bucket, &context).await
    }

    pub async fn delete_as_upstream(&self, bucket: &str, parameters: &str) -> Result<(), Status> {
        let request = grpc::DriverDeleteBucketRequest {
            bucket_id: bucket.into(),
            delete_context: pairs(parameters),
        };
        let mut client = self.client.clone();
        client.driver_delete_bucket(request).await.map(drop)
    }

    /// What a grant answers.
    pub async fn secrets(
        &self,
        account: &str,
        bucket: &str,
        mode: &str,
    ) -> Result<Parameters, Status> {
        let request = grpc::DriverGrantBucketAccessRequest {
            bucket_id: bucket.into(),
            name: account.into(),
            authentication_type: grpc::AuthenticationType::Key.into(),
            parameters: [("accessPolicy".into(), mode.into())].into(),
        };
        let mut client = self.client.clone();
        let reply = client.driver_grant_bucket_access(request).await?;
        Ok(reply.get_ref().credentials["s3"].secrets.clone())
    }

    pub async fn grant(&self, account: &str, bucket: &str, mode: &str) -> Result<S3Key, Status> {
        let secrets = self.secrets(account, bucket, mode).await?;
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
        self.revoke_from(account, "").await
    }

    pub async fn revoke_from(&self, account: &str, bucket: &str) -> Result<(), Status> {
        let request = grpc::DriverRevokeBucketAccessRequest {
            bucket_id: bucket.into(),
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

/// The names of the store's buckets, users and policies, apart from those that it starts with.
pub async fn inventory(admin: &S3Key) -> Result<Vec<String>> {
    let buckets = values(&allowed(admin, "GET", "/", "").await?, "Name");
    let is_account = |name: &String| name.starts_with("ba-");
    Ok(match admin.kind() {
        StoreKind::Garage => {
            let names = async |call, field| {
                let listed = admin.garage(call, Value::Null).await?;
                let listed = listed.as_array().into_iter().flatten();
                let names = listed.map(|it| it.pointer(field).and_then(Value::as_str));
                let mut names = Vec::from_iter(names.map(|it| it.unwrap_or("?").to_owned()));
                names.sort();
                anyhow::Ok(names)
            };
            let mut all = names("ListBuckets", "/globalAliases/0").await?;
            all.extend(
                names("ListKeys", "/name")
                    .await?
                    .into_iter()
                    .filter(is_account),
            );
            all
        }
        // MinIO removes no policy that a user still has.
        StoreKind::Minio => {
            let listed = allowed(admin, "GET", "/minio/admin/v3/list-canned-policies", "").await?;
            let listed: serde_json::Map<String, Value> = serde_json::from_str(&listed)?;
            let policies = listed.into_iter().map(|(name, _)| name).filter(is_account);
            buckets.into_iter().chain(policies).collect()
        }
        StoreKind::SeaweedFs | StoreKind::Moto => {
            let users = values(&iam(admin, "ListUsers", &[]).await?, "UserName");
            let policies = values(&iam(admin, "ListPolicies", &[]).await?, "PolicyName");
            [buckets, users, policies].concat()
        }
    })
}

/// Starts a multipart upload, and returns its path.
pub async fn begin_upload(key: &S3Key, object: &str) -> Result<String> {
    let begun = allowed(key, "POST", &format!("{object}?uploads="), "").await?;
    let id = values(&begun, "UploadId").concat();
    Ok(format!("{object}?uploadId={id}"))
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
