//! Reads one folder as the release that deploys it would.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use flotilla_text::names::is_namespace;
use manifests::Manifest;
use serde_json::json;
use walkdir::WalkDir;

use super::{
    file::File,
    folders::Folders,
    overlays::{Released, is_sound},
    walk::Listing,
};
use crate::{
    fields::Written,
    helm::{Chart, Release, Values},
    kustomize,
    releases::{Deployed, Deployer},
    rendering::{Rendering, lacks_namespace},
};

const MAX_RELEASE_NAME_BYTES: usize = 53;

/// The runs of programs that releases ask for. They are gathered, so that they can share the cores.
#[derive(Default)]
pub struct Runs {
    pub charts: Vec<Chart>,
    pub overlays: Vec<Released>,
}

/// The reading of one release. An error follows the release's name in a sentence.
pub struct Reading<'r, 'a> {
    pub release: &'r Written,
    /// The release, as `Kind/name`.
    pub title: &'r str,
    /// The real folder of its repository.
    pub root: &'r Path,
    pub folders: &'r mut Folders<'a>,
    pub runs: &'r mut Runs,
}

impl Reading<'_, '_> {
    pub fn read(&mut self, deployed: &Deployed) -> Result<(), String> {
        let (path, folder) = (&deployed.path, self.resolve(&deployed.path)?);
        let mut entries = folder
            .read_dir()
            .map_err(|_| format!("names {path}, which is no folder"))?;
        if self.folders.walker.is_excluded(&folder) {
            return Err(format!("deploys {path}, which --exclude leaves out"));
        } else if entries.next().is_none() {
            return Err(format!(
                "deploys {path}, which is empty, as a submodule is until it is checked out"
            ));
        } else if let Some(name) = deployed.namespace.as_ref().filter(|it| !is_namespace(it)) {
            return Err(format!(
                "deploys to {name:?}, which is not the name of a namespace"
            ));
        }
        let has_kustomization = kustomize::file_in(&folder).is_some();
        let (is_chart, is_overlay, recurses) = match deployed.deployer {
            Deployer::Helm => (true, false, false),
            Deployer::Kustomize => (false, has_kustomization, !has_kustomization),
            Deployer::Argo => (
                folder.join("Chart.yaml").is_file(),
                has_kustomization,
                false,
            ),
            Deployer::ArgoFiles { recurses } => (false, false, recurses),
        };
        // The walk also reports the files beside a chart or an overlay that change what is deployed.
        let top = self.folders.checkout.path_of(&folder);
        let listing = self
            .folders
            .walker
            .list(&top, 0, recurses, &mut self.folders.output);
        if is_chart {
            self.chart(deployed, &folder)?;
        }
        match (is_overlay, is_chart) {
            (true, _) => self.manifests(deployed, &folder, vec![folder.clone()], Vec::new()),
            (false, true) => Ok(()),
            (false, false) => self.plain(deployed, &folder, listing, recurses),
        }
    }

    fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let real = self
            .folders
            .checkout
            .resolve(self.root, path.trim_start_matches('/'));
        real.map_err(|why| format!("names {path}, which {why}"))
    }

    fn chart(&mut self, deployed: &Deployed, folder: &Path) -> Result<(), String> {
        let is_valid =
            |name: &str| name.len() <= MAX_RELEASE_NAME_BYTES && name.split('.').all(is_namespace);
        if let Some(name) = deployed.release_name.as_ref().filter(|it| !is_valid(it)) {
            return Err(format!(
                "has the release name {name:?}, which helm does not take"
            ));
        }
        let files = deployed
            .value_files
            .iter()
            .map(|it| self.resolve(it).map(Values::File));
        let mut values = files.collect::<Result<Vec<_>, _>>()?;
        values.extend(deployed.values.iter().cloned().map(Values::Inline));
        self.runs.charts.push(Chart {
            release: Some(Release {
                title: self.title.to_owned(),
                name: deployed.release_name.clone(),
                namespace: deployed.namespace.clone(),
            }),
            ..Chart::with_values(folder, values)
        });
        Ok(())
    }

    /// Reads a folder that is neither a chart nor an overlay.
    fn plain(
        &mut self,
        deployed: &Deployed,
        folder: &Path,
        listing: Listing,
        recurses: bool,
    ) -> Result<(), String> {
        let is_flux = deployed.deployer == Deployer::Kustomize;
        let (kustomizations, mut files): (Vec<_>, Vec<_>) = listing
            .files
            .into_iter()
            .partition(|it| kustomize::is_kustomization(&it.place));
        // Flux takes a folder that has a kustomization as a whole.
        let found = kustomizations
            .iter()
            .filter(|_| is_flux)
            .filter_map(|it| it.place.parent());
        let found = Vec::from_iter(found);
        let is_below = |path: &Path| found.iter().any(|it| path != *it && path.starts_with(it));
        let bases = found
            .iter()
            .filter(|it| !is_below(it))
            .map(|it| it.to_path_buf());
        files.retain(|it| !is_below(&it.place));
        self.manifests(deployed, folder, bases.collect(), files)?;

        let name = |path: &Path| self.folders.checkout.name_of(path);
        if let Some(path) = listing.excluded.iter().find(|it| !is_below(it)) {
            return Err(format!(
                "deploys {}, which --exclude leaves out",
                name(path)
            ));
        }
        let walk = WalkDir::new(folder).max_depth(if recurses { usize::MAX } else { 1 });
        let mut entries = walk
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .take_while(|_| !is_flux);
        match entries.find(|it| it.path().extension() == Some("jsonnet".as_ref())) {
            Some(it) => Err(format!(
                "deploys the Jsonnet of {}, which is not run",
                name(it.path())
            )),
            None => Ok(()),
        }
    }

    /// Audits the kustomizations in the real folders `bases`, and `files`, as the release changes them.
    fn manifests(
        &mut self,
        deployed: &Deployed,
        folder: &Path,
        bases: Vec<PathBuf>,
        mut files: Vec<File>,
    ) -> Result<(), String> {
        let Folders {
            checkout,
            output,
            overlays,
            bases: patterns,
            ..
        } = &mut *self.folders;
        let layers = Vec::from_iter(bases.iter().map(|it| overlays.loader.folder(it)));
        let needs_program = layers.iter().any(|it| it.needs_program());
        let overlay = match (&deployed.overlay, &deployed.namespace) {
            (Some(overlay), _) => overlay.clone(),
            (None, Some(_)) if needs_program => Written {
                value: json!({}),
                ..self.release.clone()
            },
            (None, Some(namespace)) => {
                let sound = layers.iter().filter(|it| is_sound(it, output));
                let listed = sound.flat_map(|it| it.tree()).flat_map(|it| &it.resources);
                files.extend(listed.map(|it| File::listed(checkout.path_of(it), it)));
                self.place(&files, folder, namespace);
                return Ok(());
            }
            (None, None) => {
                overlays.read(&layers, &bases, patterns, output);
                files.iter().for_each(|it| _ = output.read_file(it, None));
                return Ok(());
            }
        };
        let mut layer = overlays.loader.load(folder, overlay);
        if !layer.parts.is_empty() {
            return Err("has a patch in a file, which is not applied".to_owned());
        }
        files.retain(|it| manifests::read_unless_foreign(&it.path, it.strictness, &mut drop));
        layer.resources.extend(files.into_iter().map(|it| it.real));
        layer.bases.extend(layers);
        if is_sound(&layer, output) {
            self.runs.overlays.push(Released {
                layer: Arc::new(layer),
                title: self.title.to_owned(),
                namespace: deployed.namespace.clone(),
            });
        }
        Ok(())
    }

    /// Audits files in a namespace. Those whose objects all name their own are read as they stand.
    fn place(&mut self, files: &[File], folder: &Path, namespace: &str) {
        let name = self.folders.checkout.name_of(folder);
        let mut rendering = Rendering::new(&format!("{name} for {}", self.title), Some(name));
        for file in files {
            let mut parts = Vec::new();
            let is_meant = manifests::read_unless_foreign(&file.path, file.strictness, &mut |it| {
                parts.push(it)
            });
            if !parts.iter().flatten().any(|it| lacks_namespace(&it.value)) {
                self.folders.output.read_file(file, Some((parts, is_meant)));
                continue;
            }
            rendering.files.push(file.real.clone());
            for part in parts {
                match part {
                    Ok(Manifest { value, origin }) => {
                        let start = origin.clone();
                        rendering.add(value, &origin, move |_, path, locator| {
                            Some(locator.locate(&start, path))
                        });
                    }
                    Err(error) => rendering.parts.push(Err(error)),
                }
            }
        }
        if !rendering.files.is_empty() {
            rendering.place(namespace);
            self.folders.output.add(rendering);
        }
    }
}
