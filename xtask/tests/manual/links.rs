//! Every relative link resolves, and the index links to every page.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use testbed::{Scratch, workspace_root};

use crate::page::{self, Page};

const INDEX: &str = "docs/README.md";

/// The path from the repository's root and the anchor that a link names. A URL has neither.
fn destination<'a>(page: &Page, link: &'a str) -> Option<(PathBuf, Option<&'a str>)> {
    if link.contains(':') {
        return None;
    }
    let (file, anchor) = match link.split_once('#') {
        Some((file, anchor)) => (file, Some(anchor)),
        None => (link, None),
    };
    let mut path = page.path.clone();
    if !file.is_empty() {
        path.pop();
    }
    for part in Path::new(file).components() {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else if part != Component::CurDir {
            path.push(part);
        }
    }
    Some((path, anchor))
}

fn broken_links(root: &Path, pages: &[Page]) -> Vec<String> {
    let mut broken = Vec::new();
    for page in pages {
        for link in &page.links {
            let Some((path, anchor)) = destination(page, &link.text) else {
                continue;
            };
            let has = |anchor| {
                let mut pages = pages.iter();
                pages.any(|page| page.path == path && page.anchors.contains(anchor))
            };
            let problem = if path.is_absolute() || path.starts_with("..") {
                "leaves the repository"
            } else if !root.join(&path).exists() {
                "names no file"
            } else if !anchor.is_none_or(has) {
                "names no heading"
            } else {
                continue;
            };
            let place = page.path.display();
            broken.push(format!("{place}:{}: {} {problem}", link.line, link.text));
        }
    }
    broken
}

fn missing_from_index(pages: &[Page]) -> Vec<&Path> {
    let mut listed = vec![PathBuf::from(INDEX)];
    for index in pages.iter().filter(|page| page.path == Path::new(INDEX)) {
        let links = index.links.iter();
        listed.extend(links.filter_map(|link| Some(destination(index, &link.text)?.0)));
    }
    pages
        .iter()
        .filter(|page| page.path.starts_with("docs") && !listed.contains(&page.path))
        .map(|page| page.path.as_path())
        .collect()
}

#[test]
fn every_link_resolves() -> Result<()> {
    let broken = broken_links(workspace_root(), &page::read_all(workspace_root())?);
    assert!(broken.is_empty(), "\n{}", broken.join("\n"));
    Ok(())
}

#[test]
fn the_index_links_to_every_page() -> Result<()> {
    let pages = page::read_all(workspace_root())?;
    assert!(pages.iter().any(|page| page.path == Path::new(INDEX)));
    let missing = missing_from_index(&pages);
    assert!(missing.is_empty(), "{INDEX} lacks {missing:#?}");
    Ok(())
}

#[test]
fn broken_links_and_unlisted_pages_are_found() -> Result<()> {
    let root = Scratch::new()?;
    let index = "# Top\n\
        [a](guides/a.md#the---all-flag-1) [b](#top) [c](https://example.com/) [d](./guides)\n\
        [e](guides/a.md#top)\n\
        ![f](f.png)\n\
        [g](../../g.md) `[h](h.md)`\n";
    let guide = "# The `--all` flag!\n# The `--all` flag\n[up](../README.md#top) [b](../b.md)\n";
    root.write(INDEX, index)?;
    root.write("docs/guides/a.md", guide)?;
    root.write("docs/b.md", "| A table |\n|---|\n| [gone](#gone) |\n")?;

    let pages = page::read_all(root.path())?;
    assert_eq!(
        broken_links(root.path(), &pages),
        [
            "docs/README.md:3: guides/a.md#top names no heading",
            "docs/README.md:4: f.png names no file",
            "docs/README.md:5: ../../g.md leaves the repository",
            "docs/b.md:3: #gone names no heading",
        ]
    );
    assert_eq!(missing_from_index(&pages), [Path::new("docs/b.md")]);
    Ok(())
}
