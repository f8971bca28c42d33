//! Chooses the kustomizations that are audited by themselves, and reads them.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use manifests::{SkipReason, Unreadable};

use super::{bases::Bases, file::File, output::Output, parallel::in_parallel};
use crate::{
    checkout::Checkout,
    kustomize::{self, Layer, Loader},
    options::Options,
};

/// A release's own layer over a folder.
pub struct Released {
    pub layer: Arc<Layer>,
    /// The release, as `Kind/name`.
    pub title: String,
    /// For the objects that name none.
    pub namespace: Option<String>,
}

pub struct Overlays<'a> {
    checkout: &'a Checkout,
    options: &'a Options,
    pub loader: Loader<'a>,
    /// By real folder, whether a run of kustomize has yielded its objects.
    rendered: HashMap<PathBuf, bool>,
}

impl<'a> Overlays<'a> {
    pub fn new(checkout: &'a Checkout, options: &'a Options) -> Self {
        Self {
            checkout,
            options,
            loader: Loader::new(checkout),
            rendered: HashMap::new(),
        }
    }

    /// Audits each layer, unless it is a base that another uses and is not `named`. Returns the real
    /// paths of the files that overlays are made from, each with whether an overlay stands in for it.
    pub fn read(
        &mut self,
        layers: &[Arc<Layer>],
        named: &[PathBuf],
        bases: &Bases,
        output: &mut Output,
    ) -> HashMap<PathBuf, bool> {
        let mut alone = Vec::from_iter(layers.iter().filter(|it| is_sound(it, output)));
        let users = alone.iter().copied().filter(|it| !it.is_component());
        let used = users.flat_map(|it| it.tree().split_off(1));
        let used = HashSet::<&PathBuf>::from_iter(used.map(|it| &it.folder));
        alone.retain(|it| {
            named.contains(&it.folder) || !used.contains(&it.folder) || !bases.has(&it.folder, true)
        });
        let (mut overlays, lists): (Vec<_>, Vec<_>) =
            alone.into_iter().partition(|it| it.needs_program());
        self.render(&overlays, output);
        overlays.retain(|it| self.rendered[&it.folder]);
        let audited = overlays.iter().chain(&lists).map(|it| &it.folder);
        let audited = HashSet::<&PathBuf>::from_iter(audited);

        let mut parts = HashMap::<PathBuf, bool>::new();
        let mut note = |files: &[PathBuf], layer: &Layer| {
            for file in files {
                *parts.entry(file.clone()).or_default() |= bases.is_covered(file, &layer.folder);
            }
        };
        layers
            .iter()
            .flat_map(|it| it.tree())
            .for_each(|it| note(&it.parts, it));
        for overlay in &overlays {
            output.note_used(&overlay.folder);
            for layer in overlay.tree() {
                note(&layer.resources, layer);
                layer
                    .bases
                    .iter()
                    .for_each(|it| output.skip(SkipReason::Base, &it.folder));
                for Layer { folder, .. } in
                    layer.bases.iter().chain(&layer.components).map(|it| &**it)
                {
                    if audited.contains(folder) && !named.contains(folder) {
                        output.note_shared(folder);
                    }
                }
            }
        }
        for layer in lists.iter().flat_map(|it| it.tree()) {
            output.note_used(&layer.folder);
            for file in &layer.resources {
                output.read_file(&File::listed(self.checkout.path_of(file), file), None);
            }
        }
        parts
    }

    fn render(&mut self, layers: &[&Arc<Layer>], output: &mut Output) {
        let new = Vec::from_iter(
            layers
                .iter()
                .filter(|it| !self.rendered.contains_key(&it.folder)),
        );
        let (checkout, options) = (self.checkout, self.options);
        for (layer, outcome) in
            in_parallel(&new, |it| kustomize::render(it, None, checkout, options))
        {
            let is_idle =
                layer.is_component() && outcome.as_ref().is_ok_and(|it| it.parts.is_empty());
            self.rendered
                .insert(layer.folder.clone(), outcome.is_ok() && !is_idle);
            match outcome {
                Ok(_) if is_idle => output.skip(SkipReason::Unused, &layer.folder),
                Ok(rendering) => output.add(rendering),
                Err(error) => output.refuse(error),
            }
        }
    }

    pub fn render_released(&self, all: &[Released], output: &mut Output) {
        let (checkout, options) = (self.checkout, self.options);
        let render =
            |it: &Released| kustomize::render(&it.layer, Some(&it.title), checkout, options);
        for (released, outcome) in in_parallel(all, render) {
            match outcome {
                Ok(mut rendering) => {
                    released.namespace.iter().for_each(|it| rendering.place(it));
                    output.add(rendering);
                }
                Err(error) => output.refuse(error),
            }
        }
    }
}

/// Reports the problems in a layer's tree, and tells whether there is none.
pub fn is_sound(top: &Layer, output: &mut Output) -> bool {
    let mut is_sound = true;
    for layer in top.tree() {
        layer
            .components
            .iter()
            .for_each(|it| output.note_used(&it.folder));
        for (origin, problem) in layer.problems.iter().cloned() {
            output.refuse(Unreadable { origin, problem });
            is_sound = false;
        }
    }
    is_sound
}
