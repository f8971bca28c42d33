//! A Markdown file, reduced to what the tests check.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::{DirEntry, WalkDir};

pub struct Page {
    /// The path from the repository's root.
    pub path: PathBuf,
    pub anchors: BTreeSet<String>,
    /// The destinations of links and images.
    pub links: Vec<Located>,
    /// The contents of the fenced blocks that are marked `console`.
    pub console_blocks: Vec<Located>,
}

/// A piece of a page, and the line on which it starts.
pub struct Located {
    pub line: usize,
    pub text: String,
}

impl Page {
    pub fn parse(path: impl Into<PathBuf>, markdown: &str) -> Self {
        let mut page = Self {
            path: path.into(),
            anchors: BTreeSet::new(),
            links: Vec::new(),
            console_blocks: Vec::new(),
        };
        let mut text = String::new();
        let mut console_line = None;
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    let (line, text) = (line(), dest_url.into_string());
                    page.links.push(Located { line, text });
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                    console_line = (&*language == "console").then(|| line() + 1);
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    if let Some(line) = console_line.take() {
                        let text = text.clone();
                        page.console_blocks.push(Located { line, text });
                    }
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Text(part) | Event::Code(part) => text += &part,
                _ => {}
            }
        }
        page
    }

    /// Adds the anchor that GitHub gives a heading. GitHub numbers a heading that is repeated.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let (mut anchor, mut repeats) = (name.clone(), 0);
        while !self.anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{name}-{repeats}");
        }
    }
}

/// Reads every Markdown file of the repository, in the order of their paths.
pub fn read_all(root: &Path) -> Result<Vec<Page>> {
    let is_ours = |entry: &DirEntry| {
        let name = entry.file_name();
        ![".git", "node_modules", "target"]
            .iter()
            .any(|it| name == *it)
    };
    let mut pages = Vec::new();
    let entries = WalkDir::new(root).min_depth(1).sort_by_file_name();
    for entry in entries.into_iter().filter_entry(is_ours) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "md") {
            let markdown = fs::read_to_string(&path)
                .with_context(|| format!("could not read {}", path.display()))?;
            pages.push(Page::parse(path.strip_prefix(root)?, &markdown));
        }
    }
    Ok(pages)
}
