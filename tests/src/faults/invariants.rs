//! What must hold after every write, whatever has failed.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;

use super::call::{Exchange, Server};
use super::history::{History, annotation, data, is_constraint, is_deleted, name, owner, uid};
use super::stage::Stage;
use super::{items, store, text};

const IN_USE_FINALIZER: &str = "cosi.objectstorage.k8s.io/bucketaccess-bucket-protection";
const ACCOUNT: &str = "serviceaccount.resources.gardener.cloud/name";
const TARGET: &str = "token-requestor.resources.gardener.cloud/target-secret-name";

#[derive(Default)]
pub(super) struct Invariants {
    /// The Scan's UID, the type and the hook of each Job that was ever created.
    steps: HashSet<[String; 3]>,
    retained: HashSet<String>,
    /// By a request's UID, the place of its newest token in the order of issue.
    delivered: HashMap<String, Option<usize>>,
    /// By a constraint's UID, the generations that had no violation at some time.
    clean: HashMap<String, HashSet<u64>>,
}

impl Invariants {
    /// `history` has the write already.
    pub async fn check(
        &mut self,
        write: &Exchange,
        history: &History,
        stage: &Stage,
    ) -> Result<()> {
        self.check_history(write, history)?;
        done_scans_have_results(history, stage).await?;
        live_keys_are_known(history, stage).await
    }

    fn check_history(&mut self, write: &Exchange, history: &History) -> Result<()> {
        self.one_job_for_a_step(write)?;
        self.retained_buckets_stay(write, history)?;
        self.tokens_only_get_newer(write, history)?;
        self.clean_means_covered(write, history)
    }

    fn one_job_for_a_step(&mut self, Exchange { call, object, .. }: &Exchange) -> Result<()> {
        if call.from.is_none() && !annotation(object, "flotilla/retry").is_empty() {
            // The user's request allows one more Job for each step after the scanner.
            self.steps
                .retain(|[scan, kind, _]| scan != uid(object) || kind == "scanner");
        }
        if call.method == Method::POST && call.resource() == "jobs" {
            let label = |key| text(&object["metadata"]["labels"][key]);
            let step = [
                owner(object),
                label("securecodebox.io/job-type"),
                label("securecodebox.io/hook-name"),
            ];
            let is_first = self.steps.insert(step.map(str::to_owned));
            ensure!(is_first, "{} is a second Job for its step", name(object));
        }
        Ok(())
    }

    fn retained_buckets_stay(&mut self, write: &Exchange, history: &History) -> Result<()> {
        let buckets = history.all("buckets");
        let retained = buckets.filter(|bucket| bucket["spec"]["deletionPolicy"] != "Delete");
        self.retained
            .extend(retained.map(|bucket| name(bucket).to_owned()));
        let call = &write.call;
        let (deletes, bucket) = match call.action() {
            Some("DeleteBucket") => {
                let mut buckets = history.buckets.iter();
                let found = buckets.find(|(_, id)| call.query("id") == Some(id));
                (true, found.map_or("", |(name, _)| name))
            }
            _ => (
                call.server == Server::Store && call.method == Method::DELETE,
                call.uri.path().trim_matches('/'),
            ),
        };
        ensure!(
            !(deletes && self.retained.contains(bucket)),
            "the retained bucket {bucket} was deleted"
        );
        Ok(())
    }

    fn tokens_only_get_newer(&mut self, write: &Exchange, history: &History) -> Result<()> {
        let place = |secret: &Value| {
            let values: String = data(secret).map(|(_, value)| value).collect();
            let tokens = &history.tokens;
            tokens.iter().rposition(|token| values.contains(token))
        };
        let is_request = |secret: &&Value| !annotation(secret, ACCOUNT).is_empty();
        let call = &write.call;
        for source in history.all("secrets").filter(is_request) {
            let target = history.named("secrets", annotation(source, TARGET));
            let newest = place(source).max(target.and_then(place));
            let before = self.delivered.insert(uid(source).to_owned(), newest);
            // The user may take a token away, and so may the cleanup of a deleted request.
            if call.from.is_none() || is_deleted(source) {
                continue;
            }
            let (before, request) = (before.flatten(), name(source));
            ensure!(
                newest >= before,
                "the token of {request} was removed, or replaced by an older one"
            );
            let account = ["serviceaccounts", annotation(source, ACCOUNT), ""];
            ensure!(
                before.is_none() || call.method != Method::DELETE || call.target() != account,
                "the token of {request} was ended by deleting its account"
            );
        }
        Ok(())
    }

