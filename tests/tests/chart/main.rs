//! What is shipped around the binaries: the chart, the plain manifests, monitoring and help.

mod binaries;
mod monitoring;
mod plain;
mod pods;
mod races;
mod release;
mod values;

use anyhow::{Context, Result};
use serde_json::Value;

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn find<'a>(objects: &'a [Value], kind: &str, wanted: &str) -> Result<&'a Value> {
    let found = objects
        .iter()
        .find(|it| it["kind"] == kind && name(it) == wanted);
    found.with_context(|| format!("there is no {kind} {wanted}"))
}

fn pod(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}
