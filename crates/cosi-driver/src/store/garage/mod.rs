//! Version 2 of Garage's admin API.
//!
//! Garage has no users, policies or tags. It has named keys, and for each key and bucket the rights
//! to read, to write and to own.

mod buckets;
mod keys;
mod lifecycle;

use anyhow::Context;
use aws_sdk_s3::Client;
use http::{HeaderValue, Method, header::AUTHORIZATION};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tonic::Status;

use super::http::{Api, Query, Reply};

pub struct Garage {
    api: Api,
    authorization: HeaderValue,
    /// Has the URL and the region, but no key that Garage knows.
    s3: Client,
    /// The driver's name.
    driver: String,
    /// Held while the driver makes one of its own keys, as Garage allows two keys of one name.
    own_keys: Mutex<()>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
struct Rights {
    read: bool,
    write: bool,
    owner: bool,
}

impl Garage {
    pub fn new(url: &str, token: &str, s3: Client, driver: &str) -> anyhow::Result<Self> {
        let authorization = HeaderValue::try_from(format!("Bearer {token}"));
        let mut authorization = authorization.context("GARAGE_ADMIN_TOKEN is not a token")?;
        authorization.set_sensitive(true);
        Ok(Self {
            api: Api::new(url, "/v2")?,
            authorization,
            s3,
            driver: driver.into(),
            own_keys: Mutex::default(),
        })
    }

    async fn call(
        &self,
        method: Method,
        call: &'static str,
        query: Query<'_>,
        body: Vec<u8>,
    ) -> Result<Reply, Status> {
        let mut request = self.api.request(method, call, query, body)?;
        let token = self.authorization.clone();
        request.headers_mut().insert(AUTHORIZATION, token);
        self.api.send(call, request).await
    }

    async fn get(&self, call: &'static str, query: Query<'_>) -> Result<Reply, Status> {
        self.call(Method::GET, call, query, Vec::new()).await
    }

    async fn post(
        &self,
        call: &'static str,
        query: Query<'_>,
        body: Value,
    ) -> Result<Reply, Status> {
        let body = body.to_string().into_bytes();
        self.call(Method::POST, call, query, body).await
    }

    async fn allow(&self, bucket_id: &str, key_id: &str, rights: Rights) -> Result<(), Status> {
        let body = json!({"bucketId": bucket_id, "accessKeyId": key_id, "permissions": rights});
        self.post("AllowBucketKey", &[], body).await?.succeeded()
    }
}
