//! Checks on a token that is kept, and the writes that need no new one.

use std::{sync::Arc, time::Instant};

use ctrl_common::{Failure, Key, describe};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use serde_json::json;

use crate::{
    account::{self, Account},
    content::Changes,
    destination, keys,
    plan::{Chores, Review},
    reconcile::{Live, Requestor},
    source::format_time,
    token::{Digest, Token},
};

impl Requestor {
    pub async fn look_up_account(&self, live: &Live<'_>) -> Result<Option<Arc<Account>>, Failure> {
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
        if let Some(account) = self.related.account(key).filter(agrees) {
            return Ok(Some(account));
        }
        Ok(self
            .read_account(key)
            .await?
            .map(Account::read)
            .map(Arc::new))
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
        let answer = Api::all(self.target.client.clone())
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

    pub async fn do_chores(&self, live: &Live<'_>, chores: Chores) -> Result<(), Failure> {
        if chores == Chores::default() {
            return Ok(());
        }
        let key = &live.source.key;
        self.remember(key, |memory| {
            memory
                .chores
                .check("restore a label or annotation", Instant::now())
        })?;
        self.write_chores(live, chores).await?;
        self.remember(key, |memory| memory.chores.spend(Instant::now()));
        Ok(())
    }

    async fn write_chores(&self, live: &Live<'_>, chores: Chores) -> Result<(), Failure> {
        let Live {
            secret,
            source,
            request,
            destination,
        } = live;
        if let Some(target) = destination.target.as_ref().filter(|_| chores.claim_target) {
            destination
                .write_target(&self.target.client, target, &source.key, &Changes::new())
                .await?;
        }
        if chores.label_account {
            self.ensure_account(live).await?;
        }
        if chores.record {
            let expires = destination
                .content
                .token
                .as_ref()
                .and_then(Token::expires)
                .map(format_time);
            let metadata = json!({"annotations": {
                keys::REQUEST_HASH: request.hash.to_string(),
                keys::EXPIRES_AT: expires,
                keys::TARGET_PROBLEM: null,
            }});
            let written = destination::patch(
                self.context.client(),
                &secret.metadata,
                metadata,
                &Changes::new(),
            )
            .await;
            written.map_err(Failure::retry("annotate the Secret"))?;
            tracing::info!(account = %request.names.account, "adopted a token");
        }
        Ok(())
    }

    /// Creates the account if it is missing, and gives it this source's labels.
    pub async fn ensure_account(&self, live: &Live<'_>) -> Result<(), Failure> {
        let (client, key) = (&self.target.client, &live.request.names.account);
        let found = match self.related.account(key) {
            Some(_) => self.read_account(key).await?,
            None => None,
        };
        let read = match found {
            Some(read) => read,
            None => account::create(client, key)
                .await
                .map_err(Failure::retry("create the ServiceAccount"))?,
        };
        let labels = self.labels(live, &Account::read(read.clone()));
        account::label(client, key, read, &live.source.key, &labels)
            .await
            .map_err(Failure::retry("update the ServiceAccount"))
    }

    pub async fn read_account(&self, key: &Key) -> Result<Option<ObjectMeta>, Failure> {
        account::get(&self.target.client, key)
            .await
            .map_err(Failure::retry("read the ServiceAccount"))
    }

    /// The requested labels, less those of the account's owner, and those that an earlier source of
    /// the same account sets otherwise. Two sources would undo each other's writes for ever.
    pub fn labels(&self, live: &Live<'_>, account: &Account) -> Vec<(String, String)> {
        let Live {
            source, request, ..
        } = live;
        let (mut labels, mut lost) = (request.labels.clone(), Vec::new());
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
        if !labels.is_empty() {
            self.sources.for_each(|key, other, _| {
                if let Ok(theirs) = &other.request
                    && theirs.names.account == request.names.account
                    && (other.created, key) < (source.created, &source.key)
                    && *key != source.key
                {
                    let clashes = |ours: &mut (String, String)| {
                        theirs
                            .labels
                            .iter()
                            .any(|label| label.0 == ours.0 && label.1 != ours.1)
                    };
                    lost.extend(
                        labels
                            .extract_if(.., clashes)
                            .map(|(label, _)| (label, key.clone())),
                    );
                }
            });
        }
        for (label, winner) in lost {
            self.related.wake_after(&winner, &source.key);
            let note = format!(
                "{}: {label} is left as the Secret {winner} sets it",
                keys::LABELS
            );
            self.warn_once(source, "LabelConflict", &note);
        }
        labels
    }
}
