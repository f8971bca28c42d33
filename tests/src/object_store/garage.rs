//! A Garage of one node, and calls to its admin API.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::key::{REGION, exchange};
use super::{S3Key, StoreKind, random_hex};
use crate::{Launch, Process, Scratch, free_port, programs};

pub(super) fn command(admin: &mut S3Key, folder: &Scratch) -> Result<Launch> {
    admin.id = format!("GK{}", random_hex(24));
    (admin.admin_port, admin.admin_token) = (free_port()?, random_hex(64));
    let (s3_port, admin_port, token) = (admin.port(), admin.admin_port, &admin.admin_token);
    let (rpc_port, rpc_secret) = (free_port()?, random_hex(64));
    let config = format!(
        r#"metadata_dir = "meta"
data_dir = "data"
db_engine = "sqlite"
replication_factor = 1
rpc_bind_addr = "127.0.0.1:{rpc_port}"
rpc_public_addr = "127.0.0.1:{rpc_port}"
rpc_secret = "{rpc_secret}"
s3_api = {{ s3_region = "{REGION}", api_bind_addr = "127.0.0.1:{s3_port}" }}
admin = {{ api_bind_addr = "127.0.0.1:{admin_port}", admin_token = "{token}" }}
"#
    );
    Ok(Process::command(programs::find(programs::GARAGE)?)
        .flag("--config", folder.write("garage.toml", config)?)
        .arg("server")
        .env("GARAGE_ADMIN_TOKEN", token))
}

/// Gives the node its role, and adds the admin's key. It can be repeated until it succeeds.
pub(super) async fn set_up(admin: &S3Key) -> Result<()> {
    let status = admin.garage("GetClusterStatus", Value::Null).await?;
    if status["layoutVersion"] == 0 {
        let node = &status["nodes"][0]["id"];
        let role = json!({"id": node, "zone": "here", "capacity": 1 << 30, "tags": []});
        let layout = json!({"roles": [role]});
        admin.garage("UpdateClusterLayout", layout).await?;
        let version = json!({"version": 1});
        admin.garage("ApplyClusterLayout", version).await?;
    }
    admin.send("GET", "/", "").await?;
    let key = json!({"accessKeyId": admin.id, "secretAccessKey": admin.secret, "name": "admin"});
    let update = format!("UpdateKey?id={}", admin.id);
    let info = format!("GetKeyInfo?id={}", admin.id);
    if admin.garage(&info, Value::Null).await?.is_null() {
        admin.garage("ImportKey", key).await?;
    }
    let rights = json!({"allow": {"createBucket": true}});
    admin.garage(&update, rights).await.map(drop)
}

impl S3Key {
    /// Calls Garage's admin API, with GET if `body` is null. Returns null for what does not exist.
    pub async fn garage(&self, call: &str, body: Value) -> Result<Value> {
        let (method, body) = match body {
            Value::Null => ("GET", String::new()),
            body => ("POST", body.to_string()),
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("/v2/{call}"))
            .header("authorization", format!("Bearer {}", self.admin_token));
        let (status, reply) = exchange(self.admin_port, request.body(body.into_bytes())?).await?;
        if status == 404 && method == "GET" {
            return Ok(Value::Null);
        }
        ensure!(status == 200, "{call} answers {status}: {reply}");
        Ok(serde_json::from_str(&reply)?)
    }

    /// Creates a bucket as an admin does by hand, and lets this key use it.
    pub async fn make_bucket(&self, name: &str) -> Result<()> {
        if self.kind == StoreKind::Garage {
            let bucket = json!({"globalAlias": name});
            self.garage("CreateBucket", bucket).await?;
            return self.open_bucket(name).await;
        }
        let (status, body) = self.request("PUT", &format!("/{name}"), "").await?;
        ensure!(status == 200, "creating {name} answers {status}: {body}");
        Ok(())
    }

    /// Lets this key use a bucket. Only Garage needs that for an admin's key.
    pub async fn open_bucket(&self, name: &str) -> Result<()> {
        if self.kind == StoreKind::Garage {
            let info = format!("GetBucketInfo?globalAlias={name}");
            let id = self.garage(&info, Value::Null).await?["id"].take();
            let rights = json!({"read": true, "write": true, "owner": true});
            let grant = json!({"bucketId": id, "accessKeyId": self.id, "permissions": rights});
            self.garage("AllowBucketKey", grant).await?;
        }
        Ok(())
    }
}
