//! One reconcile: observe, plan, act.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Cache, Context, Failure, Key, Next, Object};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use prometheus::IntCounterVec;

use crate::{
    cleanup::Census,
    content::Content,
    controller::Options,
    destination::{Destination, secrets},
    keys,
    memory::Memory,
    plan::{self, Chores, Observed, Plan, Review, plan},
    related::Related,
    request::Request,
    settings::Settings,
    source::{Source, format_time},
    target::Target,
};

pub struct Requestor {
    pub context: Context,
    pub settings: Settings,
    pub options: Options,
    pub target: Target,
    pub sources: Cache<Source>,
    pub related: Related,
    pub memories: Mutex<HashMap<Key, Memory>>,
    pub census: tokio::sync::Mutex<Option<Arc<Census>>>,
    pub issued: IntCounterVec,
}

/// A request with its objects as they were just read.
pub struct Live<'a> {
    pub secret: &'a Secret,
    pub source: &'a Source,
    pub request: &'a Request,
    pub destination: Destination,
}

impl Requestor {
    pub async fn reconcile(self: Arc<Self>, cached: Arc<Source>) -> Result<Next, Failure> {
        self.remember(&cached.key, |memory| memory.target_watch = None);
        let outcome = match self.settled(&cached) {
            Some(outcome) => outcome,
            // Boxed, as most reconciles never get here.
            None => Box::pin(self.reconcile_live(&cached)).await,
        };
        if self.sources.get(&cached.key).is_none() {
            self.memories.lock().remove(&cached.key);
        }
        outcome
    }

    /// The outcome, if the summaries show that there is nothing to do.
    fn settled(&self, source: &Source) -> Option<Result<Next, Failure>> {
        if crate::cleanup::step(source).is_some() {
            return None;
        }
        if source.deleting {
            return Some(Ok(Next::OnChange));
        }
        let request = match source.workable() {
            Ok(request) => request,
            Err(stall) => return Some(Err(stall)),
        };
        let target = match &request.names.target {
            Some(key) => Some(
                self.related
                    .target(key)
                    .filter(|target| target.owner.as_ref() == Some(&source.key))?,
            ),
            None => None,
        };
        let content = target
            .as_ref()
            .map_or(&source.content, |target| &target.content);
        content.check(request, true).ok()?;
        let account = self.related.account(&request.names.account)?;
        let account = plan::Account::Present {
            uid: &account.uid,
            labelled: account.is_labelled(&source.key, &request.labels),
        };
        match plan(
            &Observed {
                account,
                ..self.observe(source, request, content)
            },
            Timestamp::now(),
        ) {
            Plan::Keep { until, chores } if chores == Chores::default() => {
                self.warn_of_oddities(source, request, content);
                Some(Ok(self.next(source, until)))
            }
            _ => None,
        }
    }

    fn observe<'a>(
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

    async fn reconcile_live(&self, cached: &Source) -> Result<Next, Failure> {
        let key = &cached.key;
        let read = secrets(self.context.client(), key)
            .get_opt(key.name())
            .await
            .map_err(Failure::retry("read the Secret"))?;
        let Some(secret) = read.filter(|secret| self.settings.selects(&secret.metadata)) else {
            return Ok(Next::OnChange);
        };
        let source = Source::read(key, &secret, &self.settings);
        if let Some(step) = crate::cleanup::step(&source) {
            if self.options.dry_run {
                tracing::info!("dry run: would {step}");
            } else {
                // The write brings the source back here.
                return self
                    .take(step, &secret, cached)
                    .await
                    .map(|()| Next::OnChange);
            }
        }
        if source.deleting {
            return Ok(Next::OnChange);
        }
        let request = source.workable()?;
        let live = match self.destination(&source, request, &secret).await {
            Ok(live) => live,
            Err(failure) => {
                self.note_target_problem(&secret, &failure).await?;
                return Err(failure);
            }
        };
        self.warn_of_oddities(&source, request, &live.destination.content);
        self.plan_and_act(&live).await
    }

