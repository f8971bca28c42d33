//! Gets a new token and delivers it.

use std::time::{Duration, Instant};

use ctrl_common::Failure;
use go_compat::duration;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec, TokenRequestStatus};
use kube::api::PostParams;
use serde_json::json;

use crate::{
    account, content, destination, keys,
    overlong::Overlong,
    requestor::Requestor,
    secret::{
        Live,
        plan::{Cause, granted_lifetime, renewal},
    },
    source::format_time,
    token::Token,
};

impl Requestor {
    /// Returns when to renew it.
    pub async fn issue(&self, live: &Live<'_>, cause: Cause) -> Result<Timestamp, Failure> {
        let Live {
            secret,
            source,
            request,
            destination,
        } = live;
        self.remember(&source.key, |memory| {
            memory
                .deliveries
                .check("issue another token", Instant::now())
        })?;
        self.ensure_account(live).await?;
        let granted = self.request_token(live).await?;

        let (now, token, expires) = (
            Timestamp::now(),
            Token::read(&granted.token),
            granted.expiration_timestamp.0,
        );
        let lifetime = granted_lifetime(&token, expires, now);
        let renew_at = renewal(now, lifetime, fastrand::f64());

        let (ca, server) = (
            self.target.ca(),
            self.settings
                .target_server_url
                .as_deref()
                .unwrap_or_default(),
        );
        let changes = destination.content.changes(
            &destination.secret,
            request,
            &granted.token,
            ca.as_ref().map(|ca| &*ca.pem),
            server,
        );
        let mut changes = changes.map_err(Failure::during("put the token into the Secret"))?;
        if let Some(target) = &destination.target {
            // In a Secret that is not ours, a bundle that is not the cluster's CA is its owner's.
            if destination.is_foreign()
                && destination.content.ca != ca.map(|ca| ca.digest)
                && changes.get(keys::CA_BUNDLE) == Some(&None)
            {
                changes.remove(keys::CA_BUNDLE);
            }
            destination
                .write_target(&self.target.secrets, target, &source.key, &changes)
                .await?;
            changes = content::removal(secret)
                .map_err(Failure::during("remove the token from the request"))?;
        }
        let replaced = destination.content.token.as_ref();
        let overlong = Overlong::after(&source.record, replaced, &token, request.max_lifetime);
        // Gardener takes the timestamp as proof of delivery, so it goes with or after the token.
        let metadata = json!({"annotations": {
            keys::RENEW_AT: format_time(renew_at),
            keys::EXPIRES_AT: format_time(token.expires().unwrap_or(expires)),
            keys::REQUEST_HASH: request.hash.to_string(),
            keys::TARGET_PROBLEM: null,
            keys::OVERLONG_TOKEN: overlong.as_ref().map(Overlong::to_string),
        }});
        let written =
            destination::patch(self.context.cluster(), &secret.metadata, metadata, &changes).await;
        // A write to a target Secret wakes the source, so it counts even if this one failed.
        if written.is_ok() || destination.target.is_some() {
            self.remember(&source.key, |memory| {
                memory.issued(
                    token.digest,
                    now,
                    Instant::now(),
                    self.options.verify_interval,
                )
            });
        }
        written?;

        self.issued.with_label_values(&[cause.as_str()]).inc();
        tracing::info!(account = %request.names.account, cause = cause.as_str(), renew_at = format_time(renew_at), "issued a token");
        self.warn_if_shortened(live, token.claims.as_ref().map(|_| lifetime));
        if let Some(overlong) = overlong {
            self.warn_once(
                source,
                "OverlongToken",
                &overlong.note(&request.names.account),
            );
        }
        Ok(renew_at)
    }

    async fn request_token(&self, live: &Live<'_>) -> Result<TokenRequestStatus, Failure> {
        const STEP: &str = "request a token";
        let key = &live.request.names.account;
        let spec = TokenRequestSpec {
            audiences: live.request.audiences.clone(),
            expiration_seconds: Some(live.request.lifetime.as_secs() as i64),
            bound_object_ref: None,
        };
        let request = TokenRequest {
            spec,
            ..TokenRequest::default()
        };
        let answer = account::api(&self.target.cluster, key)
            .create_token_request(key.name(), &PostParams::default(), &request)
            .await;
        let granted = answer
            .map_err(Failure::during(STEP))?
            .status
            .filter(|status| !status.token.is_empty());
        granted.ok_or_else(|| Failure::retry(STEP, "the answer holds none"))
    }

    fn warn_if_shortened(&self, live: &Live<'_>, granted: Option<Duration>) {
        let (wanted, asked) = (live.request.wanted_lifetime, live.request.lifetime);
        let (limit, by) = match granted {
            Some(granted) if granted < asked => (granted, "the API server"),
            _ if asked < wanted => (asked, "--max-token-duration"),
            _ => return,
        };
        let note = format!(
            "{}: {by} shortens {} to {}",
            keys::DURATION,
            duration::format(wanted),
            duration::format(limit)
        );
        self.warn_once(live.source, "LifetimeShortened", &note);
    }
}
