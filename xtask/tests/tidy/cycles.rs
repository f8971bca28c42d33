//! Modules that import each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::modules::{Import, Modules};

#[derive(Clone, Copy)]
pub enum Level {
    /// Any two files, and any two modules of one parent with all that is below them.
    Files,
    /// Only the modules at the top of the crate, with all that is below them.
    TopModules,
}

/// For each module, the modules that it imports and the imports that say so.
type Graph<'a> = BTreeMap<&'a [String], BTreeMap<&'a [String], Vec<&'a Import>>>;

/// Describes the shortest cycle through each module of the crate whose code is in `source`.
pub fn find(source: &Path, level: Level) -> Result<Vec<String>> {
    let mut roots = Vec::from(["lib.rs", "main.rs"].map(|name| source.join(name)));
    roots.retain(|root| root.is_file());
    ensure!(
        !roots.is_empty(),
        "there is no crate in {}",
        source.display()
    );
    let mut found = BTreeSet::new();
    for root in roots {
        let imports = Modules::read(&root)?.imports();
        let (mut files, mut siblings) = (Graph::new(), Graph::new());
        for import in &imports {
            let Import { from, to, .. } = import;
            let fork = from.iter().zip(to).position(|(a, b)| a != b);
            if let Level::Files = level {
                link(&mut files, from, to, import);
            }
            if let (Some(fork), Level::Files) | (Some(fork @ 0), Level::TopModules) = (fork, level)
            {
                link(&mut siblings, &from[..=fork], &to[..=fork], import);
            }
        }
        for graph in [files, siblings] {
            let cycles = graph
                .keys()
                .filter_map(|start| shortest_cycle(&graph, start));
            found.extend(cycles.map(|cycle| describe(&graph, cycle)));
        }
    }
    Ok(Vec::from_iter(found))
}

fn link<'a>(graph: &mut Graph<'a>, from: &'a [String], to: &'a [String], import: &'a Import) {
    graph
        .entry(from)
        .or_default()
        .entry(to)
        .or_default()
        .push(import);
}

fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a [String]) -> Option<Vec<&'a [String]>> {
    let (mut routes, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(route) = routes.pop_front() {
        for &next in graph
            .get(route.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

/// The cycle on one line, and below it the items of each step.
fn describe(graph: &Graph, mut cycle: Vec<&[String]>) -> String {
    let name = |module: &[String]| match module {
        [] => "crate".to_owned(),
        _ => module.join("::"),
    };
    // Each module of a cycle finds it, and all have to describe it alike.
    let first = (0..cycle.len()).min_by_key(|&index| cycle[index]);
    cycle.rotate_left(first.unwrap_or(0));
    cycle.push(cycle[0]);
    let mut text = Vec::from_iter(cycle.iter().map(|module| name(module))).join(" -> ");
    for step in cycle.windows(2) {
        let mut items = BTreeMap::<_, BTreeSet<_>>::new();
        for import in &graph[step[0]][step[1]] {
            items
                .entry(name(&import.from))
                .or_default()
                .insert(import.item.as_str());
        }
        for (user, items) in items {
            text += &format!("\n    {user} uses {}", Vec::from_iter(items).join(", "));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    type Files<'a> = &'a [(&'a str, &'a str)];

    fn cycles_in(files: Files, level: Level) -> Result<Vec<String>> {
        let source = tempfile::tempdir()?;
        for (name, code) in files {
            let path = source.path().join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, code)?;
        }
        find(source.path(), level)
    }

    #[test]
    fn a_cycle_is_named_with_its_items() -> Result<()> {
        let files = [
            (
                "lib.rs",
                "mod a; mod b; mod c; mod d; pub use c::C as Renamed;",
            ),
            ("a.rs", "use crate::b::{B, make}; pub struct A;"),
            ("b.rs", "pub struct B(crate::Renamed); pub fn make() {}"),
            ("c.rs", "pub struct C(super::a::A);"),
            ("d.rs", "use crate::a::A;"),
        ];
        assert_eq!(
            cycles_in(&files, Level::Files)?,
            ["a -> b -> c -> a\n    a uses b::B, b::make\n    b uses c::C\n    c uses a::A"]
        );
        Ok(())
    }

    #[test]
    fn each_way_to_name_an_item_counts_but_no_re_export_or_test() -> Result<()> {
        let cases = [
            (true, "use crate::a::A;"),
            (true, "use crate::A;"),
            (
                true,
                "use crate::{a::{self as other}}; fn f() { other::run() }",
            ),
            (true, "use crate::*; fn f() -> Vec<A> {}"),
            (true, "use crate::a::*; fn f() { let run = run(); }"),
            (true, "fn f() { use super::a::run; }"),
            (true, "fn f() { vec![crate::a::A::new()]; }"),
            (true, "#[arg(value_parser = crate::a::run)] struct S;"),
            (true, "mod inner { use super::super::A; }"),
            (true, "pub use crate::A; fn f(_: A) {}"),
            (false, "pub use crate::A;"),
            (false, "pub(crate) use crate::a::*;"),
            (false, "use crate::a;"),
            (
                false,
                "use crate::a::*; fn f(run: u8) { g(run); m!(x.run()); }",
            ),
            (false, "use crate::*; use other::A; fn f(_: A) {}"),
            (false, "#[cfg(test)] use crate::A;"),
            (false, "#[cfg(test)] mod tests;"),
            (false, "impl B { #[cfg(test)] fn f(_: crate::A) {} }"),
        ];
        for (is_cycle, code) in cases {
            let files = [
                ("lib.rs", "mod a; mod b; pub use a::*; pub use b::*;"),
                ("a.rs", "pub struct A(crate::B); pub fn run() {}"),
                ("b.rs", &format!("pub struct B; {code}")),
            ];
            assert_eq!(
                cycles_in(&files, Level::Files)?.len(),
                usize::from(is_cycle),
                "{code}"
            );
        }
        Ok(())
    }

    #[test]
    fn parents_and_folders_count_by_the_level() -> Result<()> {
        let parent_and_child = [
            ("main.rs", "mod a;"),
            ("a/mod.rs", "mod x; struct A(x::X);"),
            ("a/x.rs", "pub struct X(super::A);"),
        ];
        // No file of these is in a cycle.
        let folders = [
            ("lib.rs", "mod a; mod b;"),
            ("a.rs", "pub mod x; pub struct A(crate::b::B);"),
            ("a/x.rs", "pub struct X;"),
            ("b/mod.rs", "mod y; pub struct B;"),
            ("b/y.rs", "use crate::a::x::X;"),
        ];
        let cases: [(Files, Level, &[&str]); 4] = [
            (&parent_and_child, Level::Files, &["a -> a::x -> a"]),
            (&parent_and_child, Level::TopModules, &[]),
            (&folders, Level::Files, &["a -> b -> a"]),
            (&folders, Level::TopModules, &["a -> b -> a"]),
        ];
        for (files, level, expected) in cases {
            let cycles = cycles_in(files, level)?;
            let first_lines = Vec::from_iter(cycles.iter().filter_map(|text| text.lines().next()));
            assert_eq!(first_lines, expected, "{files:?}");
        }
        Ok(())
    }
}
