//! Reads each object of a repository once: from a chart, from an overlay or from its own file.

mod ahead;
mod bases;
mod charts;
mod deployed;
mod file;
mod folders;
mod follow;
mod output;
mod overlays;
mod parallel;
mod walk;

use std::path::PathBuf;

use manifests::{Manifest, Selection, Unreadable};

use self::{folders::Folders, follow::Follower, output::Output};
use crate::{checkout::Checkout, options::Options};

/// What there is to say about a reading, besides its objects and its errors.
pub struct Summary {
    /// What was rendered, and what was left out.
    pub selection: Selection,
    /// The paths that held no document, chart or overlay.
    pub empty_paths: Vec<PathBuf>,
    /// What was assumed.
    pub warnings: Vec<String>,
}

/// Reports each object that these files and folders deploy, and each part of them that cannot be
/// read or rendered. The error is about a bad option.
pub fn read(
    paths: &[PathBuf],
    options: &Options,
    sink: &mut (dyn FnMut(Result<Manifest, Unreadable>) + Send),
) -> Result<Summary, String> {
    let checkout = Checkout::new(paths);
    let mut follower = Follower::new(options)?;
    let mut folders = Folders::new(&checkout, options, Output::new(&checkout, sink))?;
    let empty_paths = folders.read(paths);
    let warnings = follower.follow_all(&mut folders);
    Ok(Summary {
        selection: folders.output.finish(),
        empty_paths,
        warnings,
    })
}
