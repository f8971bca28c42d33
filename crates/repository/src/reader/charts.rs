//! Chooses the renderings of charts, and reads the templates from which none takes anything.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem,
    path::PathBuf,
};

use manifests::{SkipReason, Unreadable};

use super::{bases::Bases, file::File, output::Output, parallel::in_parallel};
use crate::{
    checkout::Checkout,
    helm::{self, Chart, Values},
    options::Options,
};

/// All folders and files are real.
pub struct Charts<'a> {
    checkout: &'a Checkout,
    options: &'a Options,
    /// By a chart's folder, the files of each rendering that the user has named.
    named_values: HashMap<PathBuf, Vec<Vec<PathBuf>>>,
    /// By a chart's folder, why its default values do not render. A release may supply others.
    failed: BTreeMap<PathBuf, Unreadable>,
    /// The folders of the charts that a release deploys.
    released: HashSet<PathBuf>,
    /// The templates and the CRDs that have been found.
    pub templates: Vec<File>,
}

impl<'a> Charts<'a> {
    pub fn new(checkout: &'a Checkout, options: &'a Options) -> Result<Self, String> {
        let mut named_values = HashMap::<_, Vec<_>>::new();
        for named in &options.helm_values {
            let (chart, files) = named
                .resolve(checkout)
                .map_err(|it| format!("--helm-values: {it}"))?;
            named_values.entry(chart).or_default().push(files);
        }
        Ok(Self {
            checkout,
            options,
            named_values,
            failed: BTreeMap::new(),
            released: HashSet::new(),
            templates: Vec::new(),
        })
    }

    /// Renders each chart with the values that the user has named, or else with its own.
    pub fn read(
        &mut self,
        folders: &BTreeSet<PathBuf>,
        named: &[PathBuf],
        bases: &Bases,
        output: &mut Output,
    ) {
        let (mut charts, defaults) = (Vec::new(), vec![Vec::new()]);
        for folder in folders {
            let values = self.named_values.get(folder);
            let above = folder.parent().filter(|it| it.ends_with("charts"));
            let parent = above.and_then(|it| folders.get(it.parent()?));
            let is_subchart = parent.is_some_and(|it| !helm::is_library(it))
                && values.is_none()
                && !named.contains(folder);
            if let Err(why) = self.checkout.resolve(folder, "Chart.yaml") {
                output.refuse(self.checkout.problem(folder, format!("the chart {why}")));
            } else if helm::is_library(folder) {
                output.skip(SkipReason::Unused, folder);
            } else if !is_subchart || !bases.has(folder, true) {
                if is_subchart {
                    output.note_shared(folder);
                }
                for files in values.unwrap_or(&defaults) {
                    let values = files.iter().cloned().map(Values::File).collect();
                    charts.push(Chart::with_values(folder, values));
                }
            }
        }
        self.render(&charts, output);
    }

    pub fn render(&mut self, charts: &[Chart], output: &mut Output) {
        let (checkout, options) = (self.checkout, self.options);
        for (chart, outcome) in in_parallel(charts, |it| it.render(checkout, options)) {
            self.released
                .extend(chart.release.as_ref().map(|_| chart.folder.clone()));
            for values in &chart.values {
                if let Values::File(file) = values {
                    output.note_used(file);
                }
            }
            match outcome {
                Ok((rendering, unused)) => {
                    unused
                        .iter()
                        .for_each(|it| output.skip(SkipReason::Unused, it));
                    output.add(rendering);
                }
                Err(error) if chart.values.is_empty() && chart.release.is_none() => {
                    self.failed.insert(chart.folder.clone(), error);
                }
                Err(error) => output.refuse(error),
            }
        }
    }

    /// Reports what no release has made up for: the charts that failed, and the templates that
    /// yielded nothing. One that is a manifest is read, as a `Chart.yaml` must not hide it.
    pub fn finish(&mut self, bases: &Bases, output: &mut Output) {
        for (chart, error) in mem::take(&mut self.failed) {
            if !self.released.contains(&chart) {
                output.refuse(error);
            }
        }
        for file in mem::take(&mut self.templates) {
            let is_left = !output.is_used(&file.real) && !bases.has(&file.real, false);
            if (is_left || bases.is_plain(&file.real)) && file.is_applicable() {
                output.read_file(&file, None);
            } else {
                output.skip(SkipReason::Unused, &file.real);
            }
        }
    }
}
