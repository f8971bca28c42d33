//! Carries out a plan, or in a dry run logs it.

mod cleanup;
mod issue;
mod repairs;

use std::time::{Duration, Instant};

use ctrl_common::{Failure, FailureKind, Next};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

pub use self::cleanup::NamesInUse;
use super::{
    Live,
    plan::{Cause, Repairs},
};
use crate::{
    content::{Changes, Content},
    destination, keys,
    request::Request,
    requestor::Requestor,
    source::{Source, format_time},
};

impl Requestor {
    pub async fn renew(&self, live: &Live<'_>, cause: Cause) -> Result<Next, Failure> {
        if self.options.dry_run {
            let account = live.request.names.account.to_string();
            tracing::info!(
                account,
                cause = cause.as_str(),
                "dry run: would issue a token"
            );
            return Ok(Next::OnChange);
        }
        Ok(self.next(live.source, self.issue(live, cause).await?))
    }

    pub async fn keep(
        &self,
        live: &Live<'_>,
        until: Timestamp,
        repairs: Repairs,
    ) -> Result<Next, Failure> {
        if self.options.dry_run {
            tracing::info!(
                account = live.request.names.account.to_string(),
                until = format_time(until),
                label_account = repairs.label_account,
                claim_target = repairs.claim_target,
                record = repairs.record,
                "dry run: would keep the token"
            );
        } else {
            self.repair(live, repairs).await?;
        }
        Ok(self.next(live.source, until))
    }

    /// Notes on the source why its target Secret gets no token, for `status`.
    pub async fn note_target_problem(
        &self,
        secret: &Secret,
        failure: &Failure,
    ) -> Result<(), Failure> {
        let problem = failure.to_string();
        if self.options.dry_run
            || failure.kind() == FailureKind::Retry
            || keys::annotation(&secret.metadata, keys::TARGET_PROBLEM) == Some(&problem)
        {
            return Ok(());
        }
        let metadata = json!({"annotations": {keys::TARGET_PROBLEM: problem}});
        destination::patch(
            self.context.cluster(),
            &secret.metadata,
            metadata,
            &Changes::new(),
        )
        .await
    }

    pub fn warn_of_request(&self, source: &Source, request: &Request, content: &Content) {
        for warning in &request.warnings {
            self.warn_once(source, warning.reason, &warning.note);
        }
        if content.wants_ca(request) && self.target.ca().is_none() {
            let field = match content.shape.annotation() {
                _ if content.injects_ca(request) => keys::INJECT_CA,
                Some((field, _)) => field,
                None => keys::GENERATE_KUBECONFIG,
            };
            self.warn_once(
                source,
                "NoCA",
                &format!("{field}: the controller's kubeconfig for the target cluster has no CA"),
            );
        }
    }

    /// Has the source come back for its renewal or its next review, whichever is first.
    pub fn next(&self, source: &Source, renew_at: Timestamp) -> Next {
        let until_renewal =
            Duration::try_from(renew_at.duration_since(Timestamp::now())).unwrap_or_default();
        Next::After(
            until_renewal
                .min(self.remember(&source.key, |memory| memory.until_review(Instant::now()))),
        )
    }
}
