//! Works out which kinds an audit reads, how much of each, and for which policies.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_policy::{
    Catalog, ExceptedPolicy, Exception, Gvk, Needs, Policy, Reach, Reads, Settings,
};

use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    exceptions::ExceptionUse,
    groups::{group_order, is_earlier_view},
};

/// A kind whose objects could be audited.
#[derive(Clone, Copy)]
pub struct ServedKind<'a> {
    /// The kind.
    pub gvk: &'a Gvk,
    /// `None` in files, whose objects are counted even if no policy can match them.
    pub namespaced: Option<bool>,
    /// Equal for two kinds that are views of the same stored objects. Not every server gives it.
    pub storage_hash: Option<&'a str>,
}

/// Policies, and the kinds that they need.
#[derive(Clone, Default)]
pub struct Plan {
    /// No two have the same id.
    pub policies: Vec<Arc<dyn Policy>>,
    /// The namespaces that are left out.
    pub settings: Settings,
    /// The kinds to read.
    pub kinds: BTreeMap<Gvk, Kind>,
    /// The gaps and warnings of loading and of discovery, which every summary starts from.
    pub coverage: Coverage,
    /// A kind of the inventory is unknown, so the policies that read the inventory cannot run.
    pub lacks_inventory: bool,
    /// What each [resolved](Self::resolve) policy wants of the cluster, by its place.
    pub resolved: BTreeMap<usize, Wanted>,
}

/// See the fields of [`flotilla_policy::Resolved`].
#[derive(Clone)]
pub struct Wanted {
    versions: Vec<Gvk>,
    lookups: Vec<(Gvk, Reads, Reach)>,
}

/// What the policies want of one kind. They are named by their place in [`Plan::policies`].
#[derive(Clone, Default)]
pub struct Kind {
    /// The parts of each object to keep.
    pub reads: Reads,
    /// The policies that may match it.
    pub policies: Vec<(usize, Needs)>,
    /// Whether its objects are counted and evaluated.
    pub is_audited: bool,
    /// Whether its objects are also audited in another version, where they are counted.
    pub is_second_version: bool,
    /// The policies that read it in the inventory, synced or looked up.
    pub inventory_readers: Vec<usize>,
    /// Whether it is in Rego's `data.inventory`.
    pub is_synced: bool,
    /// Where admission policies look it up. Its other objects are not kept for them.
    pub looked_up: BTreeSet<Reach>,
    /// The policies that read it as other objects' Namespace.
    pub namespace_readers: Vec<usize>,
    /// The cluster serves it from another place than under the plan before, so it must be listed again.
    pub has_moved: bool,
    /// The views that show its objects first.
    pub(crate) earlier: Vec<Gvk>,
}

impl Kind {
    /// Whether policies read its objects while they evaluate others.
    pub fn is_context(&self) -> bool {
        !self.inventory_readers.is_empty() || !self.namespace_readers.is_empty()
    }
}

impl Plan {
    /// Puts the policies under these exceptions. Call it once, after the last policy has been added
    /// and before [`Self::audit`].
    pub fn except(&mut self, exceptions: &[Arc<Exception>]) {
        for policy in &mut self.policies {
            *policy = ExceptedPolicy::wrap(policy.clone(), exceptions);
        }
        for exception in exceptions.iter().map(|it| it.reference().clone()) {
            let name = exception.name.clone();
            let usage = ExceptionUse {
                exception,
                violations: 0,
            };
            self.coverage.exceptions.insert(name, usage);
        }
    }

