//! The parameters of a BucketClass.

use cosi_api::{EMPTY_ON_DELETE, Parameters};
use tonic::Status;

use crate::{policy::Dialect, request::check_parameters};

const VERSIONING: &str = "versioning";
pub const EXPIRE_AFTER_DAYS: &str = "expireAfterDays";
const MAX_SIZE: &str = "maxSize";
const MAX_OBJECTS: &str = "maxObjects";
const KNOWN: [&str; 5] = [
    VERSIONING,
    EXPIRE_AFTER_DAYS,
    MAX_SIZE,
    MAX_OBJECTS,
    EMPTY_ON_DELETE,
];

#[derive(Debug, Default, PartialEq)]
pub struct Settings {
    pub versioning: bool,
    pub expire_after_days: Option<i32>,
    pub quota: Quota,
    pub empty_on_delete: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Quota {
    pub bytes: Option<i64>,
    pub objects: Option<i64>,
}

impl Settings {
    pub fn parse(parameters: &Parameters) -> Result<Self, Status> {
        check_parameters(parameters, &KNOWN)?;
        let switch = |name| read(parameters, name, "true or false", |text| text.parse().ok());
        let days = |text: &str| text.parse().ok().filter(|days| (1..=36_500).contains(days));
        let count = |text: &str| text.parse().ok().filter(|count| *count > 0);
        let size = |text: &str| {
            let bytes = parse_size::parse_size(text).ok()?;
            i64::try_from(bytes).ok().filter(|bytes| *bytes > 0)
        };
        Ok(Self {
            versioning: switch(VERSIONING)?.unwrap_or(false),
            expire_after_days: read(
                parameters,
                EXPIRE_AFTER_DAYS,
                "a whole number of days from 1 to 36500",
                days,
            )?,
            quota: Quota {
                bytes: read(parameters, MAX_SIZE, "a size above 0, such as 10Gi", size)?,
                objects: read(parameters, MAX_OBJECTS, "a number above 0", count)?,
            },
            empty_on_delete: switch(EMPTY_ON_DELETE)?.unwrap_or(false),
        })
    }

    /// Refuses what the store would ignore, or refuse only once the bucket exists.
    pub fn check(&self, dialect: Dialect) -> Result<(), Status> {
        use Dialect::*;
        let (name, cause) = match (dialect, self.expire_after_days) {
            (Standard | SeaweedFs, _) if self.quota.bytes.is_some() => {
                (MAX_SIZE, "only MinIO and Garage have this quota")
            }
            (Standard | SeaweedFs | Minio, _) if self.quota.objects.is_some() => {
                (MAX_OBJECTS, "only Garage has this quota")
            }
            (Garage, _) if self.versioning => (VERSIONING, "Garage keeps no versions"),
            (SeaweedFs, Some(_)) if self.versioning => (
                EXPIRE_AFTER_DAYS,
                "SeaweedFS's server does not expire the objects of a versioned bucket",
            ),
            (SeaweedFs, Some(days @ 256..)) if days % 365 != 0 || days > 3650 => (
                EXPIRE_AFTER_DAYS,
                "SeaweedFS takes up to 255 days, or a multiple of 365 up to 3650",
            ),
            _ => return Ok(()),
        };
        Err(Status::invalid_argument(format!(
            "parameters.{name}: {cause}"
        )))
    }
}

fn read<T>(
    parameters: &Parameters,
    name: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Status> {
    let value = |text: &String| {
        parse(text).ok_or_else(|| {
            Status::invalid_argument(format!("parameters.{name}: {text:?} is not {expected}"))
        })
    };
    parameters.get(name).map(value).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &str) -> Result<Settings, Status> {
        let pairs = pairs.split(' ').filter_map(|pair| pair.split_once('='));
        Settings::parse(
            &pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    #[test]
    fn a_value_is_read_or_its_parameter_is_named() {
        for (text, bytes) in [
            ("10Gi", 10 << 30),
            ("1.5G", 1_500_000_000),
            ("500m", 500_000_000),
            ("10GB", 10_000_000_000),
            ("7", 7),
        ] {
            let settings = parse(&format!("maxSize={text}")).unwrap();
            assert_eq!(settings.quota.bytes, Some(bytes));
        }
        let days = parse("expireAfterDays=7d").unwrap_err();
        assert!(days.message().contains("not a whole number of days"));
        let unset = parse("versioning=false emptyOnDelete=false").unwrap();
        assert_eq!(unset, Settings::default());
        for pair in [
            "versioning=Enabled",
            "emptyOnDelete=",
            "expireAfterDays=0",
            "expireAfterDays=30d",
            "maxSize=0",
            "maxSize=-1",
            "maxSize=9Ei",
            "maxObjects=1k",
            "maxsize=1",
        ] {
            let (name, _) = pair.split_once('=').unwrap();
            assert!(parse(pair).unwrap_err().message().contains(name), "{pair}");
        }
    }

    #[test]
    fn a_store_refuses_what_it_cannot_do() {
        use Dialect::*;
        for (pairs, expected) in [
            ("emptyOnDelete=true expireAfterDays=255", [true; 4]),
            ("expireAfterDays=365", [true; 4]),
            ("expireAfterDays=256", [true, false, true, true]),
            ("versioning=true", [true, true, true, false]),
            (
                "versioning=true expireAfterDays=1",
                [true, false, true, false],
            ),
            ("maxSize=1", [false, false, true, true]),
            ("maxObjects=1", [false, false, false, true]),
        ] {
            let accepts = |dialect| parse(pairs).unwrap().check(dialect).is_ok();
            assert_eq!(
                [Standard, SeaweedFs, Minio, Garage].map(accepts),
                expected,
                "{pairs}"
            );
        }
    }
}
