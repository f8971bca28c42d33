//! Sorts the files of folders into charts, overlays and plain manifests, and reads each.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use manifests::{SkipReason, Strictness, Unreadable};

use super::{ahead::work_ahead, file::File, output::Output, parallel::in_parallel};
use crate::{
    checkout::Checkout,
    helm::{self, Chart, Values},
    ignored::{GitIgnored, Patterns},
    kustomize::{self, Layer, Loader},
    options::{NamedValues, Options},
};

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
    checkout: &'a Checkout,
    options: &'a Options,
    pub output: Output<'a>,
    pub loader: Loader<'a>,
    excluded: Patterns,
    /// Those of `--overlay`.
    deployed: Patterns,
    git_ignored: GitIgnored,
    /// The real paths of [`Options::own_files`].
    own_files: Vec<PathBuf>,
    /// By a chart's real folder, the real files of each rendering that the user has named.
    named_values: HashMap<PathBuf, Vec<Vec<PathBuf>>>,
    /// The real folders of the charts that have been rendered without a release.
    charts: HashSet<PathBuf>,
    /// By a chart's real folder, why its default values do not render. A release may supply others.
    pub failed_charts: BTreeMap<PathBuf, Unreadable>,
    /// By real folder, whether an overlay could be rendered.
    overlays: HashMap<PathBuf, bool>,
}

impl<'a> Folders<'a> {
    pub fn new(
        checkout: &'a Checkout,
        options: &'a Options,
        output: Output<'a>,
    ) -> Result<Self, String> {
        let mut named_values = HashMap::<_, Vec<_>>::new();
        for named in &options.helm_values {
            let (chart, files) =
                resolve(named, checkout).map_err(|it| format!("--helm-values: {it}"))?;
            named_values.entry(chart).or_default().push(files);
        }
        Ok(Self {
            checkout,
            options,
            output,
            loader: Loader::new(checkout),
            deployed: Patterns::new(&options.overlays).map_err(|it| format!("--overlay: {it}"))?,
            excluded: Patterns::new(&options.exclude).map_err(|it| format!("--exclude: {it}"))?,
            git_ignored: GitIgnored::default(),
            own_files: options
                .own_files
                .iter()
                .flat_map(|it| it.canonicalize())
                .collect(),
            named_values,
            charts: HashSet::new(),
            failed_charts: BTreeMap::new(),
            overlays: HashMap::new(),
        })
    }

    pub fn is_excluded(&self, folder: &Path) -> bool {
        self.matches(&self.excluded, folder)
    }

    fn matches(&self, patterns: &Patterns, folder: &Path) -> bool {
        let root = self.checkout.root_of(folder).unwrap_or(folder);
        patterns.has(folder, true, [&self.checkout.current, root])
    }

