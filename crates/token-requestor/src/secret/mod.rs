//! Keeps the token of one source fresh.

mod act;
mod observe;
mod plan;

use ctrl_common::{Failure, Key, Next, Reconciler};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;

use self::plan::{Account, Observed, Plan, Repairs, finalizer_step, plan};
pub use self::{
    act::NamesInUse,
    plan::{Cause, Review},
};
use crate::{destination::Destination, request::Request, requestor::Requestor, source::Source};

/// A request with its objects as they were just read.
pub struct Live<'a> {
    secret: &'a Secret,
    source: &'a Source,
    request: &'a Request,
    destination: Destination,
}

impl Reconciler<Source> for Requestor {
    async fn reconcile(&self, stored: &mut Source) -> Result<Next, Failure> {
        self.remember(&stored.key, |memory| memory.target_watch = None);
        match settled(self, stored) {
            Some(outcome) => outcome,
            // Boxed, as most reconciles never get here.
            None => Box::pin(reconcile_live(self, stored)).await,
        }
    }

    fn forget(&self, key: &Key, _: Option<&Source>) {
        self.memories.lock().remove(key);
    }
}

/// Frees a Secret that has our finalizer and is no longer our request. Nothing is deleted.
impl Reconciler<PartialObjectMeta<Secret>> for Requestor {
    async fn reconcile(&self, secret: &mut PartialObjectMeta<Secret>) -> Result<Next, Failure> {
        if !self.settings.selects(&secret.metadata) {
            self.set_finalizer(&secret.metadata, false).await?;
        }
        Ok(Next::OnChange)
    }
}

/// The outcome, if the stores show that there is nothing to do.
fn settled(requestor: &Requestor, source: &Source) -> Option<Result<Next, Failure>> {
    if finalizer_step(source).is_some() {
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
            requestor
                .stored_target(key)
                .filter(|target| target.owner.as_ref() == Some(&source.key))?,
        ),
        None => None,
    };
    let content = target.as_ref().map_or(&source.content, |it| &it.content);
    content.check(request, true).ok()?;
    let account = requestor.stored_account(&request.names.account)?;
    let mut seen = requestor.observe(source, request, content);
    seen.account = Account::Present {
        uid: &account.uid,
        labelled: account.is_labelled(&source.key, &request.labels),
    };
    match plan(&seen, Timestamp::now()) {
        Plan::Keep { until, repairs } if repairs == Repairs::default() => {
            requestor.warn_of_request(source, request, content);
            Some(Ok(requestor.next(source, until)))
        }
        _ => None,
    }
}

async fn reconcile_live(requestor: &Requestor, stored: &Source) -> Result<Next, Failure> {
    let read = requestor
        .context
        .cluster()
        .get::<Secret>(&stored.key)
        .await?;
    let Some(secret) = read.filter(|it| requestor.settings.selects(&it.metadata)) else {
        return Ok(Next::OnChange);
    };
    let source = Source::read(&stored.key, &secret, &requestor.settings);
    match finalizer_step(&source) {
        Some(step) if requestor.options.dry_run => tracing::info!("dry run: would {step}"),
        // The write brings the source back here.
        Some(step) => {
            return requestor
                .apply_finalizer_step(step, &secret, stored)
                .await
                .map(|()| Next::OnChange);
        }
        None => {}
    }
    if source.deleting {
        return Ok(Next::OnChange);
    }
    let request = source.workable()?;
    let live = match requestor.destination(&source, request, &secret).await {
        Ok(live) => live,
        Err(failure) => {
            requestor.note_target_problem(&secret, &failure).await?;
            return Err(failure);
        }
    };
    let content = &live.destination.content;
    requestor.warn_of_request(&source, request, content);

    // A plan can ask for the account and for a review. Each costs a call, and is asked for once.
    let (mut account, mut review) = (None, None);
    loop {
        let seen = requestor.observe(&source, request, content);
        let seen = Observed {
            claimed: live.destination.claimed,
            account: match &account {
                None => Account::NotLookedUp,
                Some(None) => Account::Missing,
                Some(Some((uid, labelled))) => Account::Present {
                    uid: String::as_str(uid),
                    labelled: *labelled,
                },
            },
            review: review.unwrap_or(seen.review),
            ..seen
        };
        match plan(&seen, Timestamp::now()) {
            Plan::LookUpAccount => account = Some(requestor.look_up_account(&live).await?),
            Plan::Review => review = Some(requestor.review(&live).await),
            Plan::Issue(cause) => return requestor.renew(&live, cause).await,
            Plan::Keep { until, repairs } => return requestor.keep(&live, until, repairs).await,
        }
    }
}
