//! Stores projections in little memory.
//!
//! The pods of one workload differ in names that are random but of one length. So their
//! projections are of one length too, and all but the first are patches that overwrite bytes. Any
//! other object is compressed, with an earlier one of its kind as the dictionary.

use std::{collections::HashMap, hash::BuildHasher, sync::Arc};

use foldhash::fast::RandomState;
use lz4_flex::block;
use parking_lot::Mutex;

use super::{
    Expanded, Projection,
    encoding::{Reader, put_text},
};

/// Replicas are listed together and created together, so forgetting the others loses little.
const MAX_BYTES: usize = 4 << 20;
/// What remembering a projection takes besides its bytes.
const ENTRY_BYTES: usize = 128;
/// An object that is unlike most of its kind then does little harm as a dictionary.
const DICTIONARY_USES: u32 = 256;
/// A run goes on across fewer equal bytes than starting another would take.
const RUN_OVERHEAD: usize = 5;
/// Twins are compared this many bytes at a time, and byte by byte only where those differ.
const BLOCK: usize = 64;

/// What a packed projection's bytes refer to.
pub enum Base {
    Dictionary(Expanded),
    /// It is no patch itself.
    Twin(Projection),
}

/// Remembers the latest objects, in order to store others as their differences from those.
#[derive(Default)]
pub struct Packer {
    hasher: RandomState,
    latest: Mutex<Latest>,
}

#[derive(Default)]
struct Latest {
    /// By kind, namespace, `generateName` and size.
    twins: HashMap<u64, (Expanded, Arc<Base>), RandomState>,
    /// By kind, each with how often it has been used.
    dictionaries: HashMap<u64, (Expanded, Arc<Base>, u32), RandomState>,
    bytes: usize,
}

impl Packer {
    /// An equal projection that takes less memory.
    pub fn pack(&self, projection: &Projection) -> Projection {
        let own = projection.expand();
        let kind = self.hasher.hash_one(own.texts(&[], ["kind"]));
        let names = own.texts(&["metadata"], ["namespace", "generateName"]);
        let family = self.hasher.hash_one((kind, names, own.0.len()));
        let twin = self.latest.lock().twins.get(&family).cloned();
        if let Some((twin, base)) = twin
            && let Some(patch) = difference(&twin.0, &own.0)
        {
            return base.with(patch);
        }
        let (dictionary, base) = self.latest.lock().dictionary(kind, &own);
        let packed = base.with(block::compress_prepend_size_with_dict(
            &own.0,
            &dictionary.0,
        ));
        let mut latest = self.latest.lock();
        latest.bytes += own.0.len() + ENTRY_BYTES;
        if latest.bytes > MAX_BYTES {
            *latest = Latest::default();
        }
        let twin = Arc::new(Base::Twin(packed.clone()));
        latest.twins.insert(family, (own, twin));
        packed
    }
}

impl Latest {
    fn dictionary(&mut self, kind: u64, own: &Expanded) -> (Expanded, Arc<Base>) {
        let new = || (own.clone(), Arc::new(Base::Dictionary(own.clone())), 0);
        let entry = self.dictionaries.entry(kind).or_insert_with(new);
        if entry.2 == DICTIONARY_USES {
            *entry = new();
        }
        entry.2 += 1;
        (entry.0.clone(), entry.1.clone())
    }
}

impl Base {
    fn with(self: Arc<Self>, bytes: Vec<u8>) -> Projection {
        Projection {
            bytes: bytes.into(),
            base: Some(self),
        }
    }

    /// The size of what [`Self::unpack`] gives.
    pub fn size(&self, packed: &[u8]) -> usize {
        match self {
            Self::Dictionary(_) => Reader(packed).length(),
            Self::Twin(twin) => twin.size(),
        }
    }

    pub fn unpack(&self, packed: &[u8]) -> Arc<[u8]> {
        match self {
            Self::Dictionary(dictionary) => {
                let bytes = block::decompress_size_prepended_with_dict(packed, &dictionary.0);
                bytes.expect("the packer has written these bytes").into()
            }
            Self::Twin(twin) => {
                let (mut shared, mut patch) = (twin.expand().0, Reader(packed));
                let bytes = Arc::make_mut(&mut shared);
                while !patch.0.is_empty() {
                    let (start, run) = (patch.length(), patch.text());
                    bytes[start..start + run.len()].copy_from_slice(run);
                }
                shared
            }
        }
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
    let mut patch = Vec::with_capacity(128);
    while let Some(start) = differing.next() {
        let mut last = start;
        while let Some(next) = differing.next_if(|next| next - last <= RUN_OVERHEAD) {
            last = next;
        }
        patch.extend_from_slice(&(start as u32).to_le_bytes());
        put_text(&mut patch, &wanted[start..=last]);
    }
    (patch.len() < wanted.len() / 10).then_some(patch)
}
