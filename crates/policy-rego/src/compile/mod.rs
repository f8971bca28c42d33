//! Checks a policy and translates it into the core that regorus runs.
//!
//! [`catalog`] groups the rules of all modules. For each body, [`flatten`] resolves names and
//! breaks statements into [`steps`](crate::steps), and [`body`] orders those and writes them as core Rego.
//! [`definition`] puts the bodies of a group together. [`join`] indexes searches of the inventory,
//! and [`reads`] works out what the steps can read.

mod body;
mod catalog;
mod core;
mod definition;
mod expression;
mod flatten;
mod join;
mod names;
mod narrowing;
mod reads;
mod scopes;

use std::collections::{BTreeMap, BTreeSet};

pub use self::core::{Core, Operation, Site, input_key};
use crate::{Error, Options, Source, direct, error::Result, syntax};
use body::BodyWriter;
use catalog::Catalog;
use definition::{Definition, Tuning};
use expression::Writer;
use narrowing::{Narrowing, Read};

/// Only the direct evaluator gets joins and remembered results. regorus runs the policy as written.
pub fn compile(source: &Source<'_>, options: &Options, has_providers: bool) -> Result<Core> {
    let mut modules = vec![syntax::parse(source.module, None, source.syntax)?];
    for (index, lib) in source.libs.iter().enumerate() {
        modules.push(syntax::parse(lib, Some(index), source.syntax)?);
    }
    let catalog = Catalog::new(&modules, options, has_providers)?;
    let entry = catalog.entry()?;

    // Every rule is checked, but only those that `violation` needs are loaded.
    let entry_at = catalog.groups[entry].at;
    let mut writer = Writer {
        sites: &mut Vec::new(),
        at: entry_at,
        shortcuts: false,
        inventory_in_input: false,
        prints: false,
    };
    let checked = (0..catalog.groups.len())
        .map(|group| Definition::new(&catalog, group, None, None, &mut writer))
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

    let uses = || needed.iter().map(|group| &checked[*group].uses);
    if let Some(error) = uses().find_map(|uses| uses.unsupported.clone()) {
        return Err(error);
    }
    let shortcuts = !uses().any(|uses| uses.overrides_input);
    let overrides = uses().any(|uses| uses.overrides);
    // Remembered results and indexes skip statements, and with them the lines that they print.
    let prints = uses().any(|uses| uses.prints);
    let mut reads: BTreeMap<usize, Vec<&Read>> = BTreeMap::new();
    for (group, read) in uses().flat_map(|uses| &uses.reads) {
        reads.entry(*group).or_default().push(read);
    }
    let write = |is_tuned: bool| {
        let (mut text, mut sites) = (String::from("package p\nempty := true\n"), Vec::new());
        let mut writer = Writer {
            sites: &mut sites,
            at: entry_at,
            shortcuts,
            inventory_in_input: overrides,
            prints,
        };
        let (mut rules, mut joins) = (BTreeMap::new(), Vec::new());
        for group in &needed {
            let narrowing = reads.get(group).and_then(|reads| Narrowing::new(reads));
            let tuning = (is_tuned && !prints).then_some(Tuning {
                pure: &walk.pure,
                joins: &mut joins,
            });
            let definition = Definition::new(&catalog, *group, narrowing, tuning, &mut writer)?;
            text += &definition.text;
            rules.insert(*group, definition.rule);
        }
        for join in &mut joins {
            BodyWriter::new(&mut writer, &join.names).write(&mut join.keys)?;
        }
        let plan = direct::lower(&rules, entry, &joins);
        Ok::<_, Error>((text, sites, rules, plan))
    };
    let (text, sites, rules, plain_plan) = write(false)?;
    // What tuning adds can take a body past a limit.
    let tuned = |plain| match write(true) {
        Ok((.., Ok(plan))) => plan,
        _ => plain,
    };
    Ok(Core {
        text,
        sites,
        entry: format!("data.p.{}", Catalog::core_name(entry)),
        entry_at,
        reads_inventory: uses().any(|uses| uses.inventory),
        is_volatile: uses().any(|uses| uses.volatile),
        overrides,
        entry_group: entry,
        rules,
        plan: plain_plan.map(tuned),
    })
}

/// A depth-first walk over the rules that refuses recursion.
struct Walk<'a> {
    catalog: &'a Catalog<'a>,
    checked: &'a [Definition],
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
            .uses
            .groups
            .iter()
            .try_for_each(|used| self.visit(*used))?;
        self.open.pop();
        self.done.insert(group);
        let uses = &self.checked[group].uses;
        if !uses.varies && uses.groups.is_subset(&self.pure) {
            self.pure.insert(group);
        }
        Ok(())
    }
}
