//! What links a change of the inventory to the evaluations that it outdates.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Something that an evaluation read of the inventory, or that a change touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(pub(crate) u64);

impl Topic {
    /// A collision only causes a needless evaluation.
    pub fn of(subject: impl Hash) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(subject))
    }
}
