//! Tells which findings are new, in a few bytes for each earlier one. It gives the verdicts of
//! [`pair`](super::pair), but not which earlier finding each one is.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::{Finding, Severity};

/// An entry has 45 bits of a finding's key or of one of its places, 2 bits of severity, and a flag.
const ENTRY_BYTES: usize = 6;
const FLAG: u64 = 1;
/// In base64, this many entries take 8 kB of an annotation.
const MOST_REMEMBERED: usize = 1000;

fn entry(key: u64, severity: Severity) -> u64 {
    (key >> 19) << 3 | (severity as u64) << 1
}

/// The findings of an earlier run. The flag marks those that the later run has too.
#[derive(Clone, Default)]
pub struct Known(Vec<u64>);

impl Known {
    pub fn add(&mut self, finding: &Finding) {
        let keys = [finding.comparison_key()]
            .into_iter()
            .chain(finding.places());
        self.0
            .extend(keys.map(|key| entry(key, finding.severity())));
    }

    /// Call it after the last [`Known::add`].
    pub fn sort(&mut self) {
        self.0.sort_unstable();
    }

    /// Whether the finding is new. Each earlier one stands for one that is at most as severe.
    pub fn judge(&mut self, finding: &Finding, mut remembered: Option<&mut Remembered>) -> bool {
        let (key, severity) = (finding.comparison_key(), finding.severity());
        let mut note = |key, is_known: bool| {
            // One entry too many shows that the list is not whole.
            if let Some(list) = remembered
                .as_mut()
                .filter(|it| it.0.len() <= MOST_REMEMBERED)
            {
                list.0.push(entry(key, severity) | u64::from(!is_known));
            }
            !is_known
        };
        let mut as_severe = Severity::ALL[severity as usize..].iter();
        let mut is_new = note(key, as_severe.any(|it| self.flag(entry(key, *it))));
        for place in finding.places() {
            let is_known = Severity::ALL.into_iter().any(|severity| {
                let entry = entry(place, severity);
                self.flag(entry) || self.0.binary_search(&(entry | FLAG)).is_ok()
            });
            is_new |= note(place, is_known) && finding.is_judged_by_place();
        }
        is_new
    }

    fn flag(&mut self, entry: u64) -> bool {
        // Flagging the last of equal entries keeps the list sorted.
        let end = self.0.partition_point(|other| *other <= entry);
        let found = self.0[..end].last_mut().filter(|last| **last == entry);
        found.map(|last| *last |= FLAG).is_some()
    }
}

/// Findings of a run, in a form that can outlast it. The flag marks those that were new in it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Remembered(Vec<u64>);

impl Remembered {
    /// What the next run is compared with.
    pub fn after(&self) -> Known {
        Self::known(self.0.iter())
    }

    /// What gives this run the same verdicts again.
    pub fn before(&self) -> Known {
        Self::known(self.0.iter().filter(|it| **it & FLAG == 0))
    }

    fn known<'a>(entries: impl Iterator<Item = &'a u64>) -> Known {
        let mut known = Known(Vec::from_iter(entries.map(|it| it & !FLAG)));
        known.sort();
        known
    }

    pub fn mark_none_as_new(&mut self) {
        self.0.iter_mut().for_each(|it| *it &= !FLAG);
    }

    /// Adds the earlier findings that the run lacks.
    pub fn add_missing(&mut self, known: &Known) {
        self.0.extend(known.0.iter().filter(|it| **it & FLAG == 0));
    }

    /// `None` if there are too many.
    pub fn finish(mut self) -> Option<Self> {
        self.0.sort_unstable();
        (self.0.len() <= MOST_REMEMBERED).then_some(self)
    }
}

impl From<Remembered> for String {
    fn from(list: Remembered) -> Self {
        let bytes = list
            .0
            .iter()
            .flat_map(|it| it.to_le_bytes().into_iter().take(ENTRY_BYTES));
        BASE64_STANDARD.encode(Vec::from_iter(bytes))
    }
}

impl TryFrom<String> for Remembered {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let entry = |bytes: &[u8]| bytes.iter().rfold(0, |sum, it| sum << 8 | u64::from(*it));
        let bytes = BASE64_STANDARD.decode(text)?;
        Ok(Self(bytes.chunks(ENTRY_BYTES).map(entry).collect()))
    }
}
