//! Leaves out the documents that only repeat another.

use std::collections::{HashMap, HashSet};

use audit_core::Role;
use foldhash::fast::RandomState;

use crate::once::NamedObject;

/// Documents of one name that differ all stay, as any of them may be the one applied. So do equal
/// ones of different charts or overlays, as all but one would otherwise look clean.
pub fn remove(objects: &mut Vec<NamedObject>) {
    if objects.iter().any(|it| deployed_folder(it).is_some()) {
        remove_unchanged_by_releases(objects);
    }
    let mut seen = HashSet::with_hasher(RandomState::default());
    objects.retain(|it| seen.insert((it.raw.json.clone(), rendering(it))));
}

/// A release adds nothing by deploying an object just as its folder yields it alone.
fn remove_unchanged_by_releases(objects: &mut Vec<NamedObject>) {
    let key = |NamedObject { raw, .. }: &NamedObject| {
        let file = raw.origin.as_ref().map(|it| it.file.clone());
        (raw.json.clone(), file)
    };
    let mut alone = HashMap::<_, Vec<_>, RandomState>::default();
    for object in objects.iter() {
        if deployed_folder(object).is_none() && object.raw.role != Role::Context {
            alone
                .entry(key(object))
                .or_default()
                .push(rendering(object));
        }
    }
    objects.retain(|object| {
        let Some(folder) = deployed_folder(object) else {
            return true;
        };
        let mut renderings = alone.get(&key(object)).into_iter().flatten();
        !renderings.any(|it| it.as_ref().is_none_or(|name| is_of(name, folder)))
    });
}

/// Whether a rendering is of this folder, with any values, or of a folder in it.
fn is_of(rendering: &str, folder: &str) -> bool {
    let rest = rendering.strip_prefix(folder);
    rest.is_some_and(|it| it.is_empty() || it.starts_with('/') || it.starts_with(" with "))
}

fn rendering(object: &NamedObject) -> Option<String> {
    Some(object.raw.origin.as_ref()?.rendered_from()?.to_owned())
}

fn deployed_folder(object: &NamedObject) -> Option<&str> {
    object.raw.origin.as_ref()?.deployed_folder()
}
