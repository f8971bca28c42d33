//! The notices that must travel with the binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::metadata::Metadata;
use crate::audit::text;

/// Where Debian, Fedora and Arch keep it.
const LGPL: [&str; 3] = [
    "/usr/share/common-licenses/LGPL-2.1",
    "/usr/share/licenses/glibc/COPYING.LIB",
    "/usr/share/licenses/spdx/LGPL-2.1-or-later.txt",
];

const PREFACE: &str = "\
Flotilla's binaries hold code from the projects below. Each licence's text follows the list.

The GNU C Library (LGPL-2.1-or-later) is linked statically. To use another version of it, build
Flotilla from its source against that version, with `cargo xtask images`.
Rust's standard library is under MIT OR Apache-2.0.
The images' CA roots are Mozilla's, from the crate webpki-root-certs (CDLA-Permissive-2.0).

";

/// Every linked package with its licence, and each distinct text once.
pub fn third_party(metadata: &Metadata) -> Result<String> {
    let lgpl = LGPL.iter().find_map(|path| fs::read_to_string(path).ok());
    let lgpl = lgpl.with_context(|| format!("glibc's licence is in none of {LGPL:?}"))?;
    let mut users = BTreeMap::from([(lgpl, BTreeSet::from(["The GNU C Library"]))]);
    let mut notices = PREFACE.to_owned();
    for package in metadata.linked()? {
        let [name, version, licence, manifest] =
            ["name", "version", "license", "manifest_path"].map(|key| text(&package[key]));
        notices += &format!("{name} {version}: {licence}\n");
        // The whole package, because C code that it bundles has notices of its own.
        for entry in WalkDir::new(Path::new(manifest).with_file_name("")) {
            let entry = entry?;
            if entry.file_type().is_file() && is_notice(&entry.file_name().to_string_lossy()) {
                let contents = String::from_utf8_lossy(&fs::read(entry.path())?).into_owned();
                users.entry(contents).or_default().insert(name);
            }
        }
    }
    for (contents, names) in users {
        let names = Vec::from_iter(names).join(", ");
        notices += &format!("\n======== {names}\n\n{}\n", contents.trim_end());
    }
    Ok(notices)
}

fn is_notice(file: &str) -> bool {
    let starts = ["LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE"];
    let upper = file.to_uppercase();
    !file.ends_with(".rs") && starts.iter().any(|start| upper.starts_with(start))
}