    /// Reads files and folders, and returns those that hold nothing.
    pub fn read(&mut self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let (mut files, mut filled) = (Vec::new(), HashSet::new());
        for (source, path) in paths.iter().enumerate() {
            for found in self.list(path, source) {
                match found {
                    Ok(file) => files.push(file),
                    Err(error) => {
                        filled.insert(source);
                        self.output.refuse(error);
                    }
                }
            }
        }
        let is_found = |file: &File| !file.is_named;
        let charts = files
            .iter()
            .filter(|it| is_found(it) && it.place.ends_with("Chart.yaml"));
        let charts =
            BTreeSet::from_iter(charts.filter_map(|it| Some(it.place.parent()?.to_owned())));
        let mut overlays = BTreeSet::new();
        files.retain(|file| {
            let mut around = file
                .place
                .ancestors()
                .filter(|it| is_found(file) && charts.contains(*it));
            let is_part = around.any(|chart| helm::is_rendered_by(&file.place, chart));
            let is_overlay = !is_part && kustomize::is_kustomization(&file.place);
            overlays.extend(
                file.place
                    .parent()
                    .filter(|_| is_overlay)
                    .map(Path::to_owned),
            );
            filled.extend((is_part || is_overlay).then_some(file.source));
            !is_part && !is_overlay
        });
        let tops = files
            .iter()
            .filter(|it| is_found(it) && it.place.ends_with("Chart.yaml"));
        filled.extend(tops.clone().map(|it| it.source));
        self.read_charts(&Vec::from_iter(tops.filter_map(|it| it.place.parent())));

        let layers = Vec::from_iter(overlays.iter().map(|it| self.loader.folder(it)));
        let named = paths
            .iter()
            .filter(|it| it.is_dir() || kustomize::is_kustomization(it));
        let named = named.flat_map(|it| it.canonicalize());
        let named = named.map(|it| {
            if it.is_dir() {
                it
            } else {
                it.with_file_name("")
            }
        });
        let named = Vec::from_iter(named);
        let covered = self.read_overlays(&layers, &named);
        let data = layers.iter().flat_map(|it| &it.data);
        let data = HashSet::<&PathBuf>::from_iter(data);
        files.retain_mut(|file| {
            let chart = file.place.ancestors().find(|it| charts.contains(*it));
            let is_chart_file = CHART_FILES
                .iter()
                .any(|name| chart.is_some_and(|it| it.join(name) == file.place));
            file.strictness = match file.strictness {
                Strictness::Always => Strictness::Always,
                _ if covered.contains(&file.real) || self.own_files.contains(&file.real) => {
                    return false;
                }
                _ if chart.is_some() || data.contains(&file.real) => Strictness::IfApplicable,
                strictness => strictness,
            };
            if is_chart_file || data.contains(&file.real) {
                self.output.note_used(&file.real);
            }
            true
        });
        let batches = Vec::from_iter(files.chunks(BATCH));
        let parse = |batch: &&[File]| Vec::from_iter(batch.iter().map(File::parse_ahead));
        work_ahead(&batches, parse, |batch, parsed| {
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

    fn list(&mut self, top: &Path, source: usize) -> Vec<Result<File, Unreadable>> {
        let real_top = top.canonicalize().unwrap_or_default();
        // A folder that the user names is read, even if Git ignores it.
        let mut above = real_top.ancestors().filter(|_| top.is_dir());
        let is_top_ignored = above.any(|it| self.git_ignored.has(it, true));
        let found = manifests::list(top, &mut |path, is_folder| {
            let path = real_top.join(path.strip_prefix(top).unwrap_or(path));
            let bases = [&*self.checkout.current, &real_top];
            let reason = match &path {
                _ if self.excluded.has(&path, is_folder, bases) => SkipReason::Excluded,
                _ if !is_top_ignored && self.git_ignored.has(&path, is_folder) => {
                    SkipReason::GitIgnored
                }
                _ => return true,
            };
            self.output.skip(reason, &path);
            false
        });
        let mut folder = (PathBuf::new(), self.checkout.current.clone());
        let mut file = |(path, strictness): (PathBuf, Strictness)| {
            let parent = path.parent().unwrap_or(&path);
            if parent != folder.0 {
                folder = (
                    parent.to_owned(),
                    parent.canonicalize().unwrap_or(parent.to_owned()),
                );
            }
            let place = folder.1.join(path.file_name().unwrap_or_default());
            let real = path
                .is_symlink()
                .then(|| path.canonicalize().ok())
                .flatten();
            File {
                real: real.unwrap_or_else(|| place.clone()),
                path,
                place,
                strictness,
                is_named: strictness == Strictness::Always,
                source,
            }
        };
        found.into_iter().map(|it| it.map(&mut file)).collect()
    }

    /// Renders the charts in these real folders with the values that the user has named, or else
    /// with their own.
    pub fn read_charts(&mut self, folders: &[&Path]) {
        let mut charts = Vec::new();
        for &folder in folders
            .iter()
            .filter(|it| self.charts.insert(it.to_path_buf()))
        {
            if let Err(why) = self.checkout.resolve(folder, "Chart.yaml") {
                self.output
                    .refuse(self.checkout.problem(folder, format!("the chart {why}")));
            } else if helm::is_library(folder) {
                self.output.skip(SkipReason::Unused, folder);
            } else {
                let defaults = vec![Vec::new()];
                for files in self.named_values.get(folder).unwrap_or(&defaults) {
                    let values = files.iter().cloned().map(Values::File).collect();
                    charts.push(Chart::with_values(folder, values));
                }
            }
        }
        self.render_charts(&charts);
    }

    pub fn render_charts(&mut self, charts: &[Chart]) {
        let (checkout, options) = (self.checkout, self.options);
        for (chart, outcome) in in_parallel(charts, |it| it.render(checkout, options)) {
            for values in &chart.values {
                if let Values::File(file) = values {
                    self.output.note_used(file);
                }
            }
            match outcome {
                Ok((rendering, unused)) => {
                    unused
                        .iter()
                        .for_each(|it| self.output.skip(SkipReason::Unused, it));
                    self.output.add(rendering);
                }
                Err(error) if chart.values.is_empty() => {
                    self.failed_charts.insert(chart.folder.clone(), error);
                }
                Err(error) => self.output.refuse(error),
            }
        }
    }

    /// Renders the layers that are `named` or that no other uses. Returns the real paths of the files
    /// that are not to be audited as they stand.
    pub fn read_overlays(&mut self, layers: &[Arc<Layer>], named: &[PathBuf]) -> HashSet<PathBuf> {
        let (mut covered, mut used, mut sound) = (HashSet::new(), HashSet::new(), Vec::new());
        for layer in layers {
            let tree = layer.tree();
            covered.extend(tree.iter().flat_map(|it| it.parts.clone()));
            if layer.is_component() {
                self.output.skip(SkipReason::Unused, &layer.folder);
            } else if self.is_sound(layer) {
                used.extend(tree[1..].iter().map(|it| it.folder.clone()));
                sound.push(layer.clone());
            }
        }
        sound.retain(|it| {
            let is_deployed =
                named.contains(&it.folder) || self.matches(&self.deployed, &it.folder);
            is_deployed || !used.contains(&it.folder)
        });
        // A kustomization that only lists files needs no program.
        let changes = |layer: &Arc<Layer>| layer.tree().iter().any(|it| it.changes_objects);
        let (overlays, lists): (Vec<_>, Vec<_>) = sound.into_iter().partition(changes);
        let new = overlays
            .iter()
            .filter(|it| !self.overlays.contains_key(&it.folder));
        let (new, checkout, options) = (Vec::from_iter(new), self.checkout, self.options);
        for (layer, outcome) in
            in_parallel(&new, |it| kustomize::render(it, None, checkout, options))
        {
            self.overlays.insert(layer.folder.clone(), outcome.is_ok());
            match outcome {
                Ok(rendering) => self.output.add(rendering),
                Err(error) => self.output.refuse(error),
            }
        }
        for layer in overlays.iter().filter(|it| self.overlays[&it.folder]) {
            for layer in layer.tree() {
                covered.extend(layer.resources.iter().cloned());
                layer
                    .bases
                    .iter()
                    .for_each(|it| self.output.skip(SkipReason::Base, &it.folder));
            }
            self.output.note_used(&layer.folder);
        }
        for layer in lists.iter().flat_map(|it| it.tree()) {
            self.output.note_used(&layer.folder);
            for file in &layer.resources {
                self.output
                    .read_file(&File::listed(checkout.path_of(file), file), None);
            }
        }
        covered
    }

    /// Reports the problems in a layer's tree, and tells whether there is none.
    pub fn is_sound(&mut self, layer: &Layer) -> bool {
        let mut is_sound = true;
        for layer in layer.tree() {
            if layer.is_component() {
                self.output.note_used(&layer.folder);
            }
            for (origin, problem) in layer.problems.iter().cloned() {
                self.output.refuse(Unreadable { origin, problem });
                is_sound = false;
            }
        }
        is_sound
    }
}

/// The real folder of the chart, and the real files of the values.
fn resolve(named: &NamedValues, checkout: &Checkout) -> Result<(PathBuf, Vec<PathBuf>), String> {
    let real = |path: &PathBuf| {
        let real = path
            .canonicalize()
            .map_err(|it| format!("{}: {it}", path.display()))?;
        // The user may name a file anywhere, but a link in the repository may not lead out of it.
        match checkout.root_of(&crate::checkout::normalize(&checkout.current.join(path))) {
            Some(_) => checkout
                .resolve(&checkout.current, path)
                .map_err(|why| format!("{} {why}", path.display())),
            None => Ok(real),
        }
    };
    let files = named
        .files
        .iter()
        .map(real)
        .collect::<Result<Vec<_>, String>>()?;
    let chart = match &named.chart {
        Some(chart) => Some(real(chart)?).filter(|it| it.join("Chart.yaml").is_file()),
        None => helm::chart_of(&files[0]).map(Path::to_owned),
    };
    let given = named.chart.as_ref().unwrap_or(&named.files[0]).display();
    let chart = chart.ok_or(format!(
        "{given} is in no chart; write CHART=FILE, with the chart's folder"
    ))?;
    Ok((chart, files))
}
