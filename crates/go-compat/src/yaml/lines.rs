//! The lines on which a document's keys and items stand, in little memory.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::Step;

/// Every key and item of a document, each followed by all that it holds.
#[derive(Default)]
pub struct Lines(Vec<Entry>);

struct Entry {
    /// A hash of the key, or [`ITEM`].
    key: u32,
    line: u32,
    /// How many entries stand for what it holds.
    inner: u32,
}

const ITEM: u32 = 0;

impl Lines {
    /// The line of a child, or of the last step towards it that exists, counted from 0.
    pub fn line_of(&self, path: &[Step]) -> Option<usize> {
        let (mut entries, mut line) = (&self.0[..], None);
        for step in path {
            let mut children = std::iter::from_fn(|| {
                let (child, rest) = entries.split_first()?;
                let inner;
                (inner, entries) = rest.split_at(child.inner as usize);
                Some((child, inner))
            });
            let found = match step {
                // Of two equal keys, the later one counts.
                Step::Key(key) => {
                    let key = hash(key);
                    children.filter(|it| it.0.key == key).last()
                }
                Step::Index(place) => children.nth(*place).filter(|it| it.0.key == ITEM),
            };
            let Some((child, inner)) = found else { break };
            (entries, line) = (inner, Some(child.line as usize));
        }
        line
    }

    /// Starts a key, or without one an item. Pass the result to [`Self::close`] after its value.
    pub(super) fn open(&mut self, key: Option<&str>, line: u32) -> usize {
        let key = key.map_or(ITEM, hash);
        self.0.push(Entry {
            key,
            line,
            inner: 0,
        });
        self.0.len()
    }

    pub(super) fn close(&mut self, start: usize) {
        self.0[start - 1].inner = (self.0.len() - start) as u32;
    }

    pub(super) fn finish(mut self) -> Self {
        self.0.shrink_to_fit();
        self
    }
}

fn hash(key: &str) -> u32 {
    FixedState::default().hash_one(key) as u32 | 1
}
