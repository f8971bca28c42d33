//! Finds the manifests below a folder.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    fs,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::{
    file::is_manifest,
    foreign::{Strictness, read_unless_foreign},
    origin::{Unreadable, is_stdin},
};

/// Tells whether to walk a folder or to list a file. The second argument is true for a folder.
pub type Filter<'a> = &'a mut dyn FnMut(&Path, bool) -> bool;

/// The files that a path stands for: itself, or the YAML and JSON files below a folder, sorted.
/// A hidden file, or one in a hidden folder, counts only if kubectl might apply something from it.
pub fn files_under(path: &Path) -> Vec<Result<PathBuf, Unreadable>> {
    let is_wanted = |(file, strictness): &(PathBuf, Strictness)| {
        let mut has_part = *strictness != Strictness::IfApplicable;
        if !has_part {
            read_unless_foreign(file, *strictness, &mut |_| has_part = true);
        }
        has_part
    };
    let found = list(path, &mut |_, _| true).into_iter();
    let found = found.filter(|it| it.as_ref().map_or(true, is_wanted));
    found.map(|it| it.map(|(file, _)| file)).collect()
}

/// The files that a path stands for, sorted, each with how strictly it should be read.
/// Symbolic links are followed, but each folder is walked once, on the path with the fewest links.
pub fn list(path: &Path, filter: Filter) -> Vec<Result<(PathBuf, Strictness), Unreadable>> {
    if is_stdin(path) || !path.is_dir() {
        return vec![Ok((path.to_owned(), Strictness::Always))];
    }
    let mut hidden = VecDeque::new();
    let visible = walk([path.to_owned()].into(), Some(&mut hidden), filter);
    let with = |strictness| move |file| (file, strictness);
    let visible = visible.into_iter();
    let mut found = BTreeMap::from_iter(
        visible.map(|(path, entry)| (path, entry.map(with(Strictness::IfManifest)))),
    );
    let hidden = walk(hidden, None, filter);
    if !hidden.is_empty() {
        // A mounted ConfigMap has a hidden second path to each file.
        let mut seen = HashSet::<_>::from_iter(found.keys().flat_map(fs::canonicalize));
        for (path, entry) in hidden {
            if path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                found.insert(path, entry.map(with(Strictness::IfApplicable)));
            }
        }
    }
    found.into_values().collect()
}

/// The files at and below `starts`. With `hidden`, names that start with a dot go there instead.
fn walk(
    mut starts: VecDeque<PathBuf>,
    mut hidden: Option<&mut VecDeque<PathBuf>>,
    filter: Filter,
) -> BTreeMap<PathBuf, Result<PathBuf, Unreadable>> {
    let mut walked = HashSet::new();
    // A folder without a real path cannot be listed either, which the walk then reports.
    let mut is_first_visit = |folder: &Path| {
        folder
            .canonicalize()
            .map_or(true, |real| walked.insert(real))
    };
    let mut found = BTreeMap::new();
    // WalkDir follows a link only where it starts, so each link waits here for a walk of its own.
    while let Some(start) = starts.pop_front() {
        if start.is_dir() && !is_first_visit(&start) {
            continue;
        }
        let is_wanted = |entry: &DirEntry| match (entry.file_name().as_encoded_bytes(), &mut hidden)
        {
            _ if entry.depth() == 0 => true,
            (b".git", _) => false,
            _ if !passes(entry, filter) => false,
            ([b'.', ..], Some(hidden)) => {
                hidden.push_back(entry.path().to_owned());
                false
            }
            _ => !entry.file_type().is_dir() || is_first_visit(entry.path()),
        };
        let walk = WalkDir::new(&start).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(is_wanted) {
            match entry {
                Ok(entry) if entry.depth() > 0 && entry.path_is_symlink() => {
                    starts.push_back(entry.into_path());
                }
                Ok(entry) if is_listed(entry.path()) && is_file(&entry) => {
                    found.insert(entry.path().to_owned(), Ok(entry.into_path()));
                }
                Ok(_) => {}
                Err(error) => {
                    let place = error.path().unwrap_or(&start);
                    found.insert(place.to_owned(), Err(Unreadable::file(place, &error)));
                }
            }
        }
    }
    found
}

/// Asks the filter only about what the walk would otherwise list, enter or report.
fn passes(entry: &DirEntry, filter: Filter) -> bool {
    let (path, is_link) = (entry.path(), entry.path_is_symlink());
    let is_folder = entry.file_type().is_dir() || (is_link && path.is_dir());
    let matters = is_folder || is_listed(path) || (is_link && !path.exists());
    !matters || filter(path, is_folder)
}

