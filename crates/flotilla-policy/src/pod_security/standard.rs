//! Levels and versions.

use std::{fmt, str::FromStr};

/// How strict a standard is. Levels sort from the most lenient to the strictest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Allows everything.
    #[default]
    Privileged,
    /// Forbids the known ways to take over a node.
    Baseline,
    /// Also requires that a Pod gives up root and its capabilities.
    Restricted,
}

impl Level {
    /// The name that labels and reports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }

    /// The level that is one step stricter.
    pub fn next(self) -> Option<Self> {
        match self {
            Self::Privileged => Some(Self::Baseline),
            Self::Baseline => Some(Self::Restricted),
            Self::Restricted => None,
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = [Self::Privileged, Self::Baseline, Self::Restricted].into_iter();
        let level = levels.find(|level| level.name() == text);
        level.ok_or_else(|| format!("{text:?} is not privileged, baseline or restricted"))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The Kubernetes release whose definition of a level counts, by its minor number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl Version {
    /// Later than any release.
    pub const LATEST: Self = Self(u64::MAX);
}

impl Default for Version {
    fn default() -> Self {
        Self::LATEST
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minor = text.strip_prefix("v1.").and_then(|it| it.parse().ok());
        let version = minor.map_or(Self::LATEST, Self);
        // The comparison also refuses a sign and leading zeros.
        match version.to_string() == text {
            true => Ok(version),
            false => Err(format!("{text:?} is not latest or a version such as v1.33")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LATEST => f.write_str("latest"),
            Self(minor) => write!(f, "v1.{minor}"),
        }
    }
}

/// A level as one version defines it, written `restricted:v1.33`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Standard {
    /// How strict it is.
    pub level: Level,
    /// Whose definition of the level counts.
    pub version: Version,
}

impl FromStr for Standard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (level, version) = text.split_once(':').unwrap_or((text, "latest"));
        Ok(Self {
            level: level.parse()?,
            version: version.parse()?,
        })
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.level, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standard_is_written_as_the_api_server_takes_it() {
        let parse = |text: &str| text.parse::<Standard>().map(|it| it.to_string()).ok();
        assert_eq!(parse("baseline").as_deref(), Some("baseline:latest"));
        for text in ["restricted:latest", "baseline:v1.0", "privileged:v1.400"] {
            assert_eq!(parse(text).as_deref(), Some(text));
        }
        for version in [
            "", "1.33", "v1.033", "v1.+3", "v1.33.1", "v2.0", "v1.", "Latest",
        ] {
            assert_eq!(parse(&format!("baseline:{version}")), None, "{version}");
        }
        assert_eq!(parse("Baseline"), None);
    }
}
