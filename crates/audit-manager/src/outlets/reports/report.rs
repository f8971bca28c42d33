//! One report in the cluster, and the writes that bring it up to date.

use std::collections::{BTreeSet, HashMap};

use report_formats::open_reports::Timestamp;
use tokio::task::spawn_blocking;

use super::{
    digests::Expected,
    heading::{Heading, ReportId},
    parts,
    result::{Digest, ReportResult, hash},
    store::{Dated, NewPart, Parts, Store},
};
use crate::cluster::ApiError;

#[derive(Default)]
pub struct Report {
    pub parts: Parts,
    /// What was found when it was last written, with results carried over or left out.
    pub written_at: Option<Digest>,
}

impl Report {
    pub fn shows(&self, expected: &Expected) -> bool {
        let digest: Option<Digest> = self.parts.values().map(|part| part.digest).sum();
        let is_whole = !expected.is_too_large() && !self.parts.values().any(|it| it.is_truncated);
        (is_whole && digest == Some(expected.digest))
            || (digest.is_some() && self.written_at == Some(expected.fingerprint()))
    }

    pub fn passes(&self) -> u64 {
        self.parts
            .values()
            .map(|part| part.passes)
            .fold(0, u64::saturating_add)
    }

    /// Parts are deleted last, so a failure on the way loses no result.
    pub async fn rewrite(
        &mut self,
        store: &Store,
        id: &ReportId,
        heading: &Heading,
        expected: &Expected,
        mut results: Vec<ReportResult<'static>>,
    ) -> anyhow::Result<()> {
        self.written_at = None;
        if !expected.missed.is_empty() || !expected.gaps.is_empty() {
            self.carry_over(store, id, expected, &mut results).await?;
        }
        let (count, bytes, room) = (results.len(), heading.bytes, expected.room);
        let parts = spawn_blocking(move || parts::split(results, bytes, room)).await?;
        let is_truncated = parts.iter().map(|it| it.results.len()).sum::<usize>() < count;
        let mut parts = Vec::from_iter(parts.into_iter().map(|part| NewPart {
            name: id.part_name(&part.prefix),
            digest: part.results.iter().map(|it| heading.digest(it)).sum(),
            results: Vec::from_iter(part.results.into_iter().map(|result| Dated {
                result,
                timestamp: None,
            })),
            passes: 0,
            is_truncated,
        }));
        let kept = Vec::from_iter(parts.iter().map(|part| {
            let old = self.parts.get(&part.name)?;
            (old.digest == Some(part.digest) && old.is_truncated == is_truncated)
                .then_some(old.passes)
        }));
        let shares = parts::share_passes(expected.passes.unwrap_or(self.passes()), &kept);
        let (mut outdated, mut shares) = (self.parts.clone(), shares.into_iter().zip(kept));
        parts.retain_mut(|part| {
            let (share, kept) = shares.next().unwrap_or_default();
            part.passes = share;
            if kept == Some(share) {
                outdated.remove(&part.name);
            }
            kept != Some(share)
        });

        let now = Timestamp::at(jiff::Timestamp::now().as_second());
        let mut times = HashMap::new();
        if !parts.is_empty() {
            times = times_in(store, id, &outdated).await?;
        }
        for mut part in parts {
            for dated in &mut part.results {
                dated.timestamp = Some(times.get(&hash(&dated.result)).copied().unwrap_or(now));
            }
            let old = outdated.remove(&part.name);
            let stored = store.write(id, heading, &part, old.as_ref()).await?;
            self.parts.insert(part.name, stored);
        }
        for (name, old) in outdated {
            store.delete(&id.namespace, &name, &old).await?;
            self.parts.remove(&name);
        }
        self.written_at = Some(expected.fingerprint());
        Ok(())
    }

    /// Adds the old results of the objects that the audit could not look at.
    async fn carry_over(
        &self,
        store: &Store,
        id: &ReportId,
        expected: &Expected,
        results: &mut Vec<ReportResult<'static>>,
    ) -> anyhow::Result<()> {
        let found = BTreeSet::from_iter(results.iter().map(ReportResult::object_key));
        let is_kept = |old: &ReportResult| {
            let is_hidden = expected.gaps.iter().any(|gap| gap.may_hide(&old.gvk()));
            let object = old.object_key();
            expected.missed.contains(&object) || (is_hidden && !found.contains(&object))
        };
        let mut carried = BTreeSet::new();
        for name in self.parts.keys() {
            let old = store.read(&id.namespace, name).await?.into_iter();
            carried.extend(old.map(|it| it.result).filter(is_kept));
        }
        add_unless_found(results, carried);
        Ok(())
    }
}

/// Adds the old results that have no new one. A violation is the same with and without an exception.
fn add_unless_found(
    results: &mut Vec<ReportResult<'static>>,
    mut old: BTreeSet<ReportResult<'static>>,
) {
    let found = BTreeSet::from_iter(results.iter().map(|it| (it.object_key(), &*it.message)));
    old.retain(|it| !found.contains(&(it.object_key(), &*it.message)));
    results.extend(old);
}

/// By their hashes, when the results of these parts were first reported.
async fn times_in(
    store: &Store,
    id: &ReportId,
    parts: &Parts,
) -> anyhow::Result<HashMap<u64, Timestamp>> {
    let mut times = HashMap::new();
    for name in parts.keys() {
        let old = match store.read(&id.namespace, name).await {
            // Somebody has deleted or spoilt it, and the write that follows deals with that.
            Err(error)
                if error.downcast_ref().is_some_and(|it: &ApiError| {
                    it.is_not_found() || matches!(it, ApiError::Garbled(_))
                }) =>
            {
                continue;
            }
            old => old?,
        };
        times.extend(
            old.iter()
                .filter_map(|it| Some((hash(&it.result), it.timestamp?))),
        );
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::{super::result::ResultKind, *};

    #[test]
    fn an_old_result_gives_way_to_a_new_one_for_the_same_violation() {
        let result = |message: &'static str, kind| {
            let mut result = ReportResult::default();
            (result.message, result.result) = (message.into(), kind);
            result
        };
        let new = result("a", ResultKind::Fail);
        let old = ["a", "b"].map(|it| result(it, ResultKind::Skip));
        let mut results = vec![new.clone()];
        add_unless_found(&mut results, old.clone().into());
        assert_eq!(results, [new, old[1].clone()]);
    }
}