    /// Tells the policies which kinds there are. Call it before [`Self::audit`].
    pub fn resolve(&mut self, catalog: &Catalog) {
        for (place, policy) in self.policies.iter_mut().enumerate() {
            let Some(resolved) = policy.resolve(catalog) else {
                continue;
            };
            let id = &**policy.id();
            for kind in resolved.missing {
                if catalog.is_cluster {
                    let message = format!("the cluster does not serve {kind}");
                    let gap = Gap::new(Reason::InventoryUnavailable, id, message);
                    self.coverage.gaps.push(gap.affecting([id]));
                } else {
                    let message = format!("the files have no object of {kind}");
                    self.coverage.warnings.push(Warning::about(id, message));
                }
            }
            let warnings = resolved.warnings.into_iter();
            (self.coverage.warnings).extend(warnings.map(|it| Warning::about(id, it)));
            *policy = resolved.policy;
            let (versions, lookups) = (resolved.versions, resolved.lookups);
            self.resolved.insert(place, Wanted { versions, lookups });
        }
    }

    /// Has these kinds audited by the policies that may match them.
    pub fn audit<'a>(&mut self, served: impl IntoIterator<Item = ServedKind<'a>>) {
        let mut served = Vec::from_iter(served);
        served.sort_by_key(|kind| (&kind.gvk.kind, group_order(kind.gvk)));
        let mut namespace_reads = BTreeMap::new();
        for views in served.chunk_by(|a, b| a.gvk.kind == b.gvk.kind) {
            for (position, view) in views.iter().enumerate() {
                let mut kinds = vec![(view.gvk.clone(), self.kind_for(view, &views[..position]))];
                // Only a cluster can give an object in another version.
                if view.namespaced.is_some() {
                    kinds.extend(self.other_versions(view));
                }
                for (gvk, mut kind) in kinds {
                    // In files, each version has objects of its own.
                    kind.is_second_version =
                        view.namespaced.is_some() && self.counts_other_version(&gvk);
                    for (policy, needs) in kind
                        .policies
                        .iter()
                        .filter(|_| view.namespaced != Some(false))
                    {
                        namespace_reads
                            .extend(needs.namespace.clone().map(|reads| (*policy, reads)));
                    }
                    if !kind.policies.is_empty() || view.namespaced.is_none() {
                        self.kinds.insert(gvk, kind);
                    }
                }
            }
        }
        for (policy, reads) in namespace_reads {
            let namespaces = self.kinds.entry(Gvk::new("v1", "Namespace")).or_default();
            namespaces.reads.merge(&reads);
            namespaces.namespace_readers.push(policy);
        }
    }

    fn counts_other_version(&self, gvk: &Gvk) -> bool {
        self.kinds.iter().any(|(other, kind)| {
            other.kind == gvk.kind
                && other.group == gvk.group
                && other != gvk
                && kind.is_audited
                && !kind.is_second_version
        })
    }

    /// The other versions of a kind that policies are written for, each with just those policies.
    fn other_versions(&self, view: &ServedKind) -> BTreeMap<Gvk, Kind> {
        let (mut kinds, own) = (BTreeMap::<_, Kind>::new(), view.gvk);
        let is_other = |it: &&Gvk| it.kind == own.kind && it.group == own.group && *it != own;
        for (place, wanted) in &self.resolved {
            for gvk in wanted.versions.iter().filter(is_other) {
                if let Some(needs) = self.policies[*place].needs(gvk, view.namespaced) {
                    let kind = kinds.entry(gvk.clone()).or_default();
                    kind.is_audited = true;
                    kind.reads.merge(&needs.object);
                    kind.policies.push((*place, needs));
                }
            }
        }
        kinds
    }

    fn kind_for(&self, view: &ServedKind, before: &[ServedKind]) -> Kind {
        let earlier = before.iter().filter(|it| is_earlier_view(it.gvk, view.gvk));
        let earlier = Vec::from_iter(earlier.filter(|it| self.kinds.contains_key(it.gvk)));
        // UIDs would settle this too, but only after a second list, and not for an object that is
        // created between the two.
        let has_every_object = |policy: &usize| {
            earlier.iter().any(|other| {
                view.storage_hash.is_some()
                    && other.storage_hash == view.storage_hash
                    && self.kinds[other.gvk]
                        .policies
                        .iter()
                        .any(|(own, _)| own == policy)
            })
        };
        let policies = (0..self.policies.len()).filter(|policy| !has_every_object(policy));
        let policies = Vec::from_iter(policies.filter_map(|policy| {
            Some((
                policy,
                self.policies[policy].needs(view.gvk, view.namespaced)?,
            ))
        }));
        let mut reads = Reads::default();
        policies
            .iter()
            .for_each(|(_, needs)| reads.merge(&needs.object));
        Kind {
            reads,
            policies,
            is_audited: true,
            earlier: earlier.iter().map(|it| it.gvk.clone()).collect(),
            ..Kind::default()
        }
    }

    /// Puts these kinds into the inventory, if any policy reads that, and those that policies look up.
    /// Call it after [`Self::audit`].
    pub fn sync<'a>(&mut self, kinds: impl IntoIterator<Item = &'a Gvk>) {
        let readers = self.inventory_readers();
        for gvk in kinds.into_iter().filter(|_| !readers.is_empty()) {
            let kind = self.kinds.entry(gvk.clone()).or_default();
            for reader in &readers {
                kind.reads
                    .merge(&self.policies[*reader].inventory_reads(gvk));
            }
            kind.inventory_readers.clone_from(&readers);
            kind.is_synced = true;
        }
        for (place, wanted) in &self.resolved {
            for (gvk, reads, reach) in &wanted.lookups {
                let kind = self.kinds.entry(gvk.clone()).or_default();
                kind.reads.merge(reads);
                kind.inventory_readers.push(*place);
                kind.looked_up.insert(reach.clone());
            }
        }
    }

    /// The places of the policies that read the synced objects.
    pub fn inventory_readers(&self) -> Vec<usize> {
        let places = 0..self.policies.len();
        places
            .filter(|place| self.policies[*place].reads_inventory())
            .collect()
    }

    /// Whether what was kept of a kind's objects under the plan `before` is enough for this one.
    /// If not, the kind must be listed again.
    pub fn can_keep(&self, before: &Self, gvk: &Gvk) -> bool {
        let (Some(new), Some(old)) = (self.kinds.get(gvk), before.kinds.get(gvk)) else {
            return false;
        };
        let roles = |kind: &Kind| {
            [
                kind.is_audited,
                kind.is_synced,
                kind.namespace_readers.is_empty(),
                // Otherwise a Secret's data would go on arriving after the last policy that read it.
                kind.reads.is_metadata(),
            ]
        };
        !new.has_moved
            && roles(new) == roles(old)
            && new.looked_up == old.looked_up
            && old.reads.covers(&new.reads)
            && self.settings.has_same_exclusions(&before.settings)
    }

    /// The order in which an audit that runs once must get its kinds: in two rounds, of which the
    /// second holds the kinds that would have to be kept until the first is over. Within a round,
    /// the inner lists may be read side by side, and each must be read from its start to its end.
    pub fn rounds(&self) -> [Vec<Vec<&Gvk>>; 2] {
        let mut kinds = Vec::from_iter(self.kinds.keys());
        kinds.sort_by_key(|gvk| (&gvk.kind, group_order(gvk)));
        let mut lists = Vec::from_iter(kinds.chunk_by(|a, b| a.kind == b.kind).map(Vec::from));
        let any = |views: &[&Gvk], test: &dyn Fn(&Kind) -> bool| {
            views.iter().any(|gvk| test(&self.kinds[*gvk]))
        };
        let needs_context = |kind: &Kind| {
            (kind.policies.iter()).any(|(policy, needs)| {
                needs.namespace.is_some() || reads_others(&*self.policies[*policy])
            })
        };
        // The kind with the most policies is likely the most work, so it starts first.
        lists.sort_by_key(|views| Reverse(self.kinds[views[0]].policies.len()));
        let is_first =
            |views: &Vec<&Gvk>| any(views, &Kind::is_context) || !any(views, &needs_context);
        <(_, _)>::into(lists.into_iter().partition(is_first))
    }
}

/// Whether a policy needs the inventory, for its synced objects or for those that it looks up.
pub(crate) fn reads_others(policy: &dyn Policy) -> bool {
    policy.reads_inventory() || policy.looks_up()
}
