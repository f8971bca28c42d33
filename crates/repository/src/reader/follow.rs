//! Reads what the releases of Flux and Argo CD deploy from this repository.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::{Glob, GlobSet, GlobSetBuilder};
use manifests::{SkipReason, Strictness, Unreadable};

use super::folders::Folders;
use crate::{
    checkout::Checkout,
    fields::{Written, text},
    helm::{Chart, Values},
    kustomize,
    options::Options,
    releases::{Deployed, Obstacle, Remotes},
};

/// A chart can yield ever new releases of itself.
const MAX_RELEASES: usize = 10_000;
const MAX_DEPTH: usize = 8;

pub struct Follower<'a> {
    checkout: &'a Checkout,
    options: &'a Options,
    allowed: GlobSet,
    remotes: Remotes,
    /// The JSON of each release that has been followed.
    releases: HashSet<String>,
    /// The real folders that have been read as they are.
    folders: HashSet<PathBuf>,
    /// The real folders of the charts that a release has values for.
    released_charts: HashSet<PathBuf>,
}

impl<'a> Follower<'a> {
    pub fn new(checkout: &'a Checkout, options: &'a Options) -> Result<Self, String> {
        let build = || {
            let mut patterns = GlobSetBuilder::new();
            for pattern in &options.allow_unrendered {
                patterns.add(Glob::new(pattern)?);
            }
            patterns.build()
        };
        Ok(Self {
            checkout,
            options,
            allowed: build().map_err(|error| format!("--allow-unrendered: {error}"))?,
            remotes: Remotes::default(),
            releases: HashSet::new(),
            folders: HashSet::new(),
            released_charts: HashSet::new(),
        })
    }

    /// Follows the releases that have been read, and those that they lead to. Returns warnings.
    pub fn follow_all(&mut self, folders: &mut Folders) -> Vec<String> {
        for depth in 0.. {
            let mut releases = folders.output.releases.take();
            releases.retain(|it| self.releases.insert(it.value.to_string()));
            let Some(first) = releases.first() else { break };
            if depth == MAX_DEPTH || self.releases.len() > MAX_RELEASES {
                let limits = format!("{MAX_RELEASES} releases and {MAX_DEPTH} levels of them");
                let (origin, problem) = (
                    first.origin.clone(),
                    format!("it is past the limit of {limits}"),
                );
                folders.output.refuse(Unreadable { origin, problem });
                break;
            }
            releases.iter().for_each(|it| self.follow(it, folders));
        }
        for (chart, error) in std::mem::take(&mut folders.failed_charts) {
            if !self.released_charts.contains(&chart) {
                folders.output.refuse(error);
            }
        }
        let assumed = self.remotes.assumed.iter();
        let warning = |it| format!("{it} is taken to be this repository, which has no Git remote");
        assumed.map(warning).collect()
    }

    fn follow(&mut self, release: &Written, folders: &mut Folders) {
        let (kind, metadata) = (text(&release.value["kind"]), &release.value["metadata"]);
        let name = format!("{kind}/{}", text(&metadata["name"]));
        let file = Path::new(&*release.origin.file)
            .canonicalize()
            .unwrap_or_default();
        let root = self
            .checkout
            .root_of(&file)
            .unwrap_or(&self.checkout.current);
        let mut plan = folders
            .output
            .releases
            .plan(release, &mut self.remotes, root);
        for deployed in std::mem::take(&mut plan.deployed) {
            if let Err(problem) = self.read(deployed, &name, root, folders) {
                plan.refuse(problem);
            }
        }
        for Obstacle { source, problem } in plan.obstacles {
            if source
                .iter()
                .chain([&name])
                .any(|it| self.allowed.is_match(it))
            {
                folders.output.selection.skip(SkipReason::Unrendered, &name);
                continue;
            }
            let pattern = source.as_ref().unwrap_or(&name);
            folders.output.refuse(Unreadable {
                origin: manifests::Origin::new(release.origin.file.clone(), release.origin.line),
                problem: format!(
                    "{name} {problem}; check what it deploys with -f -, and accept this gap with --allow-unrendered {pattern}"
                ),
            });
        }
    }

