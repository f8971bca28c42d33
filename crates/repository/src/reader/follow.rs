//! Reads what the releases of Flux and Argo CD deploy from this repository.

use std::{collections::HashSet, path::Path};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use manifests::{SkipReason, Unreadable};

use super::{
    deployed::{Reading, Runs},
    folders::Folders,
};
use crate::{
    fields::{Written, text},
    options::Options,
    releases::{Obstacle, Remotes},
};

/// A chart can yield ever new releases of itself.
const MAX_RELEASES: usize = 10_000;
const MAX_DEPTH: usize = 8;

pub struct Follower {
    allowed: GlobSet,
    remotes: Remotes,
    /// The JSON of each release that has been followed.
    releases: HashSet<String>,
}

impl Follower {
    pub fn new(options: &Options) -> Result<Self, String> {
        let build = || {
            let mut patterns = GlobSetBuilder::new();
            for pattern in &options.allow_unrendered {
                let mut glob = GlobBuilder::new(pattern.trim_end_matches('/'));
                patterns.add(glob.literal_separator(true).build()?);
            }
            patterns.build()
        };
        Ok(Self {
            allowed: build().map_err(|error| format!("--allow-unrendered: {error}"))?,
            remotes: Remotes::default(),
            releases: HashSet::new(),
        })
    }

    /// Follows the releases that have been read, and those that they lead to. Returns warnings.
    pub fn follow_all(&mut self, folders: &mut Folders) -> Vec<String> {
        for depth in 0.. {
            let mut releases = self.take_new(folders);
            if releases.is_empty() {
                folders.charts.finish(&folders.bases, &mut folders.output);
                releases = self.take_new(folders);
            }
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
            let mut runs = Runs::default();
            releases
                .iter()
                .for_each(|it| self.follow(it, folders, &mut runs));
            folders.charts.render(&runs.charts, &mut folders.output);
            folders
                .overlays
                .render_released(&runs.overlays, &mut folders.output);
        }
        let assumed = self.remotes.assumed.iter();
        let warning = |it| format!("{it} is taken to be this repository, which has no Git remote");
        assumed.map(warning).collect()
    }

    fn take_new(&mut self, folders: &mut Folders) -> Vec<Written> {
        let mut releases = folders.output.releases.take();
        releases.retain(|it| self.releases.insert(it.value.to_string()));
        releases
    }

    fn follow(&mut self, release: &Written, folders: &mut Folders, runs: &mut Runs) {
        let (kind, metadata) = (text(&release.value["kind"]), &release.value["metadata"]);
        let name = format!("{kind}/{}", text(&metadata["name"]));
        let file = Path::new(&*release.origin.file)
            .canonicalize()
            .unwrap_or_default();
        let checkout = folders.checkout;
        let root = checkout.root_of(&file).unwrap_or(&checkout.current);
        let mut plan = folders
            .output
            .releases
            .plan(release, &mut self.remotes, root);
        let mut reading = Reading {
            release,
            title: &name,
            root,
            folders,
            runs,
        };
        for deployed in std::mem::take(&mut plan.deployed) {
            if let Err(problem) = reading.read(&deployed) {
                plan.refuse(problem);
            }
        }
        for Obstacle { source, problem } in plan.obstacles {
            if source
                .iter()
                .chain([&name])
                .any(|it| self.allowed.is_match(it) && !it.contains("/.."))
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
}
