//! Leads the objects that the user pipes in from `helm template` back to their templates.

use std::{collections::HashMap, path::Path};

use manifests::{Locator, Manifest, Origin, Step};

use super::{locate, stage::first, template};
use crate::{checkout::Checkout, fields::text};

#[derive(Default)]
pub struct Piped {
    /// The `# Source:` comments, once the first object has come.
    sources: Option<Vec<(usize, String)>>,
    /// How many objects of each kind each template has yielded.
    counts: HashMap<(String, String), usize>,
    locator: Locator,
}

impl Piped {
    /// Moves an object of standard input to its template, if its chart is the working directory or
    /// has a folder of its name there or in `charts`.
    pub fn trace(&mut self, object: &mut Manifest, checkout: &Checkout) -> Option<()> {
        let read = || template::sources(&self.locator.text(&object.origin));
        let source = template::source_at(self.sources.get_or_insert_with(read), object.origin.line);
        let (name, rest) = source.split_once('/')?;
        let folders = [name, &format!("charts/{name}"), "."]
            .map(|it| checkout.resolve(&checkout.current, it));
        let is_chart = |folder: &Path| {
            let file = checkout.resolve(folder, "Chart.yaml");
            file.is_ok_and(|it| first(&it)["name"] == name)
        };
        let chart = folders.into_iter().flatten().find(|it| is_chart(it))?;
        let file = checkout.name_of(&checkout.resolve(&chart, rest).ok()?);
        let (mut start, kind) = (Origin::new(&*file, 0), text(&object.value["kind"]));
        let count = self.counts.entry((file, kind.to_owned())).or_default();
        start.line = template::start_of(&self.locator.text(&start), kind, *count);
        *count += 1;
        let (json, place) = (object.value.to_string(), start.clone());
        let finder = move |path: &[Step], locator: &mut Locator| {
            Some(locate::field(
                &serde_json::from_str(&json).ok()?,
                path,
                &start,
                &[],
                locator,
            ))
        };
        let from = checkout.name_of(&chart).into();
        object.origin =
            manifests::rendered(&place, &from, None, object.origin.line, Box::new(finder));
        Some(())
    }
}
