//! What a source of objects tells the audit about one kind.

use bytes::Bytes;
use manifests::Origin;

use crate::coverage::Reason;

/// One step of a list, or one event of a watch.
#[derive(Clone)]
pub enum Update {
    /// A list of the kind begins.
    ListStarted,
    /// A page of that list. It may repeat objects of earlier pages.
    Listed(Vec<RawObject>),
    /// What the list did not show is gone.
    ListFinished,
    /// An object is new, or has changed.
    Changed(RawObject),
    /// An object is gone.
    Deleted(RawObject),
    /// The source has begun to fail, or has recovered.
    Health(Health),
}

/// An object that has not been parsed yet.
#[derive(Clone)]
pub struct RawObject {
    /// It may lack `apiVersion` and `kind`.
    pub json: Bytes,
    /// Where it stands in a file. Documents of one name are each audited if they have an origin.
    pub origin: Option<Origin>,
    /// What it is there for.
    pub role: Role,
}

impl From<Bytes> for RawObject {
    fn from(json: Bytes) -> Self {
        Self {
            json,
            origin: None,
            role: Role::Any,
        }
    }
}

/// What an object is given to the audit for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Whatever the plan wants of its kind.
    Any,
    /// Only to be audited, beside any other object of its name.
    Subject,
    /// Only to be in the inventory, or to be the Namespace of others.
    Context,
}

/// Whether a kind's changes arrive.
#[derive(Clone, Default, PartialEq)]
pub enum Health {
    /// They do.
    #[default]
    Watching,
    /// The kind is listed each interval. The text is why, if that is for the user to mend.
    Polling(Option<String>),
    /// They do not.
    Broken(Trouble),
}

/// Why a kind cannot be listed or watched.
#[derive(Clone, PartialEq)]
pub struct Trouble {
    /// The reason of the gap that this leaves.
    pub reason: Reason,
    /// The cause.
    pub message: String,
    /// The API server did not answer at all.
    pub is_outage: bool,
    /// The HTTP status with which the API server refused the request, if it did.
    pub code: Option<u16>,
}

impl Health {
    /// `None` unless it is broken.
    pub fn trouble(&self) -> Option<&Trouble> {
        match self {
            Self::Broken(trouble) => Some(trouble),
            _ => None,
        }
    }
}
