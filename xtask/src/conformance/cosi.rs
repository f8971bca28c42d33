//! Our COSI types and CRDs against upstream's CRDs.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cosi_api::{Bucket, BucketAccess, BucketAccessClass, BucketClaim, BucketClass};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use testbed::{read_manifests, workspace_root};

pub async fn crds(corpus: &Path) -> Result<String> {
    let theirs = read_manifests(corpus.join("crds/cosi"))?;
    let ours = read_manifests(workspace_root().join("deploy/cosi-crds"))?;
    ensure!(
        theirs.len() == ours.len(),
        "upstream has {} CRDs and we have {}",
        theirs.len(),
        ours.len()
    );
    for crd in &theirs {
        let name = &crd["metadata"]["name"];
        let own = ours
            .iter()
            .find(|own| own["metadata"]["name"] == *name)
            .with_context(|| format!("we lack {name}"))?;
        let (expected, found) = (rules(&crd["spec"]), rules(&own["spec"]));
        ensure!(
            expected == found,
            "{name} differs:\nupstream {expected}\nours     {found}"
        );
        match crd["spec"]["names"]["kind"].as_str().unwrap_or_default() {
            "Bucket" => check_type::<Bucket>(&crd["spec"]),
            "BucketAccess" => check_type::<BucketAccess>(&crd["spec"]),
            "BucketAccessClass" => check_type::<BucketAccessClass>(&crd["spec"]),
            "BucketClaim" => check_type::<BucketClaim>(&crd["spec"]),
            "BucketClass" => check_type::<BucketClass>(&crd["spec"]),
            other => bail!("we have no type for {other}"),
        }
        .with_context(|| format!("our type for {name}"))?;
    }
    Ok(format!(
        "{} schemas are equal, and our types keep every field",
        theirs.len()
    ))
}

/// A CRD without what only people read.
fn rules(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| {
                !["description", "additionalPrinterColumns"].contains(&key.as_str())
            });
            kept.map(|(key, value)| (key.clone(), rules(value)))
                .collect()
        }
        Value::Array(items) => items.iter().map(rules).collect(),
        other => other.clone(),
    }
}

fn check_type<K>(crd: &Value) -> Result<()>
where
    K: kube::Resource<DynamicType = ()> + Default + Serialize + DeserializeOwned,
{
    ensure!(
        crd["names"]["plural"] == *K::plural(&()),
        "has the wrong plural"
    );
    let (version, kind) = (&crd["versions"][0], &crd["names"]["kind"]);
    let schema = &version["schema"]["openAPIV3Schema"];
    let mut full = sample(schema);
    full["kind"] = kind.clone();
    full["apiVersion"] = json!(
        [&crd["group"], &version["name"]]
            .map(|part| part.as_str().unwrap_or_default())
            .join("/")
    );
    let written = serde_json::to_value(serde_json::from_value::<K>(full.clone())?)?;
    ensure!(written == full, "reads {full} and writes {written}");
    ensure_required(schema, &serde_json::to_value(K::default())?)
}

/// A value with every field that the schema allows.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("boolean") => json!(true),
        Some("array") => json!([sample(&schema["items"])]),
        Some("object") if schema["additionalProperties"].is_object() => {
            json!({"key": sample(&schema["additionalProperties"])})
        }
        Some("object") => Value::Object(
            properties(schema)
                .map(|(name, field)| (name.clone(), sample(field)))
                .collect(),
        ),
        _ => json!("text"),
    }
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn ensure_required(schema: &Value, value: &Value) -> Result<()> {
    for name in schema["required"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        ensure!(!value[name].is_null(), "leaves out {name} when it is empty");
    }
    properties(schema).try_for_each(|(name, field)| ensure_required(field, &value[name]))
}
