//! Checks a policy and translates it into a [`Plan`].
//!
//! [`catalog`] groups the rules of all modules. For each body, [`flatten`] resolves names and
//! breaks statements into [`steps`], and [`order`] orders those. [`definition`] puts the bodies of
//! a group together. [`join`] indexes searches of the inventory, and [`reads`] works out what the
//! steps can read.

mod catalog;
mod definition;
mod flatten;
mod join;
mod names;
mod narrowing;
mod order;
mod reads;
mod scopes;

use std::collections::{BTreeMap, BTreeSet};

use catalog::Catalog;
use definition::{Tuning, define};
use flatten::Uses;
use narrowing::{Narrowing, Read};
use policy_reads::{Facts, ReadSet};

use crate::{
    Error, Options, Source,
    error::Result,
    plan::{Plan, lower},
    steps, syntax,
};

pub struct Compiled {
    /// The policy as it is written, which regorus runs.
    pub plain: Plan,
    /// With joins and remembered results, for the direct evaluator. `None` if that cannot run it.
    pub tuned: Option<Plan>,
    pub reads_inventory: bool,
    pub is_volatile: bool,
    /// The rules that `violation` needs, by group, and its own group.
    rules: BTreeMap<usize, steps::Rule>,
    entry: usize,
}

impl Compiled {
    pub fn reads(&self, parameters: &serde_json::Value, facts: &Facts) -> ReadSet {
        match self.plain.first_override {
            Some(_) => ReadSet::everything(),
            None => reads::analyse(&self.rules, self.entry, parameters, facts),
        }
    }
}

pub fn compile(source: &Source<'_>, options: &Options, has_providers: bool) -> Result<Compiled> {
    let mut modules = vec![syntax::parse(source.module, None, source.syntax)?];
    for (index, lib) in source.libs.iter().enumerate() {
        modules.push(syntax::parse(lib, Some(index), source.syntax)?);
    }
    let catalog = Catalog::new(&modules, options, has_providers)?;
    let entry = catalog.entry()?;

    // Every rule is checked, but only those that `violation` needs are loaded.
    let checked = (0..catalog.groups.len())
        .map(|group| Ok(define(&catalog, group, None, None, false)?.1))
        .collect::<Result<Vec<_>>>()?;
    let mut walk = Walk {
        catalog: &catalog,
        checked: &checked,
        open: Vec::new(),
        done: BTreeSet::new(),
        pure: BTreeSet::new(),
    };
    walk.visit(entry)?;
    let needed = walk.done.clone();
    (0..checked.len()).try_for_each(|group| walk.visit(group))?;

    let uses = || needed.iter().map(|group| &checked[*group]);
    if let Some(error) = uses().find_map(|uses| uses.unsupported.clone()) {
        return Err(error);
    }
    let first_override = uses().find_map(|uses| uses.first_override);
    // Remembered results and indexes skip statements, and with them the lines that they print.
    let prints = uses().any(|uses| uses.prints);
    let mut reads: BTreeMap<usize, Vec<&Read>> = BTreeMap::new();
    for (group, read) in uses().flat_map(|uses| &uses.reads) {
        reads.entry(*group).or_default().push(read);
    }
    let plan = |is_tuned: bool| {
        let (mut rules, mut joins) = (BTreeMap::new(), Vec::new());
        for group in &needed {
            let narrowing = reads.get(group).and_then(|reads| Narrowing::new(reads));
            let (pure, joins) = (&walk.pure, &mut joins);
            let tuning = (is_tuned && !prints).then_some(Tuning { pure, joins });
            let (rule, _) = define(&catalog, *group, narrowing, tuning, prints)?;
            rules.insert(*group, rule);
        }
        for join in &mut joins {
            order::order(&mut join.keys, &join.names, prints)?;
        }
        let entry = (entry, catalog.groups[entry].at);
        Ok((lower(&rules, entry, first_override, &joins)?, rules))
    };
    let (plain, rules) = plan(false)?;
    // What tuning adds can take a body past a limit.
    let tuned = || plan(true).or_else(|_: Error| plan(false));
    let tuned = first_override.is_none().then(tuned).transpose()?;
    Ok(Compiled {
        plain,
        tuned: tuned.map(|(plan, _)| plan),
        reads_inventory: uses().any(|uses| uses.inventory),
        is_volatile: uses().any(|uses| uses.volatile),
        rules,
        entry,
    })
}

/// A depth-first walk over the rules that refuses recursion.
struct Walk<'a> {
    catalog: &'a Catalog<'a>,
    checked: &'a [Uses],
    open: Vec<usize>,
    done: BTreeSet<usize>,
    /// Those of `done` that depend on nothing but their arguments.
    pure: BTreeSet<usize>,
}

impl Walk<'_> {
    const MAX_CHAIN: usize = 1000;

    fn visit(&mut self, group: usize) -> Result<()> {
        if self.done.contains(&group) {
            return Ok(());
        }
        let groups = &self.catalog.groups;
        if let Some(start) = self.open.iter().position(|open| *open == group) {
            let cycle = self.open[start..].iter().chain([&group]);
            let cycle: Vec<_> = cycle.map(|group| groups[*group].name.as_str()).collect();
            let problem = format!("rule {} is recursive: {}", cycle[0], cycle.join(" -> "));
            return Err(Error::compile(groups[group].at, problem));
        }
        if self.open.len() > Self::MAX_CHAIN {
            return Err(Error::compile(
                groups[group].at,
                "rules are nested too deeply",
            ));
        }
        self.open.push(group);
        self.checked[group]
            .groups
            .iter()
            .try_for_each(|used| self.visit(*used))?;
        self.open.pop();
        self.done.insert(group);
        let uses = &self.checked[group];
        if !uses.varies && uses.groups.is_subset(&self.pure) {
            self.pure.insert(group);
        }
        Ok(())
    }
}
