//! Stores a replica as its few differences from another.
//!
//! The pods of one workload differ in names that are random but of one length. So their
//! projections are of one length too, and a patch only overwrites bytes.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    Projection,
    encoding::{Reader, put_text},
};
use crate::{Detail, Selection};

/// Replicas are listed together and created together, so forgetting the others loses little.
const MAX_BYTES: usize = 4 << 20;
/// A run goes on across fewer equal bytes than starting another would take.
const RUN_OVERHEAD: usize = 5;
/// Twins are compared this many bytes at a time, and byte by byte only where those differ.
const BLOCK: usize = 64;

/// The latest projection of each family of objects.
pub struct Twins {
    family: Selection,
    hasher: RandomState,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    by_family: HashMap<u64, Arc<[u8]>>,
    bytes: usize,
}

impl Default for Twins {
    fn default() -> Self {
        let mut family = Selection::default();
        for key in ["namespace", "generateName"] {
            family.add(&[Some("metadata"), Some(key)], Detail::Text);
        }
        Self {
            family,
            hasher: RandomState::new(),
            latest: Mutex::default(),
        }
    }
}

impl Twins {
    /// An equal projection, which shares its bytes with a twin if there is one.
    pub fn share(&self, projection: Projection) -> Projection {
        if projection.patch.is_some() {
            return projection;
        }
        let mut family = Vec::with_capacity(128);
        Reader(&projection.bytes).copy(&self.family, &mut family);
        let key = self.hasher.hash_one((family, projection.size()));
        let mut latest = self.latest.lock();
        if let Some(twin) = latest.by_family.get(&key)
            && let Some(patch) = difference(twin, &projection.bytes)
        {
            return Projection {
                bytes: twin.clone(),
                patch: Some(patch.into()),
            };
        }
        if latest.bytes > MAX_BYTES {
            *latest = Latest::default();
        }
        latest.bytes += projection.size();
        latest.by_family.insert(key, projection.bytes.clone());
        projection
    }
}

/// Runs of an offset and the bytes to put there, if they are much smaller than `wanted`.
fn difference(twin: &[u8], wanted: &[u8]) -> Option<Vec<u8>> {
    if twin.len() != wanted.len() {
        return None;
    }
    let blocks = twin.chunks(BLOCK).zip(wanted.chunks(BLOCK));
    let mut differing = blocks
        .enumerate()
        .filter(|(_, (ours, theirs))| ours != theirs)
        .flat_map(|(block, (ours, _))| block * BLOCK..block * BLOCK + ours.len())
        .filter(|at| twin[*at] != wanted[*at])
        .peekable();
    let mut patch = Vec::new();
    while let Some(start) = differing.next() {
        let mut last = start;
        while let Some(next) = differing.next_if(|next| next - last <= RUN_OVERHEAD) {
            last = next;
        }
        patch.extend_from_slice(&(start as u32).to_le_bytes());
        put_text(&mut patch, &wanted[start..=last]);
    }
    (patch.len() < wanted.len() / 3).then_some(patch)
}

pub fn patched(twin: &[u8], patch: &[u8]) -> Arc<[u8]> {
    let mut shared = Arc::<[u8]>::from(twin);
    let bytes = Arc::make_mut(&mut shared);
    let mut patch = Reader(patch);
    while !patch.0.is_empty() {
        let (start, run) = (patch.length(), patch.text());
        bytes[start..start + run.len()].copy_from_slice(run);
    }
    shared
}
