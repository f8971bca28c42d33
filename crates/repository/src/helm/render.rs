//! One run of `helm template`.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use manifests::{Manifest, Origin, Unreadable};

use super::{
    locate,
    random::RandomNames,
    stage::{Stage, Staged, first},
    template,
};
use crate::{
    checkout::Checkout,
    fields::{Written, documents, text},
    options::Options,
    program::{self, Workspace},
    rendering::Rendering,
};

/// Whether a file's name and place are those of a chart's values.
pub fn holds_values(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.contains("values") && file.ancestors().any(|it| it.join("Chart.yaml").is_file())
}

/// Whether the chart only lends templates to others.
pub fn is_library(chart: &Path) -> bool {
    first(&chart.join("Chart.yaml"))["type"] == "library"
}

/// One layer of values.
#[derive(Clone)]
pub enum Values {
    /// A file's real path.
    File(PathBuf),
    /// Values that stand in a release.
    Inline(Written),
}

/// A chart, and what to render it with.
pub struct Chart {
    /// The real folder.
    pub folder: PathBuf,
    /// Later ones override earlier ones.
    pub values: Vec<Values>,
    pub release: Option<Release>,
}

/// The release that asks for a rendering. Its name and its namespace are DNS names, and so no flags.
pub struct Release {
    /// As `Kind/name`.
    pub title: String,
    pub name: Option<String>,
    pub namespace: Option<String>,
}

impl Chart {
    pub fn with_values(folder: &Path, values: Vec<Values>) -> Self {
        Self {
            folder: folder.to_owned(),
            values,
            release: None,
        }
    }

    fn namespace(&self) -> Option<&str> {
        self.release.as_ref()?.namespace.as_deref()
    }

    fn name(&self, checkout: &Checkout) -> String {
        let chart = checkout.name_of(&self.folder);
        let files = self.values.iter().filter_map(|values| match values {
            Values::File(file) => Some(checkout.name_of(file)),
            Values::Inline(_) => None,
        });
        match (&self.release, Vec::from_iter(files).join(" + ")) {
            (Some(release), _) => format!("{chart} for {}", release.title),
            (None, files) if files.is_empty() => chart,
            (None, files) => format!("{chart} with {files}"),
        }
    }

    /// The objects, and the real folders of the subcharts that yield none.
    pub fn render(
        &self,
        checkout: &Checkout,
        options: &Options,
    ) -> Result<(Rendering, Vec<PathBuf>), Unreadable> {
        let name = self.name(checkout);
        let (output, random, staged) = self.run(checkout, options).map_err(|problem| {
            let problem = format!("cannot render the chart {name}: {problem}");
            checkout.problem(&self.folder.join("Chart.yaml"), problem)
        })?;
        let deployed = self
            .release
            .as_ref()
            .map(|_| checkout.name_of(&self.folder));
        let mut rendering = Rendering::new(&name, deployed);
        let sources = template::sources(&String::from_utf8_lossy(&output));
        let (layers, mut templates) = (self.layers(checkout), HashMap::new());
        let mut counts = HashMap::<(PathBuf, String), usize>::new();
        manifests::read_bytes(Path::new(""), output, &mut |part| {
            let line = part
                .as_ref()
                .map_or_else(|it| it.origin.line, |it| it.origin.line);
            let source = template::source_at(&sources, line);
            let (file, is_own) = file_of(source, &staged, checkout);
            let file_name = checkout.name_of(&file);
            rendering.files.push(file.clone());
            let Manifest { mut value, .. } = match part {
                Ok(manifest) => manifest,
                Err(error) => return rendering.refuse(Origin::new(file_name, 0), &error),
            };
            let read = || manifests::read_text(&file).unwrap_or_default();
            let written = templates.entry(file.clone()).or_insert_with(read);
            let kind = text(&value["kind"]).to_owned();
            let count = counts.entry((file, kind.clone())).or_default();
            let place = Origin::new(file_name, template::start_of(written, &kind, *count));
            *count += 1;
            random.mask(&mut value);
            // Nobody has named a namespace, so the audit must not take helm's `default` for a fact.
            if self.namespace().or(options.namespace.as_deref()).is_none()
                && value["metadata"]["namespace"] == "default"
            {
                value["metadata"]["namespace"].take();
            }
            // A subchart's `.Values` are not those of the chart.
            let layers = if is_own {
                layers.clone()
            } else {
                Arc::default()
            };
            let start = place.clone();
            rendering.add(value, &place, move |object, path, locator| {
                Some(locate::field(object, path, &start, &layers, locator))
            });
        });
        if let Some(namespace) = self.namespace().or(options.namespace.as_deref()) {
            rendering.place(namespace);
        }
        let is_used = |it: &Staged| {
            rendering
                .files
                .iter()
                .any(|file| file.starts_with(&it.folder))
        };
        let unused = staged
            .subcharts
            .iter()
            .filter(|it| !it.is_library && !is_used(it));
        let unused = unused.map(|it| it.folder.clone()).collect();
        Ok((rendering, unused))
    }

