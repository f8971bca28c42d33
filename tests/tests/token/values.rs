//! Reads and makes the Secrets, kubeconfigs and tokens that the tests compare.

use std::path::Path;

use anyhow::{Context, Result};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};
use testbed::{ControlPlane, parse_yaml};

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn data(secret: &Value, key: &str) -> Result<String> {
    let encoded = secret["data"][key]
        .as_str()
        .with_context(|| format!("there is no {key}"))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}

pub fn data_keys(secret: &Value) -> Vec<&str> {
    secret["data"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key.as_str())
        .collect()
}

pub fn kubeconfig(secret: &Value) -> Result<Value> {
    parse_yaml(&data(secret, "kubeconfig")?)?
        .pop()
        .context("the kubeconfig is empty")
}

/// A kubeconfig of the testbed's, as data.
pub fn read_kubeconfig(path: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

pub fn ca_of(kubeconfig: &Value) -> Result<String> {
    let encoded = text(&kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"]);
    Ok(String::from_utf8(BASE64_STANDARD.decode(encoded)?)?)
}

/// A kubeconfig for `cluster` whose token is of no use.
pub fn template(cluster: &ControlPlane) -> Result<Value> {
    let mut config = read_kubeconfig(cluster.kubeconfig())?;
    config["users"][0]["user"]["token"] = json!("hunter2");
    Ok(config)
}

pub fn holding(key: &str, value: impl ToString) -> Value {
    json!({"stringData": {key: value.to_string()}})
}

pub fn claims(token: &str) -> Result<Value> {
    Ok(serde_json::from_slice(
        &BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).context("not a JWT")?)?,
    )?)
}

pub fn lifetime(token: &str) -> Result<i64> {
    let claims = claims(token)?;
    claims["exp"]
        .as_i64()
        .zip(claims["iat"].as_i64())
        .map(|(end, start)| end - start)
        .context("no lifetime")
}

pub fn in_seconds(seconds: i64) -> String {
    format!(
        "{:.0}",
        jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds)
    )
}
