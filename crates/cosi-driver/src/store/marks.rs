//! What the driver notes on a bucket. A mark is a name, and belongs to the driver of one name.

use std::collections::BTreeSet;

use crate::settings::Settings;

pub type Marks = BTreeSet<String>;

/// The driver created the bucket.
pub const OWNER: &str = "flotilla/driver";
/// The driver may empty the bucket.
pub const EMPTY: &str = "flotilla/empty-on-delete";
/// The store has accepted all the parameters that the bucket was created with.
pub const SET_UP: &str = "flotilla/set-up";
/// Starts the mark of each parameter that the store has to apply.
const SETTING: &str = "flotilla/with/";

/// The marks that tell a repeated create which parameters the first one had.
pub fn of(settings: &Settings) -> Marks {
    let numbers = [
        ("expiry", settings.expire_after_days.map(i64::from)),
        ("max-size", settings.quota.bytes),
        ("max-objects", settings.quota.objects),
    ];
    let mark = |(name, number): (&str, Option<i64>)| Some(format!("{SETTING}{name}/{}", number?));
    let mut marks = Marks::from_iter(numbers.into_iter().filter_map(mark));
    marks.extend(settings.versioning.then(|| format!("{SETTING}versioning")));
    marks.extend(settings.empty_on_delete.then(|| EMPTY.into()));
    marks
}

/// Whether [`of`] gives such a mark.
pub fn is_of_parameter(mark: &str) -> bool {
    mark == EMPTY || mark.starts_with(SETTING)
}

/// Nobody else would pick a claim's UID, so an empty bucket of such a name that has no mark is what
/// an interrupted create left.
pub fn ends_in_uid(name: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let shape = |c: u8| if c.is_ascii_hexdigit() { b'x' } else { c };
    let start = name.len().saturating_sub(SHAPE.len());
    let end = &name.as_bytes()[start..];
    !end.contains(&b'x') && end.iter().copied().map(shape).eq(SHAPE.iter().copied())
}
