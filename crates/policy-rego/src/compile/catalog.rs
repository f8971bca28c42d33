//! The rules of all modules, grouped by the document that they define.

use std::collections::BTreeMap;

use regorus::Value;

use crate::{
    Error, Location, Options,
    builtins::Builtin,
    error::Result,
    steps::GroupKind,
    syntax::{Form, Kind, Module, Rule, Statement, Term},
    value::Shape,
};

/// Stands in for the main module's package, whose name is discarded.
const MAIN_PACKAGE: &str = "";

pub struct Group<'a> {
    pub at: Location,
    pub name: String,
    pub kind: GroupKind,
    pub rules: Vec<(&'a Module, Rule)>,
    /// For a function that only maps constants to constants, that mapping.
    pub table: Option<Value>,
}

pub struct Catalog<'a> {
    pub options: &'a Options,
    pub has_providers: bool,
    pub groups: Vec<Group<'a>>,
    /// The index of each group, by its path below `data`.
    paths: BTreeMap<Vec<String>, usize>,
    /// The main module, then the libs.
    modules: &'a [Module],
}

#[derive(Clone, Copy)]
pub enum Callee {
    Builtin(&'static Builtin),
    Rule { group: usize, arity: usize },
}

impl Callee {
    /// `None` for `print`, which takes anything.
    pub fn arity(self) -> Option<usize> {
        match self {
            Self::Builtin(builtin) => (builtin.name != "print").then_some(builtin.arity),
            Self::Rule { arity, .. } => Some(arity),
        }
    }

    pub fn name<'a>(self, catalog: &'a Catalog<'_>) -> &'a str {
        match self {
            Self::Builtin(builtin) => builtin.name,
            Self::Rule { group, .. } => &catalog.groups[group].name,
        }
    }
}

pub fn package(module: &Module) -> Vec<String> {
    if module.at.lib.is_some() {
        module.package.clone()
    } else {
        vec![MAIN_PACKAGE.into()]
    }
}

fn table(rules: &[(&Module, Rule)]) -> Option<Value> {
    let holds = |statement: &Statement| {
        let is_true = matches!(
            statement.form,
            Form::Term(Term {
                kind: Kind::Constant(Value::Bool(true)),
                ..
            })
        );
        is_true && !statement.negated && statement.overrides.is_empty()
    };
    let mut table = BTreeMap::new();
    for (_, rule) in rules {
        let ([parameter], [branch], false) =
            (&rule.parameters[..], &rule.branches[..], rule.default)
        else {
            return None;
        };
        let (Kind::Constant(key), Kind::Constant(value)) = (&parameter.kind, &branch.value.kind)
        else {
            return None;
        };
        if !branch.body.iter().all(holds) || table.insert(key.clone(), value.clone()).is_some() {
            return None;
        }
    }
    Some(table.into())
}

impl<'a> Catalog<'a> {
    pub fn new(modules: &'a [Module], options: &'a Options, has_providers: bool) -> Result<Self> {
        let mut rules = Vec::new();
        for module in modules {
            if module.at.lib.is_some() && (module.package.len() < 2 || module.package[0] != "lib") {
                let name = module.package.join(".");
                let problem = format!("package {name} must be below lib, as in lib.{name}");
                return Err(Error::compile(module.at, problem));
            }
            let path = |rule: &Rule| [package(module), rule.path.clone()].concat();
            rules.extend(
                module
                    .rules
                    .iter()
                    .map(|rule| (path(rule), module, rule.clone())),
            );
        }
        // Shorter paths first, so that `a.b` finds the group of `a[key]`.
        rules.sort_by_key(|(path, ..)| path.len());
        let mut catalog = Self {
            options,
            has_providers,
            groups: Vec::new(),
            paths: BTreeMap::new(),
            modules,
        };
        for (path, module, rule) in rules {
            catalog.add(path, module, rule)?;
        }
        for group in &mut catalog.groups {
            group.table = table(&group.rules);
        }
        Ok(catalog)
    }

