//! Stores the end of a container's log with the Scan's files, and links to it.

use ctrl_common::{Failure, FailureKind};
use kube::Resource;

use super::{Outcome, annotate, confirm, warn};
use crate::{
    api::annotation,
    s3::{LONGEST_LIFE, Method},
    scan::{Scans, log, observe::Observed, plan::Log},
};

/// A log is worth a few tries, but must not keep a Scan from ending.
const TRIES: u8 = 5;

/// The Scan's memory counts the tries.
pub async fn keep(scans: &Scans, seen: &mut Observed<'_>, log: Log) -> Outcome {
    let earlier = seen.memory.logs.iter().position(|it| it.0 == log);
    let tries = earlier.map_or(TRIES, |place| seen.memory.logs.remove(place).1);
    let outcome = store(scans, seen, &log).await;
    let is_lasting = |it: &Failure| it.kind() == FailureKind::Stall || it.code() == Some(403);
    let (outcome, left) = match outcome {
        Ok(None) => (Ok(None), 0),
        Err(failure) if tries == 1 || is_lasting(&failure) => {
            warn(scans, seen.scan, "LogNotKept", &failure.summary());
            (Ok(None), 0)
        }
        held_up => (held_up, tries - 1),
    };
    seen.memory.logs.push((log, left));
    outcome
}

async fn store(scans: &Scans, seen: &mut Observed<'_>, log: &Log) -> Outcome {
    let cluster = scans.context.cluster();
    let Some(text) = log::read(cluster, seen.key.namespace(), log).await? else {
        return Ok(None);
    };
    // The Scan's files may have been deleted since it was read.
    if let Some(block) = confirm(cluster, seen).await? {
        return Ok(Some(block));
    }
    scans.bucket.put(&seen.keys().log(), text.into()).await?;
    if let Some(block) = link(scans, seen).await? {
        return Ok(Some(block));
    }
    let (container, name) = (&log.container, annotation::LOG_LINK);
    let note =
        format!("the annotation {name} leads to the end of the log of container {container}");
    let events = scans.context.events();
    events.normal(&seen.scan.object_ref(&()), "LogKept", &note);
    Ok(None)
}

pub async fn link(scans: &Scans, seen: &mut Observed<'_>) -> Outcome {
    let key = seen.keys().log();
    let link = scans.bucket.sign(Method::Get, &key, LONGEST_LIFE).await?;
    annotate(
        scans.context.cluster(),
        seen,
        annotation::LOG_LINK,
        Some(link),
    )
    .await
}
