//! Reads what a plan needs: what is remembered, the account, and a review of the token.

mod destination;
mod ownership;

use std::{sync::Arc, time::Instant};

use ctrl_common::{Failure, describe};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, api::PostParams};

use super::{
    Live,
    plan::{self, Observed, Review},
};
use crate::{
    account::{self, Account, Labels},
    content::Content,
    keys,
    request::Request,
    requestor::{Requestor, SOURCES_BY_ACCOUNT},
    source::Source,
    token::Digest,
};

impl Requestor {
    /// What is known without a call.
    pub(super) fn observe<'a>(
        &self,
        source: &'a Source,
        request: &'a Request,
        content: &'a Content,
    ) -> Observed<'a> {
        let (review, issued_here) = content.token.as_ref().map_or((Review::Due, None), |token| {
            self.remember(&source.key, |memory| {
                (
                    memory.review(token.digest, Instant::now()),
                    memory.issued_here(token.digest),
                )
            })
        });
        let ca = self.target.ca().map(|ca| ca.digest);
        Observed {
            request,
            record: &source.record,
            content,
            claimed: true,
            account: plan::Account::NotLookedUp,
            ca,
            review,
            issued_here,
        }
    }

    /// The account's UID and whether it has this source's labels, if it exists.
    pub async fn look_up_account(
        &self,
        live: &Live<'_>,
    ) -> Result<Option<(String, bool)>, Failure> {
        let key = &live.request.names.account;
        let claims = live
            .destination
            .content
            .token
            .as_ref()
            .and_then(|token| token.claims.as_ref());
        let agrees = |account: &Arc<Account>| {
            claims.is_some_and(|claims| claims.account_uid == account.uid)
                && account.is_labelled(&live.source.key, &live.request.labels)
        };
        if let Some(account) = self.stored_account(key).filter(agrees) {
            return Ok(Some((account.uid.clone(), true)));
        }
        let account = account::get(&self.target.cluster, key)
            .await?
            .map(Account::read);
        Ok(account.map(|account| {
            let has = |labels: &Labels| account.is_labelled(&live.source.key, labels);
            let is_labelled = has(&live.request.labels) || has(&self.labels(live, &account));
            (account.uid, is_labelled)
        }))
    }

    pub async fn review(&self, live: &Live<'_>) -> Review {
        self.try_review(live).await.unwrap_or_else(|error| {
            tracing::warn!(
                error = describe(&error),
                "cannot review the token; its renewal stays as planned"
            );
            Review::Inconclusive
        })
    }

    pub async fn try_review(&self, live: &Live<'_>) -> kube::Result<Review> {
        let token = live.destination.token.clone().unwrap_or_default();
        let digest = Digest::of(&token);
        let audiences =
            Some(live.request.audiences.clone()).filter(|audiences| !audiences.is_empty());
        let question = TokenReview {
            spec: TokenReviewSpec {
                token: Some(token),
                audiences,
            },
            ..TokenReview::default()
        };
        let answer = Api::all(self.target.cluster.client().clone())
            .create(&PostParams::default(), &question)
            .await;
        let review = answer.map(|answer| {
            // For a token with no claims to read, nothing else tells whose it is.
            let user = answer
                .status
                .filter(|status| status.authenticated == Some(true))
                .and_then(|status| status.user?.username);
            if user == Some(live.request.names.subject()) {
                Review::Accepted
            } else {
                Review::Rejected
            }
        });
        let outcome = *review.as_ref().unwrap_or(&Review::Inconclusive);
        self.remember(&live.source.key, |memory| {
            memory.reviewed(
                digest,
                outcome,
                Instant::now(),
                self.options.verify_interval,
            )
        });
        review
    }

    /// The requested labels, less those of the account's owner, and those that an earlier source of
    /// the same account sets otherwise. Two sources would undo each other's writes for ever.
    pub fn labels(&self, live: &Live<'_>, account: &Account) -> Vec<(String, String)> {
        let Live {
            source, request, ..
        } = live;
        let mut labels = request.labels.clone();
        for label in labels.extract_if(.., |(key, _)| account.is_foreign_label(key)) {
            if !account.has_label(&label) {
                let note = format!(
                    "{}: {} is left as the ServiceAccount's owner set it",
                    keys::LABELS,
                    label.0
                );
                self.warn_once(source, "LabelConflict", &note);
            }
        }
        if labels.is_empty() {
            return labels;
        }
        for other in self
            .sources
            .find(&SOURCES_BY_ACCOUNT, &request.names.account)
        {
            let is_earlier = (other.created, &other.key) < (source.created, &source.key);
            let theirs = other.request.iter().flat_map(|request| &request.labels);
            for (key, value) in theirs.filter(|_| is_earlier && other.key != source.key) {
                if labels
                    .extract_if(.., |ours| ours.0 == *key && ours.1 != *value)
                    .count()
                    > 0
                {
                    let note = format!(
                        "{}: {key} is left as the Secret {} sets it",
                        keys::LABELS,
                        other.key
                    );
                    self.warn_once(source, "LabelConflict", &note);
                }
            }
        }
        labels
    }
}
