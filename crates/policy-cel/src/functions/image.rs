//! Kyverno's library for the names of images. It asks no registry.

use crate::budget::Budget;
use crate::fault::{Fault, Result};
use crate::kind::Kind::{Bool, Image, Str};
use crate::overload::{Overload, global, method};
use crate::value::Value;

const DOCKER_HUB: &str = "index.docker.io";

#[rustfmt::skip]
pub(super) const OVERLOADS: &[Overload] = &[
    global("image", &[Str], Image, image),
    global("parseImageReference", &[Str], Image, image),
    global("isImage", &[Str], Bool, |_, a| Ok(Parts::of(a[0].str()?).is_ok().into())),
    method("registry", &[Image], Str, |_, a| Ok(parts(a)?.registry.into())),
    method("repository", &[Image], Str, |b, a| match parts(a)? {
        Parts { registry: DOCKER_HUB, path, .. } if !path.contains('/') => b.concat(["library/", path].into_iter()),
        Parts { path, .. } => Ok(path.into()),
    }),
    method("tag", &[Image], Str, |_, a| Ok(parts(a)?.tag.into())),
    method("digest", &[Image], Str, |_, a| Ok(parts(a)?.digest.into())),
    method("containsDigest", &[Image], Bool, |_, a| Ok((!parts(a)?.digest.is_empty()).into())),
    method("identifier", &[Image], Str, |_, a| match parts(a)? {
        Parts { digest: "", tag, .. } => Ok(tag.into()),
        Parts { digest, .. } => Ok(digest.into()),
    }),
];

struct Parts<'a> {
    registry: &'a str,
    path: &'a str,
    /// Empty where there is a digest.
    tag: &'a str,
    digest: &'a str,
}

fn image<'a>(_: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let text = args[0].str()?;
    Parts::of(text).map(|_| Value::Image(text))
}

fn parts<'a>(args: &[Value<'a>]) -> Result<Parts<'a>> {
    Parts::of(args[0].image()?)
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Result<Self> {
        let (name, digest) = text.split_once('@').unzip();
        let name = name.unwrap_or(text);
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.unwrap_or((name, "latest"));
        let (registry, path) = match name.split_once('/') {
            Some(("docker.io", path)) => (DOCKER_HUB, path),
            Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
            _ => (DOCKER_HUB, name),
        };
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let is_hash = |hex: &str| hex.len() == 64 && hex.bytes().all(|b| b.is_ascii_hexdigit());
        let is_valid = (2..=255).contains(&path.len())
            && (path.chars()).all(|c| c == '/' || is_word(c) && !c.is_ascii_uppercase())
            && (1..=128).contains(&tag.len())
            && tag.chars().all(is_word)
            && digest.is_none_or(|digest| digest.strip_prefix("sha256:").is_some_and(is_hash));
        if !is_valid {
            return Err(Fault::new(format!("could not parse reference: {text}")));
        }
        Ok(Self {
            registry,
            path,
            tag: if digest.is_some() { "" } else { tag },
            digest: digest.unwrap_or_default(),
        })
    }
}
