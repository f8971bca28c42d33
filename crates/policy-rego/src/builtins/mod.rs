//! OPA's builtins. Bad input makes a call undefined; a limit makes it an error, and so
//! does input for which we cannot give OPA's value.

mod builtin;
mod calls;
mod collections;
mod crypto;
mod encoding;
mod glob;
pub mod internal;
mod net;
mod numbers;
mod patch;
mod patterns;
mod semver;
mod sprintf;
mod strings;
mod table;
mod time;
mod url;
mod uuid;

use std::{collections::HashMap, sync::LazyLock};

pub use builtin::Builtin;

pub fn find(name: &str) -> Option<&'static Builtin> {
    static BY_NAME: LazyLock<HashMap<&str, &Builtin>> = LazyLock::new(|| {
        table::ALL
            .iter()
            .map(|builtin| (builtin.name, builtin))
            .collect()
    });
    BY_NAME.get(name).copied()
}

/// A builtin that this crate itself names.
pub fn known(name: &str) -> &'static Builtin {
    find(name).expect("the name is in the table")
}
