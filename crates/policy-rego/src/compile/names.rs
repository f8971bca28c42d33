//! What a name refers to: a variable, a rule, a package, a document or a builtin.

use regorus::Value;

use super::{
    catalog::{Callee, package},
    flatten::Flattener,
    narrowing,
};
use crate::{
    Error, Location,
    builtins::{self, internal},
    error::Result,
    steps::{Computation, GroupKind, Operand, Override, Root},
    syntax::{Kind, Term},
    value::Shape,
};

impl Flattener<'_> {
    /// The path below `data`, if `path` starts with `data`, an import or a rule of this package.
    fn data_path(&self, path: &[String]) -> Option<Vec<String>> {
        let (first, rest) = path.split_first()?;
        let own = [package(self.module), vec![first.clone()]].concat();
        let import = self
            .module
            .imports
            .iter()
            .rfind(|import| import.alias == *first);
        if let Some(import) = import {
            Some([&import.path[1..], rest].concat())
        } else if self.catalog.below(&own).next().is_some() {
            Some([&own, rest].concat())
        } else {
            (first == "data").then(|| rest.to_vec())
        }
    }

    /// Gatekeeper confines a policy to its libs and the inventory.
    fn check_data_access(&self, written: &[String], at: Location) -> Result<()> {
        match (written[0].as_str(), written.get(1).map(String::as_str)) {
            ("data", Some("inventory")) if !self.catalog.options.referential => {
                Err(Error::compile(
                    at,
                    "data.inventory cannot be read: referential rules are disabled",
                ))
            }
            ("data", Some("lib" | "inventory")) => Ok(()),
            ("data", _) => {
                let (path, allowed) = (
                    written.join("."),
                    "only data.lib and data.inventory can be read",
                );
                Err(Error::compile(
                    at,
                    format!("disallowed reference {path}: {allowed}"),
                ))
            }
            _ => Ok(()),
        }
    }

    fn unsupported(&mut self, at: Location, problem: String) {
        self.uses
            .unsupported
            .get_or_insert(Error::compile(at, problem));
    }

    pub fn callee(&mut self, path: &[String], at: Location) -> Result<Callee> {
        let name = path.join(".");
        self.check_data_access(path, at)?;
        if let Some(path) = self.data_path(path)
            && let Some((group, length)) = self.catalog.containing(&path)
            && length == path.len()
        {
            self.uses.groups.insert(group);
            return match self.catalog.groups[group].kind {
                GroupKind::Function(arity) => Ok(Callee::Rule { group, arity }),
                GroupKind::Single => Ok(Callee::Rule { group, arity: 0 }),
                _ => Err(Error::compile(at, format!("{name} is not a function"))),
            };
        }
        let builtin = builtins::find(&name);
        let builtin =
            builtin.ok_or_else(|| Error::compile(at, format!("undefined function {name}")))?;
        if self.catalog.options.disabled_builtins.contains(&name) {
            return Err(Error::compile(
                at,
                format!("the builtin {name} is disabled"),
            ));
        }
        if self.module.v1 && builtin.is_deprecated() {
            return Err(Error::compile(
                at,
                format!("the builtin {name} does not exist in Rego v1"),
            ));
        }
        if let Some(reason) = builtin.refusal() {
            self.unsupported(at, format!("the builtin {name} is not supported{reason}"));
        }
        if name == "external_data" && !self.catalog.has_providers {
            self.unsupported(
                at,
                format!("the builtin {name} needs --enable-external-data"),
            );
        }
        Ok(Callee::Builtin(builtin))
    }

    pub fn reference(&mut self, term: &Term) -> Result<Operand> {
        let (mut value, fields, keys) = match (term.split_path(), &term.kind) {
            (Some((path, keys)), _) => {
                let (root, fields) = self.root(&path, keys.first(), term.at)?;
                (root, fields, keys)
            }
            (None, Kind::Ref(root, keys)) => (self.term(root)?, Vec::new(), keys.as_slice()),
            (None, _) => return self.term(term),
        };
        for field in fields {
            value = self.index(value, Operand::Constant(Value::from(field)));
        }
        for key in keys {
            let key = self.term(key)?;
            value = self.index(value, key);
        }
        Ok(value)
    }

    /// The value that `path` starts from, and the fields to follow from there.
    fn root(
        &mut self,
        written: &[String],
        next_key: Option<&Term>,
        at: Location,
    ) -> Result<(Operand, Vec<String>)> {
        let (first, fields) = (&written[0], written[1..].to_vec());
        if let Some(variable) = self.scopes.declared(first) {
            return Ok((Operand::Variable(variable), fields));
        }
        let Some(path) = self.data_path(written) else {
            let root = match first.as_str() {
                "input" => self.compute(Computation::Load(Root::Input)),
                name => Operand::Variable(self.scopes.implicit(name)),
            };
            return Ok((root, fields));
        };
        self.check_data_access(written, at)?;
        if path.first().is_some_and(|first| first == "inventory") {
            self.uses.inventory = true;
            return Ok((
                self.compute(Computation::Load(Root::Inventory)),
                path[1..].to_vec(),
            ));
        }
        let Some((group, length)) = self.catalog.containing(&path) else {
            return Ok((self.package_document(&path)?, Vec::new()));
        };
        self.uses.groups.insert(group);
        let mut rule = self.compute(Computation::Load(Root::Rule(group)));
        match self.catalog.groups[group].kind {
            GroupKind::Function(_) => {
                let problem = format!("function {} is used without arguments", written.join("."));
                return Err(Error::compile(at, problem));
            }
            GroupKind::Set => {
                let is_whole_path = length == path.len();
                self.uses
                    .reads
                    .push((group, narrowing::read(next_key.filter(|_| is_whole_path))));
                // A set that is used whole can become part of a larger value.
                if is_whole_path && next_key.is_none() {
                    rule = self.builtin(&internal::WEIGH, vec![rule]);
                }
            }
            _ => {}
        }
        Ok((rule, path[length..].to_vec()))
    }

    /// The object made of all the defined rules below `path`.
    fn package_document(&mut self, path: &[String]) -> Result<Operand> {
        let catalog = self.catalog;
        let mut parts = Vec::new();
        let keys = |path: &[String]| {
            let keys: Vec<_> = path.iter().map(|key| Value::from(key.as_str())).collect();
            Operand::Constant(keys.into())
        };
        // A package is an object even without rules. An undefined rule in it makes it one.
        for rest in catalog.packages_below(path) {
            parts.push(keys(&[rest, &[String::new()]].concat()));
            parts.push(Operand::Constant(Value::new_array()));
        }
        for (group, rest) in catalog.below(path) {
            parts.push(keys(rest));
            parts.push(
                if matches!(catalog.groups[group].kind, GroupKind::Function(_)) {
                    Operand::Constant(Value::new_array())
                } else {
                    self.uses.groups.insert(group);
                    self.uses.reads.push((group, Vec::new()));
                    self.nested(Shape::Array, |this| {
                        let value = this.compute(Computation::Load(Root::Rule(group)));
                        Ok(this.yielding(value))
                    })?
                },
            );
        }
        if parts.is_empty() {
            // Undefined, as a reference and not as a failed call: `not` must cover it.
            return Ok(self.index(
                Operand::Constant(Value::new_object()),
                Operand::Constant(Value::Null),
            ));
        }
        Ok(self.builtin(
            &internal::PACKAGE,
            vec![Operand::Collection(Shape::Array, parts)],
        ))
    }

    pub fn with(&mut self, target: &Term, value: &Term) -> Result<Option<Override>> {
        let at = target.at;
        self.uses.first_override.get_or_insert(at);
        let invalid = || Error::compile(at, "`with` must target input, data or a function");
        let written = target.path().ok_or_else(invalid)?;
        self.check_data_access(&written, at)?;
        let (root, path) = match self.data_path(&written) {
            None if written[0] == "input" => (Some(Root::Input), written[1..].to_vec()),
            None => (
                builtins::find(&written.join("."))
                    .map(|_| None)
                    .ok_or_else(invalid)?,
                Vec::new(),
            ),
            Some(path) if path[0] == "inventory" => (Some(Root::Inventory), path[1..].to_vec()),
            Some(path) => {
                let rule = self.catalog.containing(&path).filter(|(group, length)| {
                    *length == path.len()
                        && !matches!(self.catalog.groups[*group].kind, GroupKind::Function(_))
                });
                (rule.map(|(group, _)| Root::Rule(group)), Vec::new())
            }
        };
        let Some(root) = root else {
            let problem =
                "is not supported: only input, data.inventory and whole rules can be replaced";
            self.unsupported(at, format!("`with {}` {problem}", written.join(".")));
            return Ok(None);
        };
        let value = self.term(value)?;
        Ok(Some(Override {
            root,
            path,
            value: self.compute(Computation::Hold(value)),
        }))
    }
}
