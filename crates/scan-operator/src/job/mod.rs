//! The Jobs of a Scan: what they look like, and what became of them. Only `accounts` makes calls.

pub mod accounts;
mod exit_codes;
pub mod guard;
mod security;
pub mod shape;
#[cfg(test)]
mod tests;
pub mod verdict;
pub mod view;

use std::fmt;

use crate::{
    api::{HookStatus, ON_FAILURE},
    text,
};

pub const LURKER: &str = "lurker";
/// A finalizer on each new Job until the Scan's status records its step. A Job that was deleted
/// before that would look like one that was never created, and run again.
pub const UNRECORDED: &str = "flotilla/unrecorded";
/// The lurker's exit code when the scanner succeeded and wrote no file.
pub const NO_RESULT: i32 = 66;

/// What a Job is for. A hook is named by its [`label_value`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Scan,
    Parse,
    Hook(String),
    FailureHook(String),
}

impl Step {
    pub fn of(hook: &HookStatus) -> Self {
        let name = label_value(&hook.hook_name);
        if hook.kind == ON_FAILURE {
            Self::FailureHook(name)
        } else {
            Self::Hook(name)
        }
    }

    /// The same arguments give the same name, so that creating a Job twice collides.
    ///
    /// `salt` gives another name where this one belongs to another Scan.
    pub fn job_name(&self, scan: &str, uid: &str, attempt: u32, salt: u32) -> String {
        const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
        let (kind, prefix) = match self {
            Self::Scan => ("scan", "scan"),
            Self::Parse => ("parse", "parse"),
            Self::Hook(hook) => ("hook", hook.as_str()),
            Self::FailureHook(hook) => ("failure", hook.as_str()),
        };
        let stem = format!("{prefix}-{scan}");
        let stem = &stem[..stem.floor_char_boundary(57)];
        let hash = text::hash(&[uid, kind, prefix, &attempt.to_string(), &salt.to_string()]);
        let suffix =
            (0..5).map(|place| char::from(ALPHABET[(hash / 27u64.pow(place) % 27) as usize]));
        format!(
            "{}-{}",
            stem.strip_suffix('.').unwrap_or(stem),
            suffix.collect::<String>()
        )
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scan => write!(f, "the scanner"),
            Self::Parse => write!(f, "the parser"),
            Self::Hook(hook) | Self::FailureHook(hook) => write!(f, "hook {hook}"),
        }
    }
}

/// A name cut to the 63 characters of a label, and kept distinct by a hash.
pub fn label_value(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    // The value keeps the part of the name that a Job's name has room for.
    format!(
        "{}{:06x}",
        &name[..name.floor_char_boundary(57)],
        text::hash(&[name]) >> 40
    )
}
