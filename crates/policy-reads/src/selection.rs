//! A set of paths into JSON.

use flotilla_text::is_same;

/// How much of the value at a path is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// That it exists, and its type. A string is blanked.
    #[default]
    Outline,
    /// Also a string's text.
    Text,
    /// Everything below it.
    Whole,
}

/// The parts of a value that are kept. The default keeps its outline alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    detail: Detail,
    /// Sorted. Each covers `each`, so a lookup needs only one of the two.
    fields: Vec<(Box<str>, Selection)>,
    /// Has the [`bit`] of each name in `fields`, which rules out most other keys without a search.
    names: u64,
    /// Every item of an array, and every field of an object.
    each: Option<Box<Selection>>,
}

impl Selection {
    /// Keeps everything.
    pub const fn whole() -> Self {
        Self {
            detail: Detail::Whole,
            fields: Vec::new(),
            names: 0,
            each: None,
        }
    }

    /// How much of the value itself is kept.
    #[inline]
    pub fn detail(&self) -> Detail {
        self.detail
    }

    /// What is kept of an object's field, if anything.
    #[inline(always)]
    pub fn field(&self, key: impl AsRef<[u8]>) -> Option<&Self> {
        let key = key.as_ref();
        if self.names & bit(key) == 0 {
            return self.item();
        }
        let named = self
            .fields
            .iter()
            .find(|(name, _)| is_same(name.as_bytes(), key));
        named.map(|(_, field)| field).or_else(|| self.item())
    }

    /// What is kept of each item of an array, if anything.
    #[inline]
    pub fn item(&self) -> Option<&Self> {
        match self.detail {
            Detail::Whole => Some(self),
            _ => self.each.as_deref(),
        }
    }

    /// What is kept at the end of a path of fields, if anything.
    pub fn at(&self, path: &[impl AsRef<str>]) -> Option<&Self> {
        path.iter()
            .try_fold(self, |parent, key| parent.field(key.as_ref()))
    }

    /// The fields that are asked for by name.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(name, _)| &**name)
    }

    /// What is kept of some field or other, if anything.
    pub fn any_field(&self) -> Option<Self> {
        let mut parts = self.fields.iter().map(|(_, part)| part).chain(self.item());
        let mut all = parts.next()?.clone();
        parts.for_each(|part| all.merge(part));
        Some(all)
    }

    /// Also keeps the value at `path`, in which `None` stands for every item or field.
    pub fn add(&mut self, path: &[Option<&str>], detail: Detail) {
        let leaf = Self {
            detail,
            ..Self::default()
        };
        self.merge(&path.iter().rfold(leaf, |part, key| part.under(*key)));
    }

    /// This selection, one level down.
    pub fn under(self, key: Option<&str>) -> Self {
        let mut parent = Self::default();
        match key {
            Some(key) => parent.insert(0, key, self),
            None => parent.each = Some(Box::new(self)),
        }
        parent
    }

    /// Forgets that the field at `path` was asked for by name.
    pub fn remove(&mut self, path: &[&str]) {
        let Some((key, rest)) = path.split_first() else {
            return;
        };
        match self.position(key) {
            Ok(index) if rest.is_empty() => {
                self.fields.remove(index);
                let bits = self.fields.iter().map(|(name, _)| bit(name.as_bytes()));
                self.names = bits.fold(0, |all, one| all | one);
            }
            Ok(index) => self.fields[index].1.remove(rest),
            Err(_) => {}
        }
    }

    /// Also keeps what `other` keeps.
    pub fn merge(&mut self, other: &Self) {
        self.detail = self.detail.max(other.detail);
        if self.detail == Detail::Whole {
            *self = Self::whole();
            return;
        }
        for (key, _) in &other.fields {
            if let Err(index) = self.position(key) {
                let inherited = self.each.as_deref().cloned().unwrap_or_default();
                self.insert(index, key, inherited);
            }
        }
        for (key, field) in &mut self.fields {
            if let Some(theirs) = other.field(&**key) {
                field.merge(theirs);
            }
        }
        if let Some(theirs) = &other.each {
            self.each.get_or_insert_default().merge(theirs);
        }
    }

    /// Whether it keeps all that `other` keeps.
    pub fn covers(&self, other: &Self) -> bool {
        let covers = |ours: Option<&Self>, theirs: Option<&Self>| {
            theirs.is_none_or(|theirs| ours.is_some_and(|ours| ours.covers(theirs)))
        };
        self.detail == Detail::Whole
            || (self.detail >= other.detail
                && covers(self.item(), other.item())
                && (other.fields.iter())
                    .all(|(key, theirs)| covers(self.field(&**key), Some(theirs))))
    }

    /// Its paths, such as `spec.containers.*.image`. `?` ends one of which only the outline is kept.
    pub fn paths(&self) -> Vec<String> {
        let named = self.fields.iter().map(|(key, part)| (&**key, part));
        let parts = named.chain(self.each.as_deref().map(|part| ("*", part)));
        let below = |(key, part): (&str, &Self)| match part.paths() {
            none if none.is_empty() && part.detail == Detail::Outline => vec![format!("{key}?")],
            none if none.is_empty() => vec![key.to_owned()],
            paths => paths.iter().map(|path| format!("{key}.{path}")).collect(),
        };
        parts.flat_map(below).collect()
    }

    pub(crate) fn size(&self) -> usize {
        let fields = self.fields.iter().map(|(_, field)| field);
        let parts = fields.chain(self.each.as_deref());
        1 + parts.map(Self::size).sum::<usize>()
    }

    fn insert(&mut self, index: usize, key: &str, field: Self) {
        self.names |= bit(key.as_bytes());
        self.fields.insert(index, (key.into(), field));
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.fields.binary_search_by(|(name, _)| (**name).cmp(key))
    }
}

/// One of 64 bits, chosen by what is quickest to tell about a key.
#[inline]
fn bit(key: &[u8]) -> u64 {
    let first = key.first().copied().unwrap_or_default();
    1 << ((key.len() * 7 + usize::from(first)) % 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(paths: &str) -> Selection {
        let mut selection = Selection::default();
        for path in paths.split_whitespace() {
            let (path, detail) = match path.strip_suffix('?') {
                Some(path) => (path, Detail::Outline),
                None => (path, Detail::Whole),
            };
            let keys = path.split('.').map(|key| (key != "*").then_some(key));
            selection.add(&keys.collect::<Vec<_>>(), detail);
        }
        selection
    }

    #[test]
    fn a_named_field_also_keeps_what_every_field_keeps() {
        for paths in ["a.x *.y", "*.y a.x"] {
            assert_eq!(of(paths).paths(), ["a.x", "a.y", "*.y"]);
        }
        assert_eq!(of("a.b.c a a.d?").paths(), ["a"]);
    }

    #[test]
    fn a_removed_field_leaves_no_trace() {
        let mut selection = of("a.name a.namespace a.uid");
        selection.remove(&["a", "name"]);
        assert_eq!(selection, of("a.namespace a.uid"));
        assert!(selection.at(&["a", "uid"]).is_some());
    }

    #[test]
    fn covering() {
        let cases = [
            ("a", "a.b.*.c", true),
            ("a.b", "a", false),
            ("*.b", "a.b", true),
            ("a.b", "*.b", false),
            ("a?", "a", false),
            ("a.b", "a?", true),
            ("a", "b?", false),
        ];
        for (wide, narrow, expected) in cases {
            assert_eq!(of(wide).covers(&of(narrow)), expected, "{wide} / {narrow}");
        }
    }
}
