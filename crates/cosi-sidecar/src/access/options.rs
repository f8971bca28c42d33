//! What the annotations of a BucketAccess and its class ask for.

use std::time::Duration;

use cosi_api::{BucketAccess, BucketAccessClass};
use ctrl_common::{Failure, Meta};
use go_compat::duration;

use crate::secret::{self, Extras};

pub const GRACE: &str = "flotilla/rotate-grace";
const FORMAT: &str = "flotilla/secret-format";
const CA_BUNDLE: &str = "flotilla/ca-bundle";
const ROTATE: &str = "flotilla/rotate";
const EVERY: &str = "flotilla/rotate-every";
const SHORTEST_PERIOD: Duration = Duration::from_secs(60);
/// The record keeps a grace, and leading zeros must not fill the Bucket.
const LONGEST_DURATION: usize = 32;
const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

/// An option that cannot be read counts as not set, so that a typo holds up none of the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// `None` if there is no telling, and a Secret keeps the optional keys that it has.
    pub extras: Option<Extras>,
    /// The [`request_checksum`] of `flotilla/rotate` on the access and on its class. `None` while
    /// that object's grace cannot be read, because a grace cannot be corrected after the rotation.
    pub rotate: [Option<String>; 2],
    pub every: Option<Duration>,
    pub grace: Duration,
    /// The same, unless no annotation limits it.
    pub longest_grace: Option<Duration>,
    /// The grace that the access itself asks for.
    pub own_grace: Option<Duration>,
    /// The same grace as the annotation spells it, or empty.
    pub own_grace_text: String,
    /// The first option that cannot be read.
    pub failure: Option<Failure>,
}

/// Stands for a value of `flotilla/rotate`, which can be of any length. No value gives nothing.
pub fn request_checksum(value: Option<&str>) -> String {
    value.map_or_else(String::new, |value| {
        secret::checksum(value.as_bytes())[..12].into()
    })
}

impl Options {
    pub fn read(access: &BucketAccess, class: Option<&BucketAccessClass>) -> Self {
        let both = |key| {
            [
                access.annotation(key),
                class.and_then(|class| class.annotation(key)),
            ]
        };
        let durations = |key, shortest: Duration| {
            both(key).map(|text| match text.map(duration::parse).transpose() {
                Ok(Some(found)) if found < shortest => {
                    Err(Failure::stall(key, "must be at least 1m"))
                }
                parsed => parsed.map_err(|error| Failure::stall(key, error)),
            })
        };
        let (every, grace) = (
            durations(EVERY, SHORTEST_PERIOD),
            durations(GRACE, Duration::ZERO),
        );
        let extras = read_extras(both(FORMAT), both(CA_BUNDLE)[1]);
        let errors = every.iter().chain(&grace).map(|read| read.as_ref().err());
        let failure = errors.chain([extras.as_ref().err()]).flatten().next();
        let failure = failure.cloned();

        let rotate = [0, 1].map(|side| {
            let checksum = request_checksum(both(ROTATE)[side]);
            grace[side].is_ok().then_some(checksum)
        });
        let [own_grace, class_grace] = grace.map(Result::unwrap_or_default);
        // A long grace on the access would undo the rotations that its class orders.
        let class_rotates = both(EVERY)[1].or(both(ROTATE)[1]).is_some();
        let class_grace = class_grace.or(class_rotates.then_some(DEFAULT_GRACE));
        // The shorter wins, so that an access cannot relax its class's rule.
        let shorter = |durations: [Option<Duration>; 2]| durations.into_iter().flatten().min();
        let longest_grace = shorter([own_grace, class_grace]);
        Self {
            extras: extras.ok().filter(|_| class.is_some()),
            rotate,
            every: shorter(every.map(Result::unwrap_or_default)),
            grace: longest_grace.unwrap_or(DEFAULT_GRACE),
            longest_grace,
            own_grace,
            own_grace_text: match (own_grace, access.annotation(GRACE)) {
                (Some(_), Some(text)) if text.len() <= LONGEST_DURATION => text.into(),
                _ => own_grace.map(duration::format).unwrap_or_default(),
            },
            failure,
        }
    }

    /// Whether the access and its class ask for a rotation other than those that are done.
    pub fn asked(&self, done: &[String; 2]) -> [bool; 2] {
        [0, 1].map(|side| {
            let asked = self.rotate[side].as_ref();
            asked.is_some_and(|asked| !asked.is_empty() && *asked != done[side])
        })
    }
}

fn read_extras(formats: [Option<&str>; 2], ca_bundle: Option<&str>) -> Result<Extras, Failure> {
    if ca_bundle.is_some_and(|bundle| !bundle.contains("-----BEGIN CERTIFICATE-----")) {
        return Err(Failure::stall(CA_BUNDLE, "holds no PEM certificate"));
    }
    let mut extras = Extras {
        ca_bundle: ca_bundle.unwrap_or_default().into(),
        ..Extras::default()
    };
    for format in formats
        .into_iter()
        .flatten()
        .flat_map(|text| text.split(','))
    {
        match format.trim() {
            "env" => extras.env = true,
            "v1alpha2" => extras.v1alpha2 = true,
            _ => {
                return Err(Failure::stall(
                    FORMAT,
                    "expected env, v1alpha2, or both with a comma between",
                ));
            }
        }
    }
    Ok(extras)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(on_access: &[(&str, &str)], on_class: &[(&str, &str)]) -> Options {
        let (mut access, mut class) = (BucketAccess::default(), BucketAccessClass::default());
        on_access
            .iter()
            .for_each(|(key, value)| access.annotate(key, value));
        on_class
            .iter()
            .for_each(|(key, value)| class.annotate(key, value));
        Options::read(&access, Some(&class))
    }

    #[test]
    fn an_access_can_tighten_its_class_but_not_relax_it() {
        for (on_access, on_class, minutes) in [
            ("", "2m", 2),
            ("3m", "", 3),
            ("1m", "2m", 1),
            ("9m", "2m", 2),
            ("typo", "2m", 2),
        ] {
            let expected = Duration::from_secs(minutes * 60);
            let read = |key| read(&[(key, on_access)], &[(key, on_class)]);
            assert_eq!(read(EVERY).every, Some(expected));
            assert_eq!(read(GRACE).grace, expected);
        }
    }

    #[test]
    fn a_class_that_rotates_holds_its_accesses_to_the_default_grace() {
        for on_class in [(EVERY, "720h"), (ROTATE, "1")] {
            assert_eq!(read(&[(GRACE, "9999h")], &[on_class]).grace, DEFAULT_GRACE);
        }
    }

    #[test]
    fn an_unreadable_grace_holds_up_only_the_request_beside_it() {
        let options = read(&[(GRACE, "0 s"), (ROTATE, "1")], &[(ROTATE, "1")]);
        assert_eq!(options.asked(&Default::default()), [false, true]);
    }

    #[test]
    fn a_bad_value_is_reported_by_name() {
        for (key, value) in [
            (EVERY, "59s"),
            (EVERY, "30d"),
            (GRACE, "-1h"),
            (FORMAT, "yaml"),
            (CA_BUNDLE, "x"),
        ] {
            let failure = read(&[], &[(key, value)]).failure.unwrap();
            assert!(failure.to_string().starts_with(key), "{key}={value}");
        }
    }
}
