//! What the annotations of a BucketAccess and its class ask for.

use std::time::Duration;

use cosi_api::{BucketAccess, BucketAccessClass, Meta, reconcile::Problem};
use ctrl_common::duration;

use crate::secret::Extras;

const FORMAT: &str = "flotilla/secret-format";
const CA_BUNDLE: &str = "flotilla/ca-bundle";
const ROTATE: &str = "flotilla/rotate";
const EVERY: &str = "flotilla/rotate-every";
const GRACE: &str = "flotilla/rotate-grace";
const SHORTEST_PERIOD: Duration = Duration::from_secs(60);
const DEFAULT_GRACE: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq)]
pub struct Options {
    pub extras: Extras,
    /// On the access and on its class, or empty.
    pub rotate: [String; 2],
    pub every: Option<Duration>,
    pub grace: Duration,
}

impl Options {
    pub fn read(access: &BucketAccess, class: &BucketAccessClass) -> Result<Self, Problem> {
        let both = |key| [access.annotation(key), class.annotation(key)];
        // The shorter wins, so that an access cannot relax its class's rule.
        let shorter = |key| {
            let durations: Result<Vec<_>, _> = both(key)
                .into_iter()
                .flatten()
                .map(duration::parse)
                .collect();
            durations
                .map(|durations| durations.into_iter().min())
                .map_err(|error| Problem::invalid(key, error))
        };
        let every = shorter(EVERY)?;
        if every.is_some_and(|every| every < SHORTEST_PERIOD) {
            return Err(Problem::invalid(EVERY, "must be at least 1m"));
        }
        let mut extras = Extras {
            ca_bundle: class.annotation(CA_BUNDLE).unwrap_or_default().into(),
            ..Extras::default()
        };
        if !extras.ca_bundle.is_empty() && !extras.ca_bundle.contains("-----BEGIN CERTIFICATE-----")
        {
            return Err(Problem::invalid(CA_BUNDLE, "holds no PEM certificate"));
        }
        for format in both(FORMAT)
            .into_iter()
            .flatten()
            .flat_map(|formats| formats.split(','))
        {
            match format.trim() {
                "env" => extras.env = true,
                "v1alpha2" => extras.v1alpha2 = true,
                _ => {
                    return Err(Problem::invalid(
                        FORMAT,
                        "expected env, v1alpha2, or both with a comma between",
                    ));
                }
            }
        }
        Ok(Self {
            extras,
            rotate: both(ROTATE).map(|value| value.unwrap_or_default().into()),
            every,
            grace: shorter(GRACE)?.unwrap_or(DEFAULT_GRACE),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, on_access: &str, on_class: &str) -> Result<Options, String> {
        let (mut access, mut class) = (BucketAccess::default(), BucketAccessClass::default());
        access.annotate(key, on_access);
        class.annotate(key, on_class);
        Options::read(&access, &class).map_err(|problem| problem.message())
    }

    #[test]
    fn an_access_can_tighten_its_class_but_not_relax_it() {
        for (on_access, on_class, minutes) in [
            ("", "2m", 2),
            ("3m", "", 3),
            ("1m", "2m", 1),
            ("9m", "2m", 2),
        ] {
            let expected = Duration::from_secs(minutes * 60);
            assert_eq!(
                read(EVERY, on_access, on_class).unwrap().every,
                Some(expected)
            );
            assert_eq!(read(GRACE, on_access, on_class).unwrap().grace, expected);
        }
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
            assert!(
                read(key, "", value).unwrap_err().starts_with(key),
                "{key}={value}"
            );
        }
    }
}
