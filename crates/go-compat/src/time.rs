//! Times in the layouts of Go's `time` package, which spell out 2 January 2006, 15:04:05 -0700.

use jiff::{
    SignedDuration, Zoned,
    civil::{Date, DateTime},
};

/// Each field of a layout with its `strftime` form. A field stands before those that it starts with.
#[rustfmt::skip]
const FIELDS: [(&str, &str); 33] = [
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "%Z"),
    ("002", "%j"), ("01", "%m"), ("02", "%d"), ("03", "%I"), ("04", "%M"), ("05", "%S"), ("06", ""),
    ("15", "%H"), ("1", "%-m"), ("2006", "%Y"), ("2", "%-d"), ("_2", "%e"), ("__2", "%_j"),
    ("3", "%-I"), ("4", "%-M"), ("5", "%-S"), ("PM", "%p"), ("pm", "%P"),
    ("-070000", ""), ("-07:00:00", ""), ("-0700", ""), ("-07:00", ""), ("-07", ""),
    ("Z070000", ""), ("Z07:00:00", ""), ("Z0700", ""), ("Z07:00", ""), ("Z07", ""),
];
const MONTHS: &str =
    "January February March April May June July August September October November December";
const DAYS: &str = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday";

enum Part<'a> {
    Literal(char),
    Field(&'a str, &'a str),
    /// A dot or a comma, and then zeros, or nines for a fraction without its last zeros.
    Fraction(&'a str),
}

fn parts(mut layout: &str) -> impl Iterator<Item = Part<'_>> {
    std::iter::from_fn(move || {
        let first = layout.chars().next()?;
        let is_next = |(field, _): &&(&str, &str)| {
            layout.strip_prefix(field).is_some_and(|rest| match *field {
                "Jan" | "Mon" => !rest.starts_with(|it: char| it.is_ascii_lowercase()),
                "_2" => !rest.starts_with("006"),
                _ => true,
            })
        };
        let digits = leading_digits(layout.strip_prefix(['.', ',']).unwrap_or_default());
        let is_all = |digit| !digits.is_empty() && digits.trim_matches(digit).is_empty();
        let (part, length) = match FIELDS.iter().find(is_next) {
            Some((field, form)) => (Part::Field(field, form), field.len()),
            None if is_all('0') || is_all('9') => {
                (Part::Fraction(&layout[..=digits.len()]), 1 + digits.len())
            }
            None => (Part::Literal(first), first.len_utf8()),
        };
        layout = &layout[length..];
        Some(part)
    })
}

fn leading_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

/// Go's `Time.Format`.
pub fn format(layout: &str, time: &Zoned) -> String {
    let offset = time.offset().seconds();
    let text = |part| match part {
        Part::Literal(literal) => literal.to_string(),
        Part::Fraction(field) => {
            let digits = format!("{:09}", time.subsec_nanosecond());
            let text = format!("{}{digits:.*}", &field[..1], field.len() - 1);
            match field.ends_with('9') {
                true => text
                    .trim_end_matches('0')
                    .trim_end_matches(['.', ','])
                    .into(),
                false => text,
            }
        }
        Part::Field("06", _) => format!("{:02}", time.year() % 100),
        Part::Field(field, "") if offset == 0 && field.starts_with('Z') => "Z".into(),
        Part::Field(field, "") => {
            let (sign, size) = (if offset <= -60 { '-' } else { '+' }, offset.abs());
            let colon = if field.contains(':') { ":" } else { "" };
            let (hours, minutes, seconds) = (size / 3600, size / 60 % 60, size % 60);
            format!("{sign}{hours:02}{colon}{minutes:02}{colon}{seconds:02}")[..field.len()].into()
        }
        Part::Field(_, form) => time.strftime(form).to_string(),
    };
    parts(layout).map(text).collect()
}

