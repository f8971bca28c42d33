//! Finds the lines of the fields that violations are about.

use audit_core::Violation;
use manifests::Locator;
use rayon::prelude::*;

/// Gives each violation's field its file and its line.
pub fn find_lines<'a>(violations: impl Iterator<Item = &'a mut Violation>) {
    let has_place = |it: &&mut Violation| it.field.is_some() && it.object.origin().is_some();
    let mut violations = Vec::from_iter(violations.filter(has_place));
    violations.sort_by(|one, other| one.object.origin().cmp(&other.object.origin()));
    let share = violations.len().div_ceil(audit_core::cores()).max(1);
    violations.par_chunks_mut(share).for_each(find_in_order);
}

fn find_in_order(violations: &mut [&mut Violation]) {
    let (mut locator, mut file) = (Locator::default(), None);
    for Violation { object, field, .. } in violations {
        if let (Some(origin), Some(field)) = (object.origin(), field) {
            // A locator keeps the text of every file that it has read.
            if file.replace(origin.file.clone()).as_ref() != Some(&origin.file) {
                locator = Locator::default();
            }
            field.origin = Some(locator.locate(origin, &field.path.0));
        }
    }
}
