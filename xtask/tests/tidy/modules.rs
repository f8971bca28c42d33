//! A crate's modules, and the file that defines each item that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::Item;
use syn::visit::Visit;

use crate::paths::{Paths, Segments, is_for_tests};

/// One file's use of an item of another. A file is named by the path of its module.
pub struct Import {
    pub from: Segments,
    pub to: Segments,
    /// The item's path where it is defined, such as `report::Row`.
    pub item: String,
}

struct Module {
    /// The module of the file that this one is written in, which differs for `mod name { ... }`.
    file: Segments,
    items: BTreeSet<String>,
    paths: Paths,
}

/// What a path stands for.
enum Target {
    Module(Segments),
    Item(Segments, String),
}

/// The modules of one library or binary, by their paths.
#[derive(Default)]
pub struct Modules(BTreeMap<Segments, Module>);

impl Modules {
    /// Reads `lib.rs` or `main.rs` and all below it, apart from the tests.
    pub fn read(root: &Path) -> Result<Self> {
        let mut modules = Self::default();
        let folder = root.parent().context("a file has a folder")?;
        modules.add(folder, &[], &[], &parse(root)?)?;
        Ok(modules)
    }

    fn add(
        &mut self,
        source: &Path,
        path: &[String],
        file: &[String],
        items: &[Item],
    ) -> Result<()> {
        let (mut names, mut paths) = (BTreeSet::new(), Paths::default());
        for item in items {
            let (attributes, name) = attributes_and_name(item);
            if is_for_tests(attributes) {
                continue;
            }
            let Item::Mod(child) = item else {
                names.extend(name.map(ToString::to_string));
                paths.visit_item(item);
                continue;
            };
            let path = [path, &[child.ident.to_string()]].concat();
            match &child.content {
                Some((_, items)) => self.add(source, &path, file, items)?,
                None => self.add(source, &path, &path, &parse(&file_of(source, &path))?)?,
            }
        }
        let module = Module {
            file: file.to_vec(),
            items: names,
            paths,
        };
        self.0.insert(path.to_vec(), module);
        Ok(())
    }

    pub fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (scope, module) in &self.0 {
            for path in &module.paths.named {
                for target in self.resolve(scope, path, &mut Vec::new()) {
                    // Naming a module imports nothing yet: it may hold only re-exports.
                    if let Target::Item(owner, name) = target
                        && self.0[&owner].file != module.file
                    {
                        imports.push(Import {
                            from: module.file.clone(),
                            to: self.0[&owner].file.clone(),
                            item: [owner, vec![name]].concat().join("::"),
                        });
                    }
                }
            }
        }
        imports
    }

    /// What a path stands for in `scope`. That is nothing if it leaves the crate, and can be two
    /// things, as a module and a function may share a name.
    fn resolve(
        &self,
        scope: &[String],
        path: &[String],
        pending: &mut Vec<Segments>,
    ) -> Vec<Target> {
        let mut targets = vec![Target::Module(scope.to_vec())];
        for segment in path {
            let module = targets.iter().find_map(|target| match target {
                Target::Module(module) => Some(module.clone()),
                Target::Item(..) => None,
            });
            // The rest of the path is a variant or an associated item.
            let Some(mut module) = module else { break };
            targets = match segment.as_str() {
                "crate" => vec![Target::Module(Vec::new())],
                "self" => vec![Target::Module(module)],
                "super" => Vec::from_iter(module.pop().map(|_| Target::Module(module))),
                name => self.look_up(&module, name, pending),
            };
        }
        targets
    }

    /// What a name stands for in `scope`. `pending` has the look-ups under way, as globs can loop.
    fn look_up(&self, scope: &[String], name: &str, pending: &mut Vec<Segments>) -> Vec<Target> {
        let (module, full) = (&self.0[scope], [scope, &[name.to_owned()]].concat());
        let mut targets = Vec::new();
        if self.0.contains_key(&full) {
            targets.push(Target::Module(full.clone()));
        }
        if module.items.contains(name) {
            targets.push(Target::Item(scope.to_vec(), name.to_owned()));
        }
        if pending.contains(&full) {
            return targets;
        }
        pending.push(full);
        let uses = |name| {
            module
                .paths
                .uses
                .iter()
                .filter(move |leaf| leaf.name.as_deref() == name)
        };
        for leaf in uses(Some(name)) {
            targets.extend(self.resolve(scope, &leaf.path, pending));
        }
        if targets.is_empty() && uses(Some(name)).next().is_none() {
            for glob in uses(None) {
                for target in self.resolve(scope, &glob.path, pending) {
                    if let Target::Module(other) = target {
                        targets.extend(self.look_up(&other, name, pending));
                    }
                }
            }
        }
        pending.pop();
        targets
    }
}

fn file_of(source: &Path, module: &[String]) -> PathBuf {
    let folder = source.join(module.join("/"));
    let file = folder.with_extension("rs");
    if file.is_file() {
        file
    } else {
        folder.join("mod.rs")
    }
}

fn parse(file: &Path) -> Result<Vec<Item>> {
    let parse = || anyhow::Ok(syn::parse_file(&fs::read_to_string(file)?)?.items);
    parse().with_context(|| format!("could not read {}", file.display()))
}

fn attributes_and_name(item: &Item) -> (&[syn::Attribute], Option<&syn::Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Union(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}