    fn read(
        &mut self,
        deployed: Deployed,
        name: &str,
        root: &Path,
        folders: &mut Folders,
    ) -> Result<(), String> {
        let resolve = |path: &str| {
            let real = self.checkout.resolve(root, path.trim_start_matches('/'));
            real.map_err(|why| format!("names {path}, which {why}"))
        };
        let (path, folder) = (&deployed.path, resolve(&deployed.path)?);
        if !folder.is_dir() {
            return Err(format!("names {path}, which is no folder"));
        } else if folders.is_excluded(&folder) {
            return Err(format!("deploys {path}, which --exclude leaves out"));
        }
        let has_kustomization = kustomize::file_in(&folder).is_some();
        let files = deployed
            .value_files
            .iter()
            .map(|it| resolve(it).map(Values::File));
        let mut values = files.collect::<Result<Vec<_>, _>>()?;
        values.extend(deployed.values.into_iter().map(Values::Inline));
        if deployed.may_be_chart && folder.join("Chart.yaml").is_file() {
            if values.is_empty() {
                folders.read_charts(&[&folder]);
            } else {
                self.released_charts.insert(folder.clone());
                folders.render_charts(&[Chart {
                    release: Some(name.to_owned()),
                    namespace: deployed.namespace,
                    ..Chart::with_values(&folder, values)
                }]);
            }
            return Ok(());
        }
        if let Some(overlay) = deployed.overlay {
            return self.read_overlay(overlay, &folder, name, folders);
        }
        if has_kustomization {
            let layer = folders.loader.folder(&folder);
            folders.read_overlays(&[layer], &[folder]);
            return Ok(());
        }
        if self.folders.insert(folder.clone()) {
            folders.read(&[self.checkout.path_of(&folder)]);
        }
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        match entries.any(|it| it.path().extension() == Some("jsonnet".as_ref())) {
            true if deployed.runs_jsonnet => {
                Err(format!("deploys Jsonnet from {path}, which is not run"))
            }
            _ => Ok(()),
        }
    }

    /// Renders a folder under a release's own patches.
    fn read_overlay(
        &self,
        overlay: Written,
        folder: &Path,
        name: &str,
        folders: &mut Folders,
    ) -> Result<(), String> {
        let mut layer = folders.loader.load(folder, overlay);
        if !layer.parts.is_empty() {
            return Err("has a patch in a file, which is not applied".to_owned());
        }
        if kustomize::file_in(folder).is_some() {
            layer.bases.push(folders.loader.folder(folder));
        } else {
            // Flux then lists every manifest, and each folder that has a kustomization.
            let mut bases = Vec::new();
            let files = manifests::list(folder, &mut |path, is_folder| {
                let is_base = is_folder && kustomize::file_in(path).is_some();
                bases.extend(is_base.then(|| path.to_owned()));
                !is_base
            });
            let files = files.into_iter().flatten().map(|it| it.0);
            for path in files.chain(bases) {
                let real = self.checkout.resolve(folder, &path);
                let real = real.map_err(|why| {
                    format!("deploys {}, which {why}", self.checkout.name_of(&path))
                })?;
                if real.is_dir() {
                    layer.bases.push(folders.loader.folder(&real));
                } else if manifests::read_unless_foreign(&real, Strictness::IfManifest, &mut drop) {
                    layer.resources.push(real);
                }
            }
        }
        if folders.is_sound(&layer) {
            match kustomize::render(&Arc::new(layer), Some(name), self.checkout, self.options) {
                Ok(rendering) => folders.output.add(rendering),
                Err(error) => folders.output.refuse(error),
            }
        }
        Ok(())
    }
}
