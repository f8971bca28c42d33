//! Counts the findings in the store as a parser does, for when a hook has left wrong counts.

use std::{collections::BTreeMap, time::Duration};

use ctrl_common::FailureKind;

use super::observe::Lookup;
use crate::{
    api::{FindingStats, Severities},
    findings::{self, Severity},
    s3::{Bucket, Presence},
};

/// Leaves the reconcile time to store the hook's outcome.
const TIME_LIMIT: Duration = Duration::from_secs(40);
/// The categories go into the Scan, which must stay small enough for the API server.
const MOST_BYTES_OF_CATEGORIES: usize = 512 << 10;

pub async fn read(bucket: &Bucket, key: &str) -> Lookup<FindingStats> {
    if bucket.presence(key).await? != Presence::Present {
        return Ok(Err("the store does not have them".into()));
    }
    let (mut severities, mut categories, mut bytes) = ([0; 4], BTreeMap::new(), 0);
    let counting = findings::stream(bucket, key, |finding| {
        if let Some(severity) = Severity::named(finding.field("severity")) {
            severities[severity as usize] += 1;
        }
        let category = finding.field("category");
        if let Some(count) = categories.get_mut(category) {
            *count += 1;
        } else {
            bytes += category.len() + r#""":1,"#.len();
            if bytes <= MOST_BYTES_OF_CATEGORIES {
                categories.insert(category.to_owned(), 1);
            }
        }
    });
    let count = match tokio::time::timeout(TIME_LIMIT, counting).await {
        Err(_) => return Ok(Err("reading them takes too long".into())),
        Ok(Err(failure)) if failure.kind() == FailureKind::Stall => {
            return Ok(Err(failure.summary()));
        }
        Ok(count) => count?,
    };
    if bytes > MOST_BYTES_OF_CATEGORIES {
        return Ok(Err("they have too many categories".into()));
    }
    let [informational, low, medium, high] = severities.map(Some);
    Ok(Ok(FindingStats {
        count: count.try_into().ok(),
        severities: Some(Severities {
            informational,
            low,
            medium,
            high,
        }),
        categories: Some(categories),
    }))
}