    fn run(
        &self,
        checkout: &Checkout,
        options: &Options,
    ) -> Result<(Vec<u8>, RandomNames, Staged), String> {
        let helm = program::find("helm");
        let helm =
            helm.ok_or("helm is not on PATH; install it, or leave the chart out with --exclude")?;
        let workspace = Workspace::new()?;
        let copy = workspace.path.join("chart");
        let mut stage = Stage::new(checkout);
        let staged = stage.chart(&self.folder, &copy)?;
        let namespace = self.namespace().or(options.namespace.as_deref());
        let name = self.release.as_ref().and_then(|it| it.name.as_deref());
        let mut flags = vec![format!("--namespace={}", namespace.unwrap_or("default"))];
        for (number, values) in self.values.iter().enumerate() {
            let name = format!("values-{number}.yaml");
            let written = match values {
                Values::File(file) => fs::copy(file, workspace.path.join(&name)).map(drop),
                Values::Inline(it) => fs::write(workspace.path.join(&name), it.value.to_string()),
            };
            written.map_err(|error| format!("cannot copy its values: {error}"))?;
            flags.push(format!("--values={name}"));
        }
        let run = || {
            let mut command = workspace.command(&helm);
            // A schema's `$ref` would make helm fetch any URL, or read any file.
            command.args(["template", "--include-crds", "--skip-schema-validation"]);
            command.args(&flags).args(name).arg(&copy);
            let output = workspace.run(command, options.time_limit);
            output.map_err(|problem| advise(problem, &checkout.name_of(&self.folder)))
        };
        let output = run()?;
        let random = match stage.may_be_random {
            true => RandomNames::between(output.clone(), run()?),
            false => RandomNames::default(),
        };
        Ok((output, random, staged))
    }

    /// The values that can be parsed, with the chart's own first.
    fn layers(&self, checkout: &Checkout) -> Arc<Vec<Written>> {
        let own = checkout
            .resolve(&self.folder, "values.yaml")
            .map(Values::File);
        let layer = |values: &Values| match values {
            Values::Inline(written) => Some(written.clone()),
            Values::File(file) => Some(documents(&checkout.path_of(file)).ok()?.pop()?.into()),
        };
        Arc::new(own.iter().chain(&self.values).filter_map(layer).collect())
    }
}

/// helm's error, with what to do about it.
fn advise(problem: String, folder: &str) -> String {
    if let Some((_, names)) = problem.split_once("missing in charts/ directory: ") {
        return format!(
            "it lacks the dependency {names}; run `helm dependency build {folder}` first"
        );
    }
    match program::cut(
        problem,
        &["[", "{", "`"],
        &format!("helm template {folder}"),
    ) {
        it if it.contains("unknown flag") => "it takes helm 3.16 or later".to_owned(),
        it if it.contains("execution error") => {
            format!("{it}; if it needs values, name them with --helm-values")
        }
        it => it,
    }
}

/// The real file that a `# Source:` comment names, and whether it is of the top chart. For a file in
/// an archive, that is the `Chart.yaml` which asks for the archive.
fn file_of(source: &str, top: &Staged, checkout: &Checkout) -> (PathBuf, bool) {
    let (mut chart, mut rest) = (top, source.split_once('/').unwrap_or_default().1);
    while let Some((name, inner)) = rest
        .strip_prefix("charts/")
        .and_then(|it| it.split_once('/'))
    {
        let mut subcharts = chart.subcharts.iter();
        match subcharts.find(|it| it.names.iter().any(|it| it == name)) {
            Some(subchart) => (chart, rest) = (subchart, inner),
            None => break,
        }
    }
    match checkout.resolve(&chart.folder, rest) {
        Ok(file) if file.is_file() => (file, chart.folder == top.folder),
        _ => (chart.folder.join("Chart.yaml"), false),
    }
}
