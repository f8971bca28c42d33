//! Timestamps and durations, and their text.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, date};

use crate::fault::{Fault, Result};

pub(crate) const SECOND: i64 = 1_000_000_000;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const EARLIEST: DateTime = date(1, 1, 1).at(0, 0, 0, 0);

/// An instant in the years 1 to 9999. `jiff::Timestamp` ends a day short of that.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp {
    pub utc: DateTime,
    /// The offset in minutes with which it was written, and is printed again.
    offset: i16,
}

impl Timestamp {
    pub fn from_unix(seconds: i64) -> Result<Self> {
        let epoch = Self {
            utc: EPOCH,
            offset: 0,
        };
        epoch.shifted(i128::from(seconds) * i128::from(SECOND))
    }

    /// None if the text is not RFC 3339; an error if it is out of range.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        let (day, rest) = text.split_once('T')?;
        let (clock, zone) = rest.split_at(rest.find(['Z', '+', '-'])?);
        let offset = match zone.split_at(1) {
            ("Z", "") => 0,
            (sign @ ("+" | "-"), size) => match fields(size, ':', [2, 2])? {
                [hours @ ..=24, minutes @ ..=60] if sign == "+" => hours * 60 + minutes,
                [hours @ ..=24, minutes @ ..=60] => -(hours * 60 + minutes),
                _ => return None,
            },
            _ => return None,
        };
        let utc = DateTime::from_parts(parse_date(day)?, parse_clock(clock)?);
        Some(Self { utc, offset }.shifted(-i128::from(offset) * 60 * i128::from(SECOND)))
    }

    pub fn shifted(self, nanos: i128) -> Result<Self> {
        let span = SignedDuration::try_from_nanos_i128(nanos);
        match span.and_then(|span| self.utc.checked_add(span).ok()) {
            Some(utc) if utc >= EARLIEST => Ok(Self { utc, ..self }),
            _ => Err(Fault::new("timestamp overflow")),
        }
    }

    pub fn since(&self, earlier: &Self) -> Result<i64> {
        let nanos = self.utc.duration_since(earlier.utc).as_nanos();
        i64::try_from(nanos).map_err(|_| Fault::overflow())
    }

    pub fn unix(&self) -> i64 {
        let nanos = self.utc.duration_since(EPOCH).as_nanos();
        nanos.div_euclid(SECOND.into()) as i64
    }

    pub fn is_earliest(&self) -> bool {
        self.utc == EARLIEST
    }

    pub fn local(&self, offset_seconds: i64) -> DateTime {
        self.utc
            .saturating_add(SignedDuration::from_secs(offset_seconds))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.local(i64::from(self.offset) * 60);
        let (sign, size) = (if self.offset < 0 { '-' } else { '+' }, self.offset.abs());
        match size {
            0 => write!(f, "{local}Z"),
            _ => write!(f, "{local}{sign}{:02}:{:02}", size / 60, size % 60),
        }
    }
}

/// Groups of digits of fixed widths, up to 4.
pub(crate) fn fields<const N: usize>(
    text: &str,
    separator: char,
    widths: [usize; N],
) -> Option<[i16; N]> {
    let mut groups = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        let digits = groups
            .next()
            .filter(|digits| digits.len() == width && all_digits(digits))?;
        *number = digits.parse().ok()?;
    }
    groups.next().is_none().then_some(numbers)
}

pub(crate) fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn parse_date(text: &str) -> Option<Date> {
    let [year, month, day] = fields(text, '-', [4, 2, 2])?;
    Date::new(year, month as i8, day as i8).ok()
}

pub(crate) fn parse_clock(text: &str) -> Option<Time> {
    let (clock, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    if fraction.is_empty() || !all_digits(fraction) {
        return None;
    }
    let nanos = format!("{fraction:0<9.9}").parse().ok()?;
    let [hour, minute, second] = fields(clock, ':', [2, 2, 2])?;
    Time::new(hour as i8, minute as i8, second as i8, nanos).ok()
}

pub(crate) fn seconds(nanos: i64) -> f64 {
    (nanos / SECOND) as f64 + (nanos % SECOND) as f64 / 1e9
}
