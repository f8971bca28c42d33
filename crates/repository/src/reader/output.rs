//! Where a reading's objects, errors and omissions go.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use manifests::{Manifest, Origin, Selection, SkipReason, Strictness, Unreadable};

use super::file::{File, Parsed};
use crate::{
    checkout::Checkout,
    helm::{self, Piped},
    releases::Releases,
    rendering::Rendering,
};

pub struct Output<'a> {
    checkout: &'a Checkout,
    sink: &'a mut (dyn FnMut(Result<Manifest, Unreadable>) + Send),
    pub selection: Selection,
    pub releases: Releases,
    /// The real path of each file that has been read, and whether it held a document.
    read: HashMap<PathBuf, bool>,
    /// A base's problem is one gap, however many overlays use the base.
    reported: HashSet<(Origin, String)>,
    /// The real paths of the files that were audited, and of the folders of such kustomizations.
    used: HashSet<PathBuf>,
    /// The real path of each file or folder that is skipped, unless something turns out to use it.
    skipped: Vec<(SkipReason, PathBuf)>,
}

impl<'a> Output<'a> {
    pub fn new<'s: 'a>(
        checkout: &'a Checkout,
        sink: &'a mut (dyn FnMut(Result<Manifest, Unreadable>) + Send + 's),
    ) -> Self {
        Self {
            checkout,
            sink,
            selection: Selection::default(),
            releases: Releases::default(),
            read: HashMap::new(),
            reported: HashSet::new(),
            used: HashSet::new(),
            skipped: Vec::new(),
        }
    }

    pub fn refuse(&mut self, error: Unreadable) {
        if self
            .reported
            .insert((error.origin.clone(), error.problem.clone()))
        {
            (self.sink)(Err(error));
        }
    }

    pub fn skip(&mut self, reason: SkipReason, real: &Path) {
        self.skipped.push((reason, real.to_owned()));
    }

    /// Notes a file that is audited as part of something else.
    pub fn note_used(&mut self, real: &Path) {
        self.used.insert(real.to_owned());
    }

    pub fn is_used(&self, real: &Path) -> bool {
        self.used.contains(real)
    }

    /// Notes something that is audited alone, although something else is made from it.
    pub fn note_shared(&mut self, real: &Path) {
        self.selection.shared.insert(self.checkout.name_of(real));
    }

    /// Reads a file unless that has been done, and tells whether it holds a document.
    pub fn read_file(&mut self, file: &File, parsed: Option<Parsed>) -> bool {
        let (path, real, strictness) = (&file.path, &*file.real, file.strictness);
        let earlier = self.read.get(real).copied();
        if let Some(has_document) = earlier.filter(|it| *it || strictness != Strictness::Always) {
            return has_document;
        }
        let mut has_document = false;
        let mut piped = manifests::is_stdin(path).then(Piped::default);
        let mut pass_on = |mut part: Result<Manifest, Unreadable>| {
            has_document = true;
            match (&mut part, &mut piped) {
                (Ok(object), Some(piped)) => _ = piped.trace(object, self.checkout),
                (Ok(object), None) if !file.is_named => self.releases.note(object),
                _ => {}
            }
            (self.sink)(part)
        };
        let is_read = match parsed {
            Some((parts, is_meant)) => {
                parts.into_iter().for_each(pass_on);
                is_meant
            }
            None => manifests::read_unless_foreign(path, strictness, &mut pass_on),
        };
        match is_read {
            true => self.note_used(real),
            false if helm::holds_values(real) => self.skip(SkipReason::UnnamedValues, real),
            false => self.skip(SkipReason::NotKubernetes, real),
        }
        self.read.insert(real.to_owned(), has_document);
        has_document
    }

    pub fn add(&mut self, rendering: Rendering) {
        let files = self.selection.rendered.entry(rendering.name.to_string());
        let names = rendering.files.iter().map(|it| self.checkout.name_of(it));
        files.or_default().extend(names);
        self.used.extend(rendering.files);
        for part in rendering.parts {
            match part {
                Ok(object) => {
                    self.releases.note(&object);
                    (self.sink)(Ok(object))
                }
                Err(error) => self.refuse(error),
            }
        }
    }

    pub fn finish(mut self) -> Selection {
        let folders = HashSet::<&Path>::from_iter(self.used.iter().flat_map(|it| it.ancestors()));
        for (reason, real) in &self.skipped {
            // One rendering may use a subchart that another leaves off.
            let is_used_chart =
                *reason == SkipReason::Unused && folders.contains(&*real.join("templates"));
            if !is_used_chart && !self.used.contains(real) {
                self.selection.skip(*reason, self.checkout.name_of(real));
            }
        }
        self.selection
    }
}