/// kustomize also reads a file of this name without an extension.
fn is_listed(path: &Path) -> bool {
    is_manifest(path) || path.ends_with("Kustomization")
}

fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_file() || (entry.path_is_symlink() && entry.path().is_file())
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// Makes the files and the links (`link -> target`), and lists what is found under `top`.
    fn walk(tree: &[impl AsRef<str>]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for line in tree.iter().map(AsRef::as_ref) {
            let (name, target) = line.split_once(" -> ").unwrap_or((line, ""));
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match target {
                "" if name.ends_with("tool.yaml") => fs::write(path, "jobs: []").unwrap(),
                "" if name.ends_with("twice.yaml") => fs::write(path, "a: 1\na: 2").unwrap(),
                "" if name.ends_with("kinds.yaml") => fs::write(path, "kind: A\nkind: B").unwrap(),
                "" if name.contains("._") => fs::write(path, b"\0\x05\x16\x07\xff").unwrap(),
                "" => fs::write(path, "{apiVersion: v1, kind: Pod}").unwrap(),
                _ => symlink(root.path().join(target), path).unwrap(),
            }
        }
        let top = root.path().join("top");
        let name = |path: &Path| path.strip_prefix(&top).unwrap().display().to_string();
        let describe = |found: Result<PathBuf, Unreadable>| match found {
            Ok(path) => name(&path),
            Err(error) => format!("unreadable {}", name(Path::new(&*error.origin.file))),
        };
        files_under(&top).into_iter().map(describe).collect()
    }

    #[test]
    fn links_are_followed_and_each_folder_is_walked_once() {
        let cases: [(&str, &[&str], &[&str]); 9] = [
            (
                "hidden files that hold objects",
                &[
                    "top/.a.yaml",
                    "top/.b/.c/x.yaml",
                    "top/.b/tool.yaml",
                    "top/.tool.yaml",
                    "top/.twice.yaml",
                    "top/.kinds.yaml",
                    "top/._tool.yaml.yml",
                    "top/tool.yaml",
                ],
                &[".a.yaml", ".b/.c/x.yaml", ".kinds.yaml", "tool.yaml"],
            ),
            (
                "sorted by name, level by level",
                &[
                    "top/b.yml",
                    "top/a.json",
                    "top/a/z.YAML",
                    "top/c.txt",
                    "top/.git/x.yaml",
                    "top/aa -> out",
                    "out/x.yaml",
                ],
                &["a/z.YAML", "a.json", "aa/x.yaml", "b.yml"],
            ),
            (
                "the real path wins",
                &["top/a -> top/z", "top/z/x.yaml"],
                &["z/x.yaml"],
            ),
            (
                "links to a folder and its parent",
                &[
                    "top/a -> out/in",
                    "top/b -> out",
                    "out/in/x.yaml",
                    "out/y.yaml",
                ],
                &["a/x.yaml", "b/y.yaml"],
            ),
            (
                "a loop",
                &["top/a/up -> top", "top/a/x.yaml"],
                &["a/x.yaml"],
            ),
            (
                "the top is a link",
                &["top -> out", "out/x.yaml"],
                &["x.yaml"],
            ),
            (
                "a mounted ConfigMap",
                &[
                    "top/..1/x.yaml",
                    "top/..1/in/y.yaml",
                    "top/..data -> top/..1",
                    "top/x.yaml -> top/..data/x.yaml",
                    "top/in -> top/..data/in",
                ],
                &["in/y.yaml", "x.yaml"],
            ),
            (
                "a link to a file",
                &["top/a.yaml", "top/b.yaml -> top/a.yaml"],
                &["a.yaml", "b.yaml"],
            ),
            (
                "broken links",
                &[
                    "top/a -> gone",
                    "top/b.yaml",
                    "top/c -> top/c",
                    "top/.#b.yaml -> gone",
                ],
                &["unreadable a", "b.yaml", "unreadable c"],
            ),
        ];
        for (name, tree, expected) in cases {
            assert_eq!(walk(tree), expected, "{name}");
        }
    }

    #[test]
    fn links_that_meet_again_do_not_multiply_the_walk() {
        // Each level has two links to the next, so a billion paths lead to the file.
        let mut tree = vec!["top -> 0".to_owned(), "30/x.yaml".to_owned()];
        for level in 0..30 {
            tree.extend(["a", "b"].map(|link| format!("{level}/{link} -> {}", level + 1)));
        }
        assert_eq!(walk(&tree), ["a/".repeat(30) + "x.yaml"]);
    }
}
