//! Cron expressions in UTC, in the dialect that upstream accepts.
//!
//! The cron crates differ from it in weekday 7, in `a/step`, and in when day and weekday must both match.

use jiff::{SignedDuration, Timestamp, civil::Date, tz::Offset};

/// Each field is a set of bits.
#[derive(Debug)]
pub struct Cron {
    minutes: u64,
    hours: u64,
    days: u64,
    months: u64,
    weekdays: u64,
    /// Whether day and weekday must both match, and not just either.
    needs_both: bool,
}

const MONTHS: &[&str] = &[
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// 29 February can take forty years to fall on a given weekday again.
const HORIZON_DAYS: usize = 41 * 366;

impl Cron {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            text => text,
        };
        let [minutes, hours, days, months, weekdays] =
            text.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err(
                "expected five fields in UTC, without a time zone, or a descriptor such as @daily"
                    .into(),
            );
        };
        let cron = Self {
            minutes: field("minute", minutes, 0, 59, &[])?,
            hours: field("hour", hours, 0, 23, &[])?,
            days: field("day", days, 1, 31, &[])?,
            months: field("month", months, 1, 12, MONTHS)?,
            weekdays: field("weekday", weekdays, 0, 6, WEEKDAYS)?,
            needs_both: days
                .split(',')
                .chain(weekdays.split(','))
                .any(|item| item.starts_with(['*', '?'])),
        };
        match cron.after(Timestamp::UNIX_EPOCH) {
            Some(_) => Ok(cron),
            None => Err("no date ever matches it".into()),
        }
    }

    /// The first slot strictly after `time`.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let from = Offset::UTC.to_datetime(time.checked_add(SignedDuration::from_mins(1)).ok()?);
        let dates = std::iter::successors(Some(from.date()), |date| date.tomorrow().ok());
        dates
            .take(HORIZON_DAYS)
            .filter(|date| self.matches(*date))
            .find_map(|date| {
                let earliest = if date == from.date() {
                    (from.hour(), from.minute())
                } else {
                    (0, 0)
                };
                let hours = (earliest.0..24).filter(|hour| has(self.hours, *hour));
                let mut times = hours.flat_map(|hour| (0..60).map(move |minute| (hour, minute)));
                let (hour, minute) =
                    times.find(|time| *time >= earliest && has(self.minutes, time.1))?;
                Offset::UTC.to_timestamp(date.at(hour, minute, 0, 0)).ok()
            })
    }

    fn matches(&self, date: Date) -> bool {
        let day = has(self.days, date.day());
        let weekday = has(self.weekdays, date.weekday().to_sunday_zero_offset());
        has(self.months, date.month())
            && if self.needs_both {
                day && weekday
            } else {
                day || weekday
            }
    }
}

fn has(set: u64, value: i8) -> bool {
    set >> value & 1 == 1
}

fn field(name: &str, text: &str, min: usize, max: usize, names: &[&str]) -> Result<u64, String> {
    let value = |text: &str| {
        let named = names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text));
        named
            .map(|index| index + min)
            .or(text.parse().ok())
            .filter(|value| (min..=max).contains(value))
    };
    let item = |item: &str| {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (
                range,
                Some(step.parse::<usize>().ok().filter(|step| *step > 0)?),
            ),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            _ if matches!(range, "*" | "?") => (min, max),
            Some((first, last)) => (value(first)?, value(last)?),
            None if step.is_some() => (value(range)?, max),
            None => (value(range)?, value(range)?),
        };
        (first <= last).then(|| {
            (first..=last)
                .step_by(step.unwrap_or(1))
                .fold(0, |set, value| set | 1u64 << value)
        })
    };
    let set = text
        .split(',')
        .try_fold(0, |set, text| Some(set | item(text)?));
    set.ok_or_else(|| {
        format!("the {name} field takes {min} to {max}, with lists, rising ranges and /steps")
    })
}

#[cfg(test)]
mod tests;
