//! An annotation that says why an object is stuck, for kinds whose status has no conditions.

use jiff::Timestamp;
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize};

use crate::{Cluster, Failure, Kind, Meta, Next};

const ANNOTATION: &str = "flotilla/last-error";

/// The value of `flotilla/last-error`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastError {
    /// The reason of the Event that reported the failure.
    pub reason: String,
    /// What went wrong.
    pub message: String,
    /// Since when the object has been failing for this reason.
    pub first_seen: Timestamp,
}

impl LastError {
    /// The error on an object, if any.
    pub fn of(object: &impl Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(ANNOTATION)?).ok()
    }

    /// Brings the annotation in line with how a reconcile ended, and passes that `outcome` on.
    ///
    /// A failure without a reason gets `usual_reason`, and `failures` counts it by its reason. A
    /// conflict concerns no user, and is neither recorded nor counted.
    pub async fn record<K: Kind + Serialize + PartialEq>(
        cluster: &Cluster,
        object: &mut K,
        outcome: Result<Next, Failure>,
        usual_reason: &str,
        failures: &IntCounterVec,
    ) -> Result<Next, Failure> {
        let failure = match outcome {
            Ok(next) if object.is_deleted() => return Ok(next),
            Ok(next) => {
                let clear = |object: &mut K| object.annotate(ANNOTATION, "");
                return cluster.update(object, clear).await.map(|()| next);
            }
            Err(failure) if failure.is_conflict() => return Err(failure),
            Err(failure) => failure,
        };
        let reason = failure.reason().unwrap_or(usual_reason).to_owned();
        failures.with_label_values(&[&reason]).inc();
        let first_seen = match Self::of(object) {
            Some(last) if last.reason == reason => last.first_seen,
            _ => Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
        };
        let error = Self {
            reason,
            message: failure.summary(),
            first_seen,
        };
        let value = serde_json::to_string(&error).unwrap_or_default();
        let annotate = |object: &mut K| object.annotate(ANNOTATION, &value);
        if let Err(unrecorded) = cluster.update(object, annotate).await {
            tracing::debug!("{unrecorded}");
        }
        Err(failure.because(error.reason))
    }
}
