//! Finds the lines of the fields that violations are about.

use audit_core::Violation;
use flotilla_policy::Step;
use manifests::Locator;

/// Gives each violation's field its file and its line.
pub fn find_lines<'a>(violations: impl Iterator<Item = &'a mut Violation>) {
    let mut locator = Locator::default();
    for Violation { object, field, .. } in violations {
        if let (Some(origin), Some(field)) = (object.origin(), field) {
            let path = field.path.0.iter().map(|step| match step {
                Step::Key(key) => manifests::Step::Key(key.clone()),
                Step::Index(index) => manifests::Step::Index(*index),
            });
            field.origin = Some(locator.locate(origin, &Vec::from_iter(path)));
        }
    }
}
