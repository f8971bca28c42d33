//! Splits a report that is too large, by a hash of each object's name.
//!
//! A part that is too large is halved on the next bit. So the parts depend on the results alone,
//! not on their history, and a change to one object touches one part, or splits or joins it.

use super::result::{ReportResult, hash};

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

/// No part is empty.
pub fn split(results: Vec<ReportResult<'static>>) -> Vec<Part> {
    let place = |result: ReportResult<'static>| Placed {
        key: result.object_key() << 32 | hash(&result) >> 32,
        bytes: result.bytes(),
        result,
    };
    let mut parts = Vec::new();
    let placed = Vec::from_iter(results.into_iter().map(place));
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
            let parts = split(all.clone());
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
    fn fixing_one_object_changes_one_part_whatever_the_order() {
        let all = results(500, 10, "");
        let mut fewer = all[10..].to_vec();
        fastrand::Rng::with_seed(1).shuffle(&mut fewer);
        let (before, after) = (split(all), split(fewer));
        let is_new = |part: &&Part| {
            !before
                .iter()
                .any(|old| (&old.prefix, &old.results) == (&part.prefix, &part.results))
        };
        assert!(before.len() >= 4);
        assert_eq!(after.iter().filter(is_new).count(), 1);
    }
}