    /// The scenarios' constraints object to a label `bad` that equals their parameter `value`.
    fn clean_means_covered(&mut self, write: &Exchange, history: &History) -> Result<()> {
        for constraint in history.constraints() {
            let spec = &constraint["spec"];
            let is_violated = items(&spec["match"]["kinds"][0]["kinds"])
                .iter()
                .any(|kind| {
                    let resource = format!("{}s", text(kind).to_lowercase());
                    let mut objects = history.all(&resource);
                    objects.any(|it| it["metadata"]["labels"]["bad"] == spec["parameters"]["value"])
                });
            let generation = constraint["metadata"]["generation"].as_u64();
            let clean = self.clean.entry(uid(constraint).to_owned()).or_default();
            clean.extend(generation.filter(|_| !is_violated));
        }
        let (constraint, status) = (&write.object, &write.object["status"]);
        if write.call.from.is_some() && is_constraint(constraint) && status["totalViolations"] == 0
        {
            let (clean, coverage) = (&self.clean[uid(constraint)], &status["coverage"]);
            // An incomplete audit leaves the count of an earlier one.
            let is_true = match coverage["observedGeneration"].as_u64() {
                Some(generation) if coverage["complete"] == true => clean.contains(&generation),
                _ => !clean.is_empty(),
            };
            let name = name(constraint);
            ensure!(is_true, "{name} never was clean, yet reports {status}");
        }
        Ok(())
    }
}

async fn done_scans_have_results(history: &History, stage: &Stage) -> Result<()> {
    let is_done = |scan: &&Value| scan["status"]["state"] == "Done" && !is_deleted(scan);
    for scan in history.all("scans").filter(is_done) {
        let (files, name) = (stage.scan_files(uid(scan)).await?, name(scan));
        for file in [text(&scan["status"]["rawResultFile"]), "findings.json"] {
            let is_stored = files.iter().any(|stored| stored == file);
            ensure!(is_stored, "Scan {name} is Done without {file:?}");
        }
    }
    Ok(())
}

/// A tenant can edit or remove an access at any time, so only what a Bucket records counts.
async fn live_keys_are_known(history: &History, stage: &Stage) -> Result<()> {
    let knows = |bucket: &Value, user: &str| {
        let read = |key: &str| annotation(bucket, key).parse::<Value>().unwrap_or_default();
        let keys = bucket["metadata"]["annotations"]
            .as_object()
            .into_iter()
            .flatten();
        let mut uids = keys.filter_map(|(key, _)| key.strip_prefix("flotilla/access-"));
        let is_recorded = uids.any(|uid| {
            let record = read(&format!("flotilla/access-{uid}"));
            let request = match record["request"].as_u64() {
                Some(0) | None => format!("ba-{uid}"),
                Some(number) => format!("ba-{uid}-{number}"),
            };
            record["account"] == user || (record["open"].is_string() && request == user)
        });
        let old = read("flotilla/pending-revokes");
        items(&bucket["metadata"]["finalizers"]).contains(&IN_USE_FINALIZER.into())
            && (is_recorded || items(&old).iter().any(|entry| entry["account"] == user))
    };
    for user in &history.users {
        if !history.all("buckets").any(|it| knows(it, user)) {
            let keys = store::keys_of(stage.store(), user, &history.keys).await?;
            ensure!(
                keys.unwrap_or_default() == 0,
                "{user} has a live key that no Bucket with a finalizer knows of"
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
