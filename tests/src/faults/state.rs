//! The cluster and the store, as lines that are equal in any two runs that ended alike.

use std::fmt;

use anyhow::{Result, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::history::{History, data, name};
use super::scenario::masked;
use super::{Scenario, Stage, items, store, text};

/// These count writes, so a retry changes them.
const BOOKKEEPING: [&str; 3] = ["generation", "managedFields", "resourceVersion"];

/// Sorted lines such as `scans/LIFE status.state=Done`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State(Vec<String>);

impl State {
    /// `collections` are `scenario`'s, with the names filled in.
    pub async fn read(
        stage: &Stage,
        scenario: &Scenario,
        run: &str,
        collections: &[String],
        history: &History,
    ) -> Result<Self> {
        let mut lines = Vec::new();
        for path in collections {
            let list = stage.get(path).await?;
            let resource = path.split('?').next().unwrap_or(path);
            let resource = resource.rsplit('/').next().unwrap_or(resource);
            let is_ours = |it: &&Value| path.contains(run) || it["spec"]["driverName"] == run;
            for object in items(&list["items"]).iter().filter(is_ours) {
                let mut shown = object.clone();
                if let Some(metadata) = shown["metadata"].as_object_mut() {
                    metadata.retain(|field, _| !BOOKKEEPING.contains(&&**field));
                }
                for (key, value) in data(object).filter(|_| resource == "secrets") {
                    shown["data"][key] = tried(value, history, stage).await?.into();
                }
                let prefix = masked(&format!("{resource}/{} ", name(object)));
                flatten(&prefix, &shown, &scenario.varying, &mut lines);
            }
        }
        lines.extend(
            stored(history, stage)
                .await?
                .iter()
                .map(|line| masked(line)),
        );
        lines.sort();
        Ok(Self(lines))
    }

    /// Each expectation is part of a line that it must have or, after `!`, must not.
    pub fn meets(&self, expectations: &[String]) -> Result<()> {
        let find = |part: &str| self.0.iter().find(|line| line.contains(part));
        for expected in expectations {
            match expected.strip_prefix('!').map(find) {
                Some(Some(line)) => anyhow::bail!("the state still has {line:?}"),
                Some(None) => {}
                None => ensure!(find(expected).is_some(), "{expected:?} is not in\n{self}"),
            }
        }
        Ok(())
    }

    pub fn equals(&self, clean: &Self) -> Result<()> {
        let (mut extra, mut differences) = (self.0.clone(), String::new());
        for line in &clean.0 {
            match extra.binary_search(line) {
                Ok(place) => drop(extra.remove(place)),
                Err(_) => differences += &format!("\n  - {line}"),
            }
        }
        differences.extend(extra.iter().map(|line| format!("\n  + {line}")));
        ensure!(
            differences.is_empty(),
            "the state (+) differs from the clean run's (-):{differences}"
        );
        Ok(())
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

fn flatten(path: &str, value: &Value, varying: &[String], lines: &mut Vec<String>) {
    let dot = if path.ends_with(' ') { "" } else { "." };
    match value {
        Value::Object(fields) => {
            for (field, value) in fields {
                let path = format!("{path}{dot}{}", masked(field));
                match varying.contains(field) {
                    true => lines.push(format!("{path}=VARIES")),
                    false => flatten(&path, value, varying, lines),
                }
            }
        }
        // Finalizers are a set.
        Value::Array(values) if path.ends_with(".finalizers") => {
            lines.extend(values.iter().map(|it| format!("{path}={}", text(it))));
        }
        Value::Array(values) => {
            for (index, value) in values.iter().enumerate() {
                flatten(&format!("{path}.{index}"), value, varying, lines);
            }
        }
        Value::String(text) => lines.push(format!("{path}={}", masked(text).replace('\n', "\\n"))),
        other => lines.push(format!("{path}={other}")),
    }
}

/// Tries each token and key in a Secret's value, and puts the result in its place.
async fn tried(mut value: String, history: &History, stage: &Stage) -> Result<String> {
    for (place, token) in history.tokens.iter().enumerate() {
        if value.contains(token) {
            let review = json!({"spec": {"token": token}});
            let review = stage.review(&review).await?;
            let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap_or(""))?;
            let claims: Value = serde_json::from_slice(&claims)?;
            let [issued, expires] = ["iat", "exp"].map(|it| claims[it].as_i64().unwrap_or(0));
            let age = if place < history.old_tokens {
                "old"
            } else {
                "new"
            };
            // The server remembers a good review for some seconds after the account has gone.
            let account = text(&claims["kubernetes.io"]["serviceaccount"]["uid"]);
            let user = review["status"]["user"]["username"].as_str();
            let shown = match user.filter(|_| !history.gone.contains(account)) {
                Some(user) => format!("<{age}, for {}s as {user}>", expires - issued),
                None => "<a dead token>".to_owned(),
            };
            value = value.replace(token, &shown);
        }
    }
    for store::Key { id, secret, .. } in &history.keys {
        if value.contains(secret) {
            let mut key = stage.store().clone();
            (key.id, key.secret) = (id.clone(), secret.clone());
            let mut shown = "<a dead key>";
            for bucket in history.buckets.keys() {
                if key.request("GET", &format!("/{bucket}"), "").await?.0 == 200 {
                    shown = "<a working key>";
                }
            }
            value = value.replace(secret, shown).replace(id, "<its ID>");
        }
    }
    Ok(value)
}

async fn stored(history: &History, stage: &Stage) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for bucket in history.buckets.keys() {
        let tags = store::tags_of(stage.store(), bucket).await?;
        lines.extend(tags.map(|tags| format!("store/{bucket} tags={tags}")));
    }
    for user in &history.users {
        let keys = store::keys_of(stage.store(), user, &history.keys).await?;
        lines.extend(keys.map(|keys| format!("store/{user} keys={keys}")));
        let has_policy = store::has_policy(stage.store(), user).await?;
        lines.extend(has_policy.then(|| format!("store/{user} policy")));
    }
    for scan in &history.scans {
        let files = stage.scan_files(scan).await?;
        lines.extend(files.iter().map(|file| format!("store/scan-UID/{file}")));
    }
    Ok(lines)
}
