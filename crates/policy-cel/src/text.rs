//! Values as text.

use std::borrow::Cow;

use go_compat::format::general;

use crate::fault::{Fault, Result};
use crate::time::seconds;
use crate::value::Value;

/// The text of a scalar.
pub(crate) fn plain_text(value: Value<'_>) -> Result<Cow<'_, str>> {
    Ok(match value {
        Value::Null => "null".into(),
        Value::Str(text) => text.into(),
        Value::Bool(truth) => if truth { "true" } else { "false" }.into(),
        Value::Type(kind) => kind.name().into(),
        Value::Int(int) => int.to_string().into(),
        Value::Uint(uint) => uint.to_string().into(),
        Value::Double(double) => general(double, None).into(),
        Value::Duration(nanos) => format!("{}s", seconds(nanos)).into(),
        Value::Timestamp(time) => time.to_string().into(),
        Value::Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|_| Fault::new("invalid UTF-8 in bytes, cannot convert to string"))?
            .into(),
        other => {
            return Err(Fault::new(format!(
                "no formatting function for {}",
                other.kind()
            )));
        }
    })
}

/// A value as an error's cause quotes it.
pub(crate) fn shown(value: Value) -> String {
    plain_text(value).map_or_else(|_| value.kind().to_string(), Into::into)
}
