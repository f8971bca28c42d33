//! Splits a report that is too large, by a hash of each object's name.
//!
//! A part that is too large is halved on the next bit. So the parts depend on the results alone,
//! not on their history, and a change to one object touches one part, or splits or joins it.

use super::result::{ReportResult, hash};

/// A third of what etcd takes by default.
const PART_BYTES: usize = 512 << 10;

pub struct Part {
    /// The bits that its entries' hashes start with. Empty for a report in one piece.
    pub prefix: String,
    pub entries: Vec<ReportResult<'static>>,
}

struct Placed {
    /// The object's hash, then the entry's, for an object that fills more than a part.
    key: u64,
    bytes: usize,
    entry: ReportResult<'static>,
}

/// No part is empty.
pub fn split(entries: Vec<ReportResult<'static>>) -> Vec<Part> {
    let place = |entry: ReportResult<'static>| Placed {
        key: entry.object_key() << 32 | hash(&entry) >> 32,
        bytes: entry.bytes(),
        entry,
    };
    let mut parts = Vec::new();
    let mut pending = vec![(
        String::new(),
        Vec::from_iter(entries.into_iter().map(place)),
    )];
    while let Some((prefix, placed)) = pending.pop() {
        let bytes: usize = placed.iter().map(|placed| placed.bytes).sum();
        if bytes > PART_BYTES && prefix.len() < 64 {
            let (zeros, ones) =
                (placed.into_iter()).partition(|placed| placed.key << prefix.len() >> 63 == 0);
            pending.extend([(format!("{prefix}1"), ones), (format!("{prefix}0"), zeros)]);
        } else if bytes > 0 {
            let mut entries: Vec<_> = placed.into_iter().map(|placed| placed.entry).collect();
            entries.sort();
            parts.push(Part { prefix, entries });
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(objects: usize, each: usize, padding: &str) -> Vec<ReportResult<'static>> {
        let entry = |index: usize| {
            let mut entry = ReportResult::default();
            entry.resources[0].name = format!("object-{}", index / each).into();
            entry.message = format!("{index} {padding}").into();
            entry
        };
        (0..objects * each).map(entry).collect()
    }

    #[test]
    fn every_entry_is_in_one_part_that_fits() {
        for (objects, each, padding) in [
            (0, 1, ""),
            (3, 1, ""),
            (3000, 1, ""),
            (1, 3000, ""),
            (60, 1, &"\0".repeat(4000)),
        ] {
            let mut all = entries(objects, each, padding);
            let parts = split(all.clone());
            for part in &parts {
                assert!(
                    (3..PART_BYTES).contains(&serde_json::to_vec(&part.entries).unwrap().len())
                );
            }
            let mut found: Vec<_> = parts.into_iter().flat_map(|part| part.entries).collect();
            found.sort();
            all.sort();
            assert_eq!(found, all);
        }
    }

    #[test]
    fn fixing_one_object_changes_one_part_whatever_the_order() {
        let all = entries(500, 10, "");
        let mut fewer = all[10..].to_vec();
        fastrand::Rng::with_seed(1).shuffle(&mut fewer);
        let (before, after) = (split(all), split(fewer));
        let is_new = |part: &&Part| {
            !before
                .iter()
                .any(|old| (&old.prefix, &old.entries) == (&part.prefix, &part.entries))
        };
        assert!(before.len() >= 4);
        assert_eq!(after.iter().filter(is_new).count(), 1);
    }
}
