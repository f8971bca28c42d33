//! Reads what the guard must know about a Scan, and acts on its answer.

use std::{collections::BTreeMap, time::Duration};

use ctrl_common::Failure;
use k8s_openapi::api::core::v1::Secret;

use super::{Flow, Run, Stop};
use crate::{
    api::{Definition, ScanSpec, ScanTypeSpec},
    job::guard::{Denial, Found, Guard},
    text,
};

/// Each Secret costs a request, and one Scan must not keep a worker from the others.
const MOST_SECRETS: usize = 100;
/// No watch reports that a Secret has appeared.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

impl Run {
    /// The Scan's spec as `--scan-overrides` lets it into a Job of this type.
    pub(super) async fn allowed_spec(&mut self, kind: &Definition<ScanTypeSpec>) -> Flow<ScanSpec> {
        let (scan, flags) = (self.scan.clone(), &self.operator.settings.flags);
        let guard = Guard::new(flags.scan_overrides, &scan.spec, kind);
        let names = guard.secrets();
        if names.len() > MOST_SECRETS {
            return Err(Stop::Fatal(format!(
                "the Scan and its type name {} Secrets, and the operator checks at most {MOST_SECRETS}",
                names.len()
            )));
        }
        let mut secrets = BTreeMap::new();
        for name in names {
            let found = self.secret(&name).await?;
            secrets.insert(name, found);
        }
        match guard.review(&secrets) {
            Ok(spec) => Ok(spec),
            Err(Denial::Refused(reason)) => Err(Stop::Fatal(reason)),
            Err(Denial::Waiting(problem)) if self.has_waited("secret", flags.start_timeout) => {
                Err(Stop::Fatal(problem))
            }
            Err(Denial::Waiting(problem)) => {
                self.warn("Waiting", &problem);
                Err(self.pause_for(LOOK_AGAIN))
            }
        }
    }

    async fn secret(&mut self, name: &str) -> Flow<Found> {
        const STEP: &str = "check a Secret of the scan pod";
        if !text::is_name(name) {
            return Ok(Found::Missing);
        }
        let api = self.operator.api::<Secret>(self.key.namespace());
        match api.get_opt(name).await {
            Ok(secret) => Ok(secret.as_ref().map_or(Found::Missing, Found::of)),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                Err(self.refused(STEP, status.message))
            }
            Err(error) => Err(Failure::retry(STEP)(error).into()),
        }
    }
}