/// Go's `time.Parse` where the local zone is UTC. It gives the time in UTC.
pub fn parse(layout: &str, text: &str) -> Option<DateTime> {
    let mut rest = Cursor(text);
    let (mut year, mut month, mut day, mut day_of_year) = (0, None, None, None);
    let (mut hour, mut minute, mut second, mut nanosecond) = (0, 0, 0, 0);
    let (mut is_afternoon, mut offset, mut is_utc) = (None, 0, false);
    let parts = Vec::from_iter(parts(layout));
    for (index, part) in parts.iter().enumerate() {
        let field = match *part {
            // A run of spaces matches any other, or the end of the text.
            Part::Literal(' ') => {
                let repeats = index > 0 && matches!(parts[index - 1], Part::Literal(' '));
                (repeats || rest.0.is_empty() || rest.eat(" ")).then_some(())?;
                rest.0 = rest.0.trim_start_matches(' ');
                continue;
            }
            Part::Literal(literal) => {
                rest.0 = rest.0.strip_prefix(literal)?;
                continue;
            }
            Part::Fraction(field) if field.ends_with('9') => {
                nanosecond = rest.fraction(1, usize::MAX).unwrap_or(nanosecond);
                continue;
            }
            Part::Fraction(field) => {
                nanosecond = rest.fraction(field.len() - 1, field.len() - 1)?;
                continue;
            }
            Part::Field(field, _) => field,
        };
        let least = if field.starts_with('0') {
            field.len()
        } else {
            1
        };
        for _ in field.matches('_') {
            rest.eat(" ");
        }
        match field {
            "2006" => year = rest.number(4, 4)?,
            "06" => {
                // Go lets a sign stand for the first digit.
                let digits;
                (digits, rest.0) = rest.0.split_at_checked(2)?;
                year = digits
                    .parse()
                    .ok()
                    .map(|it: i32| it + if it < 69 { 2000 } else { 1900 })?;
            }
            "January" | "Jan" => month = Some(rest.name(MONTHS, field == "Jan")?),
            "Monday" | "Mon" => _ = rest.name(DAYS, field == "Mon")?,
            "01" | "1" => month = Some(rest.number(least, 2)?),
            "02" | "2" | "_2" => day = Some(rest.number(least, 2)?),
            "002" | "__2" => day_of_year = Some(rest.number(least, 3)?),
            "15" => hour = rest.number(1, 2).filter(|it| *it < 24)?,
            "03" | "3" => hour = rest.number(least, 2).filter(|it| *it <= 12)?,
            "04" | "4" => minute = rest.number(least, 2).filter(|it| *it < 60)?,
            "05" | "5" => {
                second = rest.number(least, 2).filter(|it| *it < 60)?;
                // A fraction may follow the seconds even if the layout has none.
                let next = parts[index + 1..]
                    .iter()
                    .find(|it| !matches!(it, Part::Literal(_)));
                if !matches!(next, Some(Part::Fraction(_))) {
                    nanosecond = rest.fraction(1, usize::MAX).unwrap_or(nanosecond);
                }
            }
            "PM" | "pm" if rest.eat(field) => is_afternoon = Some(true),
            "PM" => is_afternoon = Some(rest.eat("AM").then_some(false)?),
            "pm" => is_afternoon = Some(rest.eat("am").then_some(false)?),
            "MST" if rest.eat("UTC") => is_utc = true,
            "MST" => rest.zone_name()?,
            _ if field.starts_with('Z') && rest.eat("Z") => is_utc = true,
            _ => offset = rest.offset(field)?,
        }
    }
    match is_afternoon {
        Some(true) if hour < 12 => hour += 12,
        Some(false) if hour == 12 => hour = 0,
        _ => {}
    }
    let date = match day_of_year {
        None => Date::new(
            year as i16,
            month.unwrap_or(1) as i8,
            day.unwrap_or(1) as i8,
        ),
        Some(number) => (Date::new(year as i16, 1, 1).ok()?.with())
            .day_of_year(number as i16)
            .build(),
    };
    let date = date.ok().filter(|date| {
        month.is_none_or(|it| it == i32::from(date.month()))
            && day.is_none_or(|it| it == i32::from(date.day()))
    })?;
    let time = date.at(hour as i8, minute as i8, second as i8, nanosecond);
    let offset = SignedDuration::from_secs(if is_utc { 0 } else { offset.into() });
    rest.0.is_empty().then(|| time.saturating_sub(offset))
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.0.strip_prefix(prefix);
        rest.map(|rest| self.0 = rest).is_some()
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i32> {
        let digits;
        (digits, self.0) = self.0.split_at(leading_digits(self.0).len().min(most));
        digits.parse().ok().filter(|_| digits.len() >= least)
    }

    /// Reads a dot or a comma and its digits as nanoseconds, or else reads nothing.
    fn fraction(&mut self, least: usize, most: usize) -> Option<i32> {
        let digits = leading_digits(self.0.strip_prefix(['.', ','])?);
        let digits = Some(&digits[..digits.len().min(most)]).filter(|it| it.len() >= least)?;
        self.0 = &self.0[1 + digits.len()..];
        format!("{digits:0<9.9}").parse().ok()
    }

    /// The position of one of the names, counted from 1.
    fn name(&mut self, names: &str, is_short: bool) -> Option<i32> {
        names.split(' ').zip(1..).find_map(|(name, position)| {
            let name = if is_short { &name[..3] } else { name };
            let (start, rest) = self.0.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| self.0 = rest)?;
            Some(position)
        })
    }

    /// The seconds of an offset such as `+01:30`.
    fn offset(&mut self, field: &str) -> Option<i32> {
        let sign = if self.eat("-") {
            -1
        } else {
            self.eat("+").then_some(1)?
        };
        let mut seconds = self.number(2, 2).filter(|it| *it <= 24)? * 3600;
        for unit in [60, 1].into_iter().take(field.matches('0').count() / 2) {
            (!field.contains(':') || self.eat(":")).then_some(())?;
            seconds += self.number(2, 2).filter(|it| *it <= 60)? * unit;
        }
        Some(sign * seconds)
    }

    /// Skips what looks like the name of a zone. Go takes every such zone for UTC.
    fn zone_name(&mut self) -> Option<()> {
        let hours = |text: &str| {
            let digits = leading_digits(text.strip_prefix(['+', '-'])?);
            (digits.parse::<u8>().ok()? < 24).then_some(1 + digits.len())
        };
        let name = self.0.get(..3).map(|_| self.0)?;
        let length = match name.bytes().take_while(u8::is_ascii_uppercase).count() {
            _ if name.starts_with("ChST") || name.starts_with("MeST") => 4,
            _ if name.starts_with("GMT") => 3 + hours(&name[3..]).unwrap_or(0),
            0 => hours(name)?,
            3 => 3,
            length @ (4 | 5) if name[..length].ends_with('T') || &name[..length] == "WITA" => {
                length
            }
            _ => return None,
        };
        self.0 = &name[length..];
        Some(())
    }
}
