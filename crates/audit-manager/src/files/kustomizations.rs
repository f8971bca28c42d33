//! Finds Kustomizations that change objects but were not rendered, as they came on standard input or
//! in a file of another name than kustomize reads.

use audit_core::{Gap, Reason};

use crate::once::NamedObject;

const INERT_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "sortOptions"];

pub fn gaps(objects: &[NamedObject]) -> impl Iterator<Item = Gap> {
    let found = objects
        .iter()
        .filter(|it| it.name.gvk.group == "kustomize.config.k8s.io");
    found.filter_map(|object| {
        let value = object.parse().ok()?;
        // A path that leaves the folder, or a URL, may lead to files that were not named.
        let is_outside = |path: &str| {
            path.contains("..")
                || path.contains(':')
                || path.starts_with('/')
                || path.contains(".com/")
        };
        let (field, _) =
            value
                .as_object()?
                .iter()
                .find(|(field, content)| match field.as_str() {
                    "resources" => content
                        .as_array()
                        .into_iter()
                        .flatten()
                        .any(|it| it.as_str().is_none_or(is_outside)),
                    field => !INERT_FIELDS.contains(&field),
                })?;
        let message = format!(
            "{field}: it changes what is applied; check the output of `kubectl kustomize` with -f -"
        );
        Some(Gap::new(
            Reason::InputUnreadable,
            object.raw.origin.as_ref()?,
            message,
        ))
    })
}