    async fn plan_and_act(&self, live: &Live<'_>) -> Result<Next, Failure> {
        let Live {
            source,
            request,
            destination,
            ..
        } = live;
        let mut seen = Observed {
            claimed: destination.claimed,
            ..self.observe(source, request, &destination.content)
        };
        let mut decided = plan(&seen, Timestamp::now());
        let account;
        if decided == Plan::LookUpAccount {
            account = self.look_up_account(live).await?;
            seen.account =
                account
                    .as_ref()
                    .map_or(plan::Account::Missing, |account| plan::Account::Present {
                        uid: &account.uid,
                        labelled: account.is_labelled(&source.key, &request.labels)
                            || account.is_labelled(&source.key, &self.labels(live, account)),
                    });
            decided = plan(&seen, Timestamp::now());
        }
        if decided == Plan::Review {
            seen.review = self.review(live).await;
            decided = plan(&seen, Timestamp::now());
        }
        let account = request.names.account.to_string();
        match decided {
            Plan::Issue(cause) if self.options.dry_run => {
                tracing::info!(
                    account,
                    cause = cause.as_str(),
                    "dry run: would issue a token"
                );
                Ok(Next::OnChange)
            }
            Plan::Issue(cause) => Ok(self.next(source, self.issue(live, cause).await?)),
            Plan::Keep { until, chores } if self.options.dry_run => {
                let Chores {
                    label_account,
                    claim_target,
                    record,
                } = chores;
                tracing::info!(
                    account,
                    until = format_time(until),
                    label_account,
                    claim_target,
                    record,
                    "dry run: would keep the token"
                );
                Ok(self.next(source, until))
            }
            Plan::Keep { until, chores } => self
                .do_chores(live, chores)
                .await
                .map(|()| self.next(source, until)),
            Plan::LookUpAccount | Plan::Review => {
                unreachable!("both have been answered, in the order that the plan asks")
            }
        }
    }

    fn warn_of_oddities(&self, source: &Source, request: &Request, content: &Content) {
        for oddity in &request.oddities {
            self.warn_once(source, oddity.reason, &oddity.note);
        }
        if content.wants_ca(request) && self.target.ca().is_none() {
            let field = if request.inject_ca {
                keys::INJECT_CA
            } else {
                keys::GENERATE_KUBECONFIG
            };
            self.warn_once(
                source,
                "NoCA",
                &format!("{field}: the controller's kubeconfig for the target cluster has no CA"),
            );
        }
    }

    pub fn warn_once(&self, source: &Source, reason: &str, note: &str) {
        if self.remember(&source.key, |memory| memory.is_news(note)) {
            tracing::warn!(reason, "{note}");
            self.context
                .events()
                .warning(&source.reference(), reason, note);
        }
    }

    fn next(&self, source: &Source, renew_at: Timestamp) -> Next {
        let until_renewal =
            Duration::try_from(renew_at.duration_since(Timestamp::now())).unwrap_or_default();
        Next::After(
            until_renewal
                .min(self.remember(&source.key, |memory| memory.until_review(Instant::now()))),
        )
    }

    pub fn remember<T>(&self, source: &Key, with: impl FnOnce(&mut Memory) -> T) -> T {
        with(self.memories.lock().entry(source.clone()).or_default())
    }

    /// Wakes all but those that stall or wait, which have something else to wake them.
    pub fn wake_unless_blocked(&self) {
        self.wake_where(|source, failure| {
            source.workable().is_ok() && matches!(failure, None | Some(Failure::Retry { .. }))
        });
    }

    pub fn wake_where(&self, concerns: impl Fn(&Source, Option<&Failure>) -> bool) {
        let mut keys = Vec::new();
        self.sources.for_each(|key, source, failure| {
            keys.extend(concerns(source, failure).then(|| key.clone()))
        });
        self.sources.wake(keys);
    }
}