    fn add(&mut self, path: Vec<String>, module: &'a Module, mut rule: Rule) -> Result<()> {
        let (at, name) = (rule.at, rule.path.join("."));
        if module.v1 && matches!(rule.path[0].as_str(), "input" | "data") {
            return Err(Error::compile(
                at,
                format!("a rule cannot be named {name} in Rego v1"),
            ));
        }
        let kind = match (rule.parameters.len(), rule.keys.len(), rule.member) {
            (0, 0, false) => GroupKind::Single,
            (0, 0, true) => GroupKind::Set,
            (0, ..) => GroupKind::Keyed,
            (arity, ..) => GroupKind::Function(arity),
        };
        let Some((index, length)) = self.containing(&path) else {
            self.paths.insert(path, self.groups.len());
            self.groups.push(Group {
                at,
                name,
                kind,
                rules: vec![(module, rule)],
                table: None,
            });
            return Ok(());
        };
        let group = &mut self.groups[index];
        let fits = if length == path.len() {
            kind == group.kind
        } else {
            group.kind == GroupKind::Keyed && rule.parameters.is_empty() && !rule.default
        };
        if !fits {
            let problem = format!("rule {name} conflicts with the rule at {}", group.at);
            return Err(Error::compile(at, problem));
        }
        if rule.default && group.rules.iter().any(|(_, other)| other.default) {
            return Err(Error::compile(
                at,
                format!("rule {name} has more than one default"),
            ));
        }
        rule.keys.splice(
            ..0,
            path[length..]
                .iter()
                .map(|key| Term::constant(at, key.as_str())),
        );
        group.rules.push((module, rule));
        Ok(())
    }

    pub fn entry(&self) -> Result<usize> {
        let index = self
            .paths
            .get(&[MAIN_PACKAGE.into(), "violation".into()][..]);
        let index = *index
            .ok_or_else(|| Error::compile(self.modules[0].at, "no rule is named violation"))?;
        match self.groups[index] {
            Group {
                kind: GroupKind::Function(_),
                at,
                ..
            } => Err(Error::compile(
                at,
                "violation must be a rule, not a function",
            )),
            Group { ref rules, at, .. } if rules.iter().all(|(_, rule)| lacks_message(rule)) => {
                Err(Error::compile(
                    at,
                    "no violation has the key \"msg\", so none would be reported",
                ))
            }
            _ => Ok(index),
        }
    }

    /// The group that `path` leads to or into, and the length of that group's own path.
    pub fn containing(&self, path: &[String]) -> Option<(usize, usize)> {
        (1..=path.len()).find_map(|length| Some((*self.paths.get(&path[..length])?, length)))
    }

    /// The groups at or below `path`, each with the rest of its own path.
    pub fn below<'s>(&'s self, path: &'s [String]) -> impl Iterator<Item = (usize, &'s [String])> {
        let candidates = self.paths.range(path.to_vec()..);
        candidates.map_while(move |(full, group)| Some((*group, full.strip_prefix(path)?)))
    }

    /// The rest of the name of each lib's package that is at or below `path`.
    pub fn packages_below(&self, path: &[String]) -> impl Iterator<Item = &'a [String]> {
        (self.modules[1..].iter()).filter_map(move |lib| lib.package.strip_prefix(path))
    }
}

/// Whether the rule adds an object whose keys are all written out, and none is `msg`.
fn lacks_message(rule: &Rule) -> bool {
    let is_other_key =
        |key: &Term| matches!(&key.kind, Kind::Constant(key) if *key != Value::from("msg"));
    rule.member
        && rule.branches.iter().all(|branch| match &branch.value.kind {
            Kind::Collection(Shape::Object, items) => items.iter().step_by(2).all(is_other_key),
            Kind::Constant(member @ Value::Object(_)) => member["msg"] == Value::Undefined,
            _ => false,
        })
}
