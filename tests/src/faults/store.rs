//! What a write has made in the store, and what is there now, for each kind of store.

use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use http::Method;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::pbkdf2::{self, PBKDF2_HMAC_SHA256};
use serde_json::Value;

use super::call::{Exchange, Server};
use super::{items, text, xml_values};
use crate::{S3Key, StoreKind};

const MINIO: &str = "/minio/admin/v3";

/// A key that the driver made.
#[derive(Clone)]
pub(super) struct Key {
    pub user: String,
    pub id: String,
    pub secret: String,
}

/// What one write has made.
#[derive(Default)]
pub(super) struct Made {
    /// The name, and what the store's own API calls the bucket.
    pub bucket: Option<(String, String)>,
    pub user: Option<String>,
    pub key: Option<Key>,
}

impl Made {
    pub fn by(write: &Exchange, admin: &S3Key) -> Result<Self> {
        let (call, object, mut made) = (&write.call, &write.object, Self::default());
        if call.server != Server::Store {
            return Ok(made);
        }
        let (path, own) = (call.uri.path().trim_matches('/'), str::to_owned);
        let mut key = |user: &str, id: &str, secret: &str| {
            let [user, id, secret] = [user, id, secret].map(own);
            made.key = Some(Key { user, id, secret });
        };
        match call.action().unwrap_or_default() {
            "CreateUser" => made.user = call.form("UserName").map(own),
            "CreateAccessKey" => {
                let [id, secret] = ["AccessKeyId", "SecretAccessKey"]
                    .map(|name| xml_values(&write.reply, name).concat());
                key(call.form("UserName").unwrap_or_default(), &id, &secret);
            }
            "add-canned-policy" => made.user = call.query("name").map(|it| it.replace("%2D", "-")),
            "add-service-account" => {
                let asked = decrypt(&admin.secret, &call.body);
                let asked = asked.context("could not decrypt a request to MinIO")?;
                let field = |name| text(&asked[name]);
                key(field("targetUser"), field("accessKey"), field("secretKey"));
            }
            "CreateKey" => {
                let field = |name| text(&object[name]);
                let user = field("name");
                key(user, field("accessKeyId"), field("secretAccessKey"));
                // The driver has keys of its own, too.
                made.user = user.starts_with("ba-").then(|| own(user));
            }
            "CreateBucket" => {
                let name = text(&object["globalAliases"][0]);
                made.bucket = Some((own(name), own(text(&object["id"]))));
            }
            _ if call.method == Method::PUT && !path.contains('/') => {
                made.bucket = Some((own(path), own(path)));
            }
            _ => {}
        }
        Ok(made)
    }
}

/// Reads a short request that is encrypted for MinIO with PBKDF2 and AES-GCM.
fn decrypt(password: &str, body: &[u8]) -> Option<Value> {
    let (salt, nonce, sealed) = (body.get(..32)?, body.get(33..41)?, body.get(41..)?);
    let (mut key, rounds) = ([0; 32], NonZeroU32::new(8192)?);
    let password = password.as_bytes();
    pbkdf2::derive(PBKDF2_HMAC_SHA256, rounds, salt, password, &mut key);
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).ok()?);
    let nonce =
        |fragment| Nonce::try_assume_unique_for_key(&[nonce, &[fragment, 0, 0, 0]].concat());
    let tag = key.seal_in_place_separate_tag(nonce(0).ok()?, Aad::empty(), &mut []);
    let associated = Aad::from([&[0x80], tag.ok()?.as_ref()].concat());
    let mut sealed = sealed.to_vec();
    let plain = key.open_in_place(nonce(1).ok()?, associated, &mut sealed);
    serde_json::from_slice(plain.ok()?).ok()
}

fn found(request: &str, (status, body): (u16, String)) -> Result<Option<String>> {
    ensure!(
        matches!(status, 200 | 404),
        "{request} answers {status}: {body}"
    );
    Ok((status == 200).then_some(body))
}

async fn ask_iam(admin: &S3Key, form: String) -> Result<Option<String>> {
    found(&form, admin.iam(&form).await?)
}

async fn minio_has(admin: &S3Key, call: String) -> Result<bool> {
    let reply = admin.request("GET", &format!("{MINIO}/{call}"), "").await?;
    Ok(found(&call, reply)?.is_some())
}

/// How many keys a user has, or `None` if the store has no such user. `made` has every key so far.
pub(super) async fn keys_of(admin: &S3Key, user: &str, made: &[Key]) -> Result<Option<usize>> {
    match admin.kind() {
        StoreKind::SeaweedFs | StoreKind::Moto => {
            let ask = |action| ask_iam(admin, format!("Action={action}&UserName={user}"));
            // SeaweedFS lists no keys for a user that it lacks, in place of saying so.
            if ask("GetUser").await?.is_none() {
                return Ok(None);
            }
            let listed = ask("ListAccessKeys").await?;
            Ok(listed.map(|listed| xml_values(&listed, "AccessKeyId").len()))
        }
        // MinIO's list of keys is encrypted with Argon2, so each key is tried.
        StoreKind::Minio => {
            let mut known = 0;
            for made in made.iter().filter(|key| key.user == user) {
                let mut key = admin.clone();
                (key.id, key.secret) = (made.id.clone(), made.secret.clone());
                let (_, reply) = key.request("GET", "/", "").await?;
                known += usize::from(!reply.contains("InvalidAccessKeyId"));
            }
            let exists = minio_has(admin, format!("user-info?accessKey={user}")).await?;
            Ok((exists || known > 0).then_some(known))
        }
        StoreKind::Garage => {
            let keys = admin.garage("ListKeys", Value::Null).await?;
            let count = items(&keys).iter().filter(|it| it["name"] == user).count();
            Ok((count > 0).then_some(count))
        }
    }
}

/// Whether the store has a policy of this name, which could outlive its user.
pub(super) async fn has_policy(admin: &S3Key, name: &str) -> Result<bool> {
    match admin.kind() {
        StoreKind::SeaweedFs | StoreKind::Moto => {
            let form = format!("Action=GetPolicy&PolicyArn=arn:aws:iam:::policy/{name}");
            Ok(ask_iam(admin, form).await?.is_some())
        }
        StoreKind::Minio => minio_has(admin, format!("info-canned-policy?name={name}")).await,
        StoreKind::Garage => Ok(false),
    }
}

/// The values of a bucket's tags, or `None` if there is no such bucket.
pub(super) async fn tags_of(admin: &S3Key, bucket: &str) -> Result<Option<String>> {
    if admin.kind() == StoreKind::Garage {
        let call = format!("GetBucketInfo?globalAlias={bucket}");
        let info = admin.garage(&call, Value::Null).await?;
        let marks = items(&info["keys"]).iter();
        let values = marks.filter_map(|key| Some(text(&key["name"]).split_once('=')?.1));
        return Ok(info.is_object().then(|| Vec::from_iter(values).join(",")));
    }
    // MinIO says of a missing bucket that it has no tags.
    let path = format!("/{bucket}");
    if found(&path, admin.request("HEAD", &path, "").await?)?.is_none() {
        return Ok(None);
    }
    let (_, tags) = admin.request("GET", &format!("{path}?tagging"), "").await?;
    Ok(Some(xml_values(&tags, "Value").join(",")))
}
