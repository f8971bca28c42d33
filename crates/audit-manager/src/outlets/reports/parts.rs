//! Splits a report that is too large, by a hash of each object's name.
//!
//! A part that is too large is halved on the next bit. So the parts depend on the results alone,
//! not on their history, and a change to one object touches one part, or splits or joins it.

use super::result::{ReportResult, ResultKind, hash};

/// A third of what etcd takes by default.
const PART_BYTES: usize = 512 << 10;

pub struct Part {
    /// The bits that its results' hashes start with. Empty for a report in one piece.
    pub prefix: String,
    pub results: Vec<ReportResult<'static>>,
}

struct Placed {
    /// The object's hash, then the result's, for an object that fills more than a part.
    key: u64,
    bytes: usize,
    result: ReportResult<'static>,
}

/// Each result takes `heading_bytes` more than its own. Excepted results, and then those with the
/// highest hashes, are left out until the rest fit into `most_bytes`. No part is empty.
pub fn split(
    results: Vec<ReportResult<'static>>,
    heading_bytes: usize,
    most_bytes: usize,
) -> Vec<Part> {
    let place = |result: ReportResult<'static>| Placed {
        key: result.object_key() << 32 | hash(&result) >> 32,
        bytes: heading_bytes + result.bytes(),
        result,
    };
    let mut parts = Vec::new();
    let mut placed = Vec::from_iter(results.into_iter().map(place));
    placed.sort_by_key(|placed| (placed.result.result == ResultKind::Skip, placed.key));
    let mut total = 0;
    placed.retain(|placed| {
        total += placed.bytes;
        total <= most_bytes
    });
    let mut pending = vec![(String::new(), placed)];
    while let Some((prefix, placed)) = pending.pop() {
        let bytes: usize = placed.iter().map(|placed| placed.bytes).sum();
        if bytes > PART_BYTES && prefix.len() < 64 {
            let (zeros, ones) =
                (placed.into_iter()).partition(|placed| placed.key << prefix.len() >> 63 == 0);
            pending.extend([(format!("{prefix}1"), ones), (format!("{prefix}0"), zeros)]);
        } else if bytes > 0 {
            let mut results: Vec<_> = placed.into_iter().map(|placed| placed.result).collect();
            results.sort();
            parts.push(Part { prefix, results });
        }
    }
    parts
}

/// Shares a report's passes among its parts, so that few are written for a new count alone.
///
/// `kept` has the share of each part whose results are unchanged, and `None` for the others, which
/// must be written. A part that must not keep its share gets another one.
pub fn share_passes(passes: u64, kept: &[Option<u64>]) -> Vec<u64> {
    let mut left = passes;
    let mut take = |share: &Option<u64>| {
        let share = share.unwrap_or(0).min(left);
        left -= share;
        share
    };
    let mut shares = Vec::from_iter(kept.iter().map(&mut take));
    if let Some(share) = shares.get_mut(kept.iter().position(Option::is_none).unwrap_or(0)) {
        *share += left;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results(objects: usize, each: usize, padding: &str) -> Vec<ReportResult<'static>> {
        let result = |index: usize| {
            let mut result = ReportResult::default();
            result.resources[0].name = format!("object-{}", index / each).into();
            result.message = format!("{index} {padding}").into();
            result
        };
        (0..objects * each).map(result).collect()
    }

    #[test]
    fn every_result_is_in_one_part_that_fits() {
        for (objects, each, padding) in [
            (0, 1, ""),
            (3, 1, ""),
            (3000, 1, ""),
            (1, 3000, ""),
            (60, 1, &"\0".repeat(4000)),
        ] {
            let mut all = results(objects, each, padding);
            let parts = split(all.clone(), 0, usize::MAX);
            for part in &parts {
                assert!(
                    (3..PART_BYTES).contains(&serde_json::to_vec(&part.results).unwrap().len())
                );
            }
            let mut found: Vec<_> = parts.into_iter().flat_map(|part| part.results).collect();
            found.sort();
            all.sort();
            assert_eq!(found, all);
        }
    }

    #[test]
    fn a_report_over_its_limit_keeps_the_same_results_whatever_the_order() {
        let all = results(500, 2, "");
        let mut shuffled = all.clone();
        fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
        let [one, other] = [all, shuffled].map(|it| split(it, 100, 60_000).remove(0).results);
        let bytes: usize = one.iter().map(|it| 100 + it.bytes()).sum();
        assert!(
            one == other && (59_000..=60_000).contains(&bytes),
            "{bytes}"
        );
    }

    #[test]
    fn a_new_count_of_passes_goes_to_a_part_that_is_written_anyway() {
        type Case = (u64, &'static [Option<u64>], &'static [u64]);
        let cases: [Case; 6] = [
            (5, &[], &[]),
            (5, &[Some(2), Some(3)], &[2, 3]),
            (6, &[Some(2), Some(3)], &[3, 3]),
            (6, &[Some(5), None, None], &[5, 1, 0]),
            (4, &[Some(2), Some(3)], &[2, 2]),
            (1, &[None, Some(3), Some(2)], &[0, 1, 0]),
        ];
        for (passes, kept, expected) in cases {
            assert_eq!(share_passes(passes, kept), expected, "{passes} {kept:?}");
        }
    }

    #[test]
    fn fixing_one_object_changes_one_part_whatever_the_order() {
        let all = results(500, 10, "");
        let mut fewer = all[10..].to_vec();
        fastrand::Rng::with_seed(1).shuffle(&mut fewer);
        let (before, after) = (split(all, 0, usize::MAX), split(fewer, 0, usize::MAX));
        let is_new = |part: &&Part| {
            !before
                .iter()
                .any(|old| (&old.prefix, &old.results) == (&part.prefix, &part.results))
        };
        assert!(before.len() >= 4);
        assert_eq!(after.iter().filter(is_new).count(), 1);
    }
}
