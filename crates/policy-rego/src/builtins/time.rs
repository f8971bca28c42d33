//! The `time` builtins where regorus's differ from Go.

use std::time::UNIX_EPOCH;

use jiff::{Span, Timestamp, tz::Offset};

use super::calls::{Arguments, OrUndefined, Outcome, delegate, integer, string};
use crate::meter;

const RFC_3339_NANO: [&str; 2] = ["RFC3339Nano", "2006-01-02T15:04:05.999999999Z07:00"];

pub fn now(_: Arguments<'_>) -> Outcome {
    Ok(meter::now()
        .duration_since(UNIX_EPOCH)
        .or_undefined()?
        .as_nanos()
        .into())
}

/// Days that the new month lacks spill into the next: January 31 plus a month is in March.
pub fn add_date(arguments: Arguments<'_>) -> Outcome {
    let [nanoseconds, years, months, days] = [0, 1, 2, 3].map(|index| integer(arguments[index]));
    let start =
        Offset::UTC.to_datetime(Timestamp::from_nanosecond(nanoseconds?.into()).or_undefined()?);
    let months = Span::new()
        .try_months(years?.saturating_mul(12).saturating_add(months?))
        .or_undefined()?;
    let days = Span::new()
        .try_days(days?.saturating_add(i64::from(start.day()) - 1))
        .or_undefined()?;
    let end = start
        .first_of_month()
        .checked_add(months)
        .and_then(|month| month.checked_add(days));
    let end = end
        .and_then(|end| Offset::UTC.to_timestamp(end))
        .or_undefined()?;
    Ok(i64::try_from(end.as_nanosecond()).or_undefined()?.into())
}

pub fn format(arguments: Arguments<'_>) -> Outcome {
    let formatted = delegate("time.format", arguments)?;
    let trims_zeros =
        string(&arguments[0][2]).map_or(true, |layout| RFC_3339_NANO.contains(&layout));
    match string(&formatted)?.split_once('.') {
        Some((seconds, rest)) if trims_zeros => {
            let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
            let trimmed = format!("{seconds}.{}", fraction.trim_end_matches('0'));
            Ok([trimmed.trim_end_matches('.'), zone].concat().into())
        }
        _ => Ok(formatted),
    }
}
