//! Sorts the files of folders into charts, overlays and plain manifests, and reads each.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use manifests::Strictness;

use super::{
    ahead::work_ahead, bases::Bases, charts::Charts, file::File, output::Output,
    overlays::Overlays, walk::Walker,
};
use crate::{checkout::Checkout, fields::documents, kustomize, options::Options};

/// A chart's own files. They are read only for objects that kubectl would apply.
const CHART_FILES: [&str; 4] = [
    "Chart.yaml",
    "values.yaml",
    "values.schema.json",
    "requirements.yaml",
];

/// How many files one thread parses at a time.
const BATCH: usize = 4;

pub struct Folders<'a> {
    pub checkout: &'a Checkout,
    pub output: Output<'a>,
    pub walker: Walker<'a>,
    pub bases: Bases<'a>,
    pub charts: Charts<'a>,
    pub overlays: Overlays<'a>,
    /// The real paths of [`Options::own_files`].
    own_files: Vec<PathBuf>,
}

impl<'a> Folders<'a> {
    pub fn new(
        checkout: &'a Checkout,
        options: &'a Options,
        output: Output<'a>,
    ) -> Result<Self, String> {
        let own_files = options.own_files.iter();
        Ok(Self {
            checkout,
            output,
            walker: Walker::new(checkout, &options.exclude)?,
            bases: Bases::new(checkout, &options.bases)?,
            charts: Charts::new(checkout, options)?,
            overlays: Overlays::new(checkout, options),
            own_files: own_files.flat_map(|it| it.canonicalize()).collect(),
        })
    }

    /// Reads files and folders, and returns those that hold nothing.
    pub fn read(&mut self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let (mut files, mut filled) = (Vec::new(), HashSet::new());
        for (source, path) in paths.iter().enumerate() {
            let listing = self.walker.list(path, source, true, &mut self.output);
            filled.extend(listing.has_gap.then_some(source));
            self.bases.linked.extend(listing.linked);
            files.extend(listing.files);
        }
        let is_chart = |file: &&File| !file.is_named && file.place.ends_with("Chart.yaml");
        let charts = BTreeSet::from_iter(files.iter().filter(is_chart).map(folder_of));
        let mut named = Vec::from_iter(paths.iter().flat_map(|it| it.canonicalize()));
        let (mut overlays, mut plain) = (BTreeSet::new(), Vec::new());
        for file in files {
            let is_template = !file.is_named && is_template(&file.place, &charts);
            let is_overlay = kustomize::is_kustomization(&file.place)
                && (!is_template || documents(&file.place).is_ok());
            filled.extend((is_overlay || is_template || is_chart(&&file)).then_some(file.source));
            if is_overlay {
                named.extend(file.is_named.then(|| folder_of(&file)));
                overlays.insert(folder_of(&file));
            } else if is_template {
                self.charts.templates.push(file);
            } else {
                plain.push(file);
            }
        }
        self.charts
            .read(&charts, &named, &self.bases, &mut self.output);
        let layers = Vec::from_iter(overlays.iter().map(|it| self.overlays.loader.folder(it)));
        let parts = self
            .overlays
            .read(&layers, &named, &self.bases, &mut self.output);
        let data = HashSet::from_iter(layers.iter().flat_map(|it| &it.data));
        plain.retain_mut(|file| file.is_named || self.keeps(file, &charts, &parts, &data));
        let batches = Vec::from_iter(plain.chunks(BATCH));
        let parse = |batch: &&[File]| Vec::from_iter(batch.iter().map(File::parse_ahead));
        work_ahead(&batches, parse, &mut |batch, parsed| {
            for (file, parsed) in batch.iter().zip(parsed) {
                filled.extend(self.output.read_file(file, parsed).then_some(file.source));
            }
        });
        let empty = paths
            .iter()
            .enumerate()
            .filter(|it| !filled.contains(&it.0));
        empty.map(|(_, path)| path.clone()).collect()
    }

    /// Tells whether a file that was found is read as it stands, and sets how strictly.
    fn keeps(
        &mut self,
        file: &mut File,
        charts: &BTreeSet<PathBuf>,
        parts: &HashMap<PathBuf, bool>,
        data: &HashSet<&PathBuf>,
    ) -> bool {
        match parts.get(&file.real) {
            _ if self.own_files.contains(&file.real) => return false,
            Some(true) => return false,
            Some(false) => self.output.note_shared(&file.real),
            None => {}
        }
        let chart = file.place.ancestors().find(|it| charts.contains(*it));
        let is_own = |chart: &Path| CHART_FILES.iter().any(|it| chart.join(it) == file.place);
        if chart.is_some_and(is_own) || data.contains(&file.real) {
            self.output.note_used(&file.real);
        }
        if chart.is_some() || data.contains(&file.real) {
            file.strictness = Strictness::IfApplicable;
        }
        true
    }
}

fn folder_of(file: &File) -> PathBuf {
    file.place.parent().unwrap_or(&file.place).to_owned()
}

/// Whether a file is among the templates or the CRDs of one of the charts.
fn is_template(file: &Path, charts: &BTreeSet<PathBuf>) -> bool {
    let mut folders = file
        .ancestors()
        .filter(|it| it.ends_with("templates") || it.ends_with("crds"));
    folders.any(|it| it.parent().is_some_and(|it| charts.contains(it)))
}
