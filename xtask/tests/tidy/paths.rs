//! The paths that an item's code names.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

pub type Segments = Vec<String>;

/// One leaf of a `use`.
pub struct Use {
    /// The name that it brings into scope, or `None` for a glob.
    pub name: Option<String>,
    pub path: Segments,
}

/// What a module's code names. A `use` in a function counts for the whole module.
#[derive(Default)]
pub struct Paths {
    pub uses: Vec<Use>,
    /// Every path in the code, and those of the `use`s that are no re-exports.
    pub named: BTreeSet<Segments>,
    /// The variables of the current function, which hide items of the same name.
    variables: BTreeSet<String>,
}

pub fn is_for_tests(attributes: &[Attribute]) -> bool {
    let is_cfg_test =
        |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string() == "test";
    attributes
        .iter()
        .any(|attribute| attribute.meta.require_list().is_ok_and(is_cfg_test))
}

impl Paths {
    fn add(&mut self, path: Segments) {
        if !matches!(&path[..], [name] if self.variables.contains(name)) {
            self.named.insert(path);
        }
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_re_export: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_re_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_re_export);
                }
                return;
            }
            UseTree::Name(leaf) => (Some(&leaf.ident), None),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(leaf.rename.to_string())),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(last.filter(|last| *last != "self").map(ToString::to_string));
        if !is_re_export {
            self.named.insert(path.clone());
        }
        let name = last.and(alias.or_else(|| path.last().cloned()));
        self.uses.push(Use { name, path });
    }

    /// Finds paths among the arguments of a macro or an attribute, which syn leaves unparsed.
    fn scan(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident, Punct};
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, after @ ..] = rest {
            rest = after;
            match first {
                Group(group) => self.scan(group.stream()),
                // A field or a method follows a dot.
                Punct(dot) if dot.as_char() == '.' && matches!(rest, [Ident(_), ..]) => {
                    rest = &rest[1..]
                }
                Ident(name) => {
                    let mut path = vec![name.to_string()];
                    while let [Punct(a), Punct(b), Ident(name), after @ ..] = rest
                        && [a.as_char(), b.as_char()] == [':', ':']
                    {
                        path.push(name.to_string());
                        rest = after;
                    }
                    // A lone word in lower case that is not called is a key or a variable.
                    let is_called = matches!(rest, [Group(_), ..]);
                    if path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase) {
                        self.add(path);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_re_export = !matches!(item.vis, syn::Visibility::Inherited);
        self.add_use(&item.tree, Vec::new(), is_re_export);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.scan(list.tokens.clone());
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_for_tests(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.variables.clear();
        visit::visit_signature(self, signature);
    }

    /// The value comes first, as `let check = check()` still names the function.
    fn visit_local(&mut self, local: &syn::Local) {
        if let Some(value) = &local.init {
            self.visit_local_init(value);
        }
        self.visit_pat(&local.pat);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with(char::is_uppercase) {
            self.add(vec![name]);
        } else {
            self.variables.insert(name);
        }
        visit::visit_pat_ident(self, pattern);
    }
}
