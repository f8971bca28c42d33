//! Why a policy document was refused.

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A policy, or a document that belongs to one, that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
#[non_exhaustive]
pub struct LoadError {
    /// Which check failed.
    pub kind: LoadErrorKind,
    /// The path of the field at fault.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

/// The check that a document failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The document breaks a rule of its kind.
    Invalid,
    /// A constraint breaks its template's schema.
    Schema,
    /// Its code does not compile.
    Compile,
    /// It may be right, and needs what no audit has.
    Unsupported,
}

impl LoadError {
    pub(crate) fn new(kind: LoadErrorKind, field: impl ToString, problem: impl ToString) -> Self {
        Self {
            kind,
            field: field.to_string(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn unsupported(field: impl ToString, problem: impl ToString) -> Self {
        Self::new(LoadErrorKind::Unsupported, field, problem)
    }

    pub(crate) fn invalid(field: impl ToString, problem: impl ToString) -> Self {
        Self::new(LoadErrorKind::Invalid, field, problem)
    }
}

/// Reads the value at a dotted path. A missing or null value gives the default.
pub(crate) fn read<T: DeserializeOwned + Default>(
    document: &Value,
    path: &str,
) -> Result<T, LoadError> {
    let value = path.split('.').fold(document, |value, key| &value[key]);
    if value.is_null() {
        return Ok(T::default());
    }
    serde_path_to_error::deserialize(value).map_err(|error| {
        let field = match error.path().to_string().as_str() {
            "." => path.to_owned(),
            inner if inner.starts_with('[') => format!("{path}{inner}"),
            inner => format!("{path}.{inner}"),
        };
        LoadError::invalid(field, error.inner())
    })
}

/// Go reads `null` as a field's zero value, and charts render empty fields that way.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}
