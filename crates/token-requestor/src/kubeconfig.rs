//! Edits a kubeconfig as plain data: nothing that it names is opened or run, and no error quotes it.

mod flaws;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

pub use flaws::{Flaws, is_certificate, is_server, is_set};

/// The name of the context, cluster and user in a kubeconfig that we built.
const GENERATED: &str = "flotilla-generated";
const CA_DATA: &str = "certificate-authority-data";
const MAX_DEPTH: usize = 64;
/// These two count what aliases expand to. A Secret holds 1 MiB, so nothing larger could be stored.
const MAX_VALUES: usize = 250_000;
const MAX_TEXT_BYTES: usize = 2 << 20;

/// A kubeconfig whose current context leads to a user.
pub struct Kubeconfig {
    document: Value,
    context: usize,
    user: usize,
    cluster: Option<usize>,
}

impl Kubeconfig {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let budget = serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
        };
        let options = serde_saphyr::options! { budget: budget };
        let document: Value =
            serde_saphyr::from_slice_with_options(bytes, options).map_err(|error| {
                let line = error
                    .location()
                    .map(|at| format!(" (line {})", at.line()))
                    .unwrap_or_default();
                format!(
                    "is not one YAML or JSON document of at most {MAX_DEPTH} levels, \
                     {MAX_VALUES} values and {} MiB of text{line}",
                    MAX_TEXT_BYTES >> 20
                )
            })?;
        let current = &document["current-context"];
        if current.is_null() || current == "" {
            return Err("has no current-context".to_owned());
        }
        let context = position(&document, "context", current)
            .ok_or("has no entry in contexts for its current-context")?;
        let names = &document["contexts"][context]["context"];
        let user = position(&document, "user", &names["user"])
            .ok_or("has no entry in users for the user of its current context")?;
        let cluster = position(&document, "cluster", &names["cluster"]);
        Ok(Self {
            document,
            context,
            user,
            cluster,
        })
    }

    pub fn generate(server: &str) -> Self {
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": GENERATED,
            "contexts": [{"name": GENERATED, "context": {"cluster": GENERATED, "user": GENERATED}}],
            "clusters": [{"name": GENERATED, "cluster": {"server": server}}],
            "users": [{"name": GENERATED, "user": {}}],
        });
        Self {
            document,
            context: 0,
            user: 0,
            cluster: Some(0),
        }
    }

    pub fn is_generated(&self) -> bool {
        self.document["current-context"] == GENERATED
    }

    pub fn token(&self) -> Option<&str> {
        self.document["users"][self.user]["user"]["token"].as_str()
    }

    pub fn ca(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD
            .decode(self.document["clusters"][self.cluster?]["cluster"][CA_DATA].as_str()?)
            .ok()
    }

    /// The document with a new token, and a new CA if one is given and there is a cluster for it.
    pub fn render(mut self, token: &str, ca: Option<&[u8]>) -> anyhow::Result<String> {
        self.document["users"][self.user]["user"]["token"] = token.into();
        if let (Some(ca), Some(cluster)) = (ca, self.cluster) {
            let cluster = &mut self.document["clusters"][cluster]["cluster"];
            cluster[CA_DATA] = BASE64_STANDARD.encode(ca).into();
            // client-go refuses a cluster that has both.
            cluster
                .as_object_mut()
                .and_then(|fields: &mut Map<_, _>| fields.remove("certificate-authority"));
        }
        self.to_yaml()
    }

    pub fn render_without_token(mut self) -> anyhow::Result<String> {
        if let Some(user) = self.document["users"][self.user]["user"].as_object_mut() {
            user.remove("token");
        }
        self.to_yaml()
    }

    fn to_yaml(&self) -> anyhow::Result<String> {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&self.document, options)
            .map_err(|_| anyhow::anyhow!("it cannot be written as YAML"))
    }
}

/// The entry of that name in `users`, `clusters` or `contexts`, if its body is a map or can become one.
fn position(document: &Value, kind: &str, name: &Value) -> Option<usize> {
    let entries = document[format!("{kind}s")].as_array()?;
    let index = entries
        .iter()
        .position(|entry| !name.is_null() && entry["name"] == *name)?;
    (entries[index][kind].is_object() || entries[index][kind].is_null()).then_some(index)
}

#[cfg(test)]
mod tests;
