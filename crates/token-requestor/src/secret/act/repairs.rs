//! The writes that need no new token.

use std::time::Instant;

use ctrl_common::Failure;
use serde_json::json;

use crate::{
    account::{self, Account},
    content::Changes,
    destination, keys,
    requestor::Requestor,
    secret::{Live, plan::Repairs},
    source::format_time,
    token::Token,
};

impl Requestor {
    pub async fn repair(&self, live: &Live<'_>, repairs: Repairs) -> Result<(), Failure> {
        if repairs == Repairs::default() {
            return Ok(());
        }
        let key = &live.source.key;
        self.remember(key, |memory| {
            memory
                .repairs
                .check("restore a label or annotation", Instant::now())
        })?;
        self.write_repairs(live, repairs).await?;
        self.remember(key, |memory| memory.repairs.spend(Instant::now()));
        Ok(())
    }

    async fn write_repairs(&self, live: &Live<'_>, repairs: Repairs) -> Result<(), Failure> {
        let Live {
            secret,
            source,
            request,
            destination,
        } = live;
        if let Some(target) = destination.target.as_ref().filter(|_| repairs.claim_target) {
            destination
                .write_target(&self.target.secrets, target, &source.key, &Changes::new())
                .await?;
        }
        if repairs.label_account {
            self.ensure_account(live).await?;
        }
        if repairs.record {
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
            destination::patch(
                self.context.cluster(),
                &secret.metadata,
                metadata,
                &Changes::new(),
            )
            .await?;
            tracing::info!(account = %request.names.account, "adopted a token");
        }
        Ok(())
    }

    /// Creates the account if it is missing, and gives it this source's labels.
    pub async fn ensure_account(&self, live: &Live<'_>) -> Result<(), Failure> {
        let (cluster, key) = (&self.target.cluster, &live.request.names.account);
        let found = match self.stored_account(key) {
            Some(_) => account::get(cluster, key).await?,
            None => None,
        };
        let read = match found {
            Some(read) => read,
            None => account::create(cluster, key).await?,
        };
        let labels = self.labels(live, &Account::read(read.clone()));
        account::label(cluster, key, read, &live.source.key, &labels).await
    }
}
