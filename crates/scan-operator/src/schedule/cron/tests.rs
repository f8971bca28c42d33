use super::*;

#[test]
fn the_next_slot_follows_upstreams_dialect() {
    // A Thursday.
    let now: Timestamp = "2026-01-01T10:30:00Z".parse().unwrap();
    for (text, expected) in [
        ("* * * * *", "2026-01-01T10:31"),
        ("30 10 * * *", "2026-01-02T10:30"),
        ("40/15 * ? * *", "2026-01-01T10:40"),
        ("5,10-20/5 9-11 * * *", "2026-01-01T11:05"),
        ("0 0 20 * MON", "2026-01-05T00:00"),
        ("0 0 */2 * tue", "2026-01-13T00:00"),
        ("0 0 29 Feb *", "2028-02-29T00:00"),
        ("@weekly", "2026-01-04T00:00"),
        ("@yearly", "2027-01-01T00:00"),
    ] {
        let next = Cron::parse(text).unwrap().after(now).unwrap();
        assert_eq!(next.to_string(), format!("{expected}:00Z"), "{text}");
    }
    for text in [
        "0 0 * * 7",
        "0 0 0 * * *",
        "0 22-2 * * *",
        "*/0 * * * *",
        "0 0 L * *",
        "TZ=UTC 0 0 * * *",
        "@often",
        "0 0 30 2 *",
    ] {
        assert!(Cron::parse(text).is_err(), "{text}");
    }
}

#[test]
fn random_text_is_refused_or_yields_a_later_slot() {
    let mut random = fastrand::Rng::with_seed(5);
    let items = [
        "*",
        "*",
        "*",
        "?",
        "1",
        "5",
        "0",
        "31",
        "2-4",
        "*/7",
        "3/18446744073709551615",
        "1,2",
        "-",
        "é",
    ];
    let mut accepted = 0;
    for _ in 0..2000 {
        let text = [(); 5]
            .map(|()| items[random.usize(..items.len())])
            .join(" ");
        let now = Timestamp::from_second(random.i64(0..4_000_000_000)).unwrap();
        if let Ok(cron) = Cron::parse(&text) {
            let next = cron.after(now).expect(&text);
            assert!(next > now, "{text}");
            assert_eq!(
                cron.after(next - SignedDuration::from_secs(1)),
                Some(next),
                "{text}"
            );
            accepted += 1;
        }
    }
    assert!(accepted > 100);
}

/// A field's text, the values that it stands for, and whether it has a star.
fn random_field(random: &mut fastrand::Rng, min: i8, max: i8) -> (String, Vec<i8>, bool) {
    let (mut texts, mut values, mut has_star) = (Vec::new(), Vec::new(), false);
    for _ in 0..random.usize(1..3) {
        let first = random.i8(min..=max);
        let (last, step) = (random.i8(first..=max), random.i8(1..9));
        let (text, first, last, step) = match random.u8(..6) {
            0 => ("*".to_owned(), min, max, 1),
            1 => (format!("?/{step}"), min, max, step),
            2 => (format!("{first}/{step}"), first, max, step),
            3 => (format!("{first}-{last}"), first, last, 1),
            4 => (format!("{first}-{last}/{step}"), first, last, step),
            _ => (format!("{first:02}"), first, first, 1),
        };
        has_star |= text.starts_with(['*', '?']);
        values.extend((first..=last).filter(|value| (value - first) % step == 0));
        texts.push(text);
    }
    (texts.join(","), values, has_star)
}

#[test]
fn the_next_slot_is_the_one_that_walking_the_calendar_finds() {
    let mut random = fastrand::Rng::with_seed(6);
    let mut compared = 0;
    for _ in 0..300 {
        let fields = [(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)]
            .map(|(min, max)| random_field(&mut random, min, max));
        let text = fields.each_ref().map(|(text, ..)| text.as_str()).join(" ");
        let [minutes, hours, days, months, weekdays] =
            fields.each_ref().map(|(_, values, _)| values);
        let has_star = fields[2].2 || fields[4].2;
        let fits = |date: &Date| {
            let day = days.contains(&date.day());
            let weekday = weekdays.contains(&date.weekday().to_sunday_zero_offset());
            months.contains(&date.month())
                && if has_star {
                    day && weekday
                } else {
                    day || weekday
                }
        };
        let now = Timestamp::from_second(random.i64(0..4_000_000_000)).unwrap();
        let dates = Offset::UTC
            .to_datetime(now)
            .date()
            .series(jiff::Span::new().days(1));
        let expected = dates.take(50 * 366).filter(fits).find_map(|date| {
            let times = hours.iter().flat_map(|hour| {
                minutes
                    .iter()
                    .map(move |minute| date.at(*hour, *minute, 0, 0))
            });
            times
                .map(|time| Offset::UTC.to_timestamp(time).unwrap())
                .filter(|slot| *slot > now)
                .min()
        });
        assert_eq!(
            Cron::parse(&text).ok().and_then(|cron| cron.after(now)),
            expected,
            "{text} after {now}"
        );
        compared += usize::from(expected.is_some());
    }
    assert!(compared > 250);
}

#[test]
fn the_ends_of_time_and_the_longest_texts_cause_no_panic() {
    let every_minute = Cron::parse("* * * * *").unwrap();
    assert_eq!(every_minute.after(Timestamp::MAX), None);
    assert!(every_minute.after(Timestamp::MIN) > Some(Timestamp::MIN));
    let last_year: Timestamp = "9999-06-01T00:00:00Z".parse().unwrap();
    assert_eq!(Cron::parse("@yearly").unwrap().after(last_year), None);

    let list = Cron::parse(&format!("{}7 * * * *", "7,".repeat(100_000))).unwrap();
    assert_eq!(
        list.after(Timestamp::UNIX_EPOCH),
        Timestamp::from_second(7 * 60).ok()
    );
    for text in [
        "* ".repeat(100_000),
        format!("{} * * * *", "9".repeat(100_000)),
    ] {
        assert!(Cron::parse(&text).unwrap_err().len() < 200);
    }
}

fn slots(text: &str, zone: &str, from: &str) -> impl Iterator<Item = Timestamp> + use<> {
    let cron = Cron::parse(text).unwrap().in_zone(Some(zone)).unwrap();
    let from = format!("2026-{from}:00Z").parse().ok();
    std::iter::successors(from, move |slot| cron.after(*slot)).skip(1)
}

#[test]
fn daylight_saving_neither_skips_nor_doubles_a_run() {
    // Berlin's clocks change at 01:00 UTC: from 2:00 to 3:00 on 29 March, and back on 25 October.
    for (text, from, expected) in [
        ("30 2 * * *", "03-28T00:00", "28T01:30 29T01:00 30T00:30"),
        ("0 3 * * *", "03-28T00:00", "28T02:00 29T01:00 30T01:00"),
        ("0 2,3 * * *", "03-29T00:00", "29T01:00 30T00:00 30T01:00"),
        ("30 2 * * *", "10-24T00:00", "24T00:30 25T00:30 26T01:30"),
        ("30 2 * * *", "10-25T01:10", "26T01:30 27T01:30 28T01:30"),
        ("0 3 * * *", "10-24T00:00", "24T01:00 25T02:00 26T02:00"),
        ("30 * * * *", "03-29T00:00", "29T00:30 29T01:30 29T02:30"),
        ("30 * * * *", "10-25T00:00", "25T00:30 25T01:30 25T02:30"),
    ] {
        let found = slots(text, "Europe/Berlin", from).take(3);
        let found = Vec::from_iter(found.map(|slot| slot.strftime("%dT%H:%M").to_string()));
        assert_eq!(found.join(" "), expected, "{text} after {from}");
    }
}

#[test]
fn a_daily_run_happens_once_on_each_local_day_of_a_year() {
    // Santiago and Havana change at midnight, Lord Howe by half an hour, and Troll by two hours.
    let zones =
        "America/New_York America/Santiago America/Havana Australia/Lord_Howe Antarctica/Troll";
    for name in zones.split(' ') {
        for text in ["0 0 * * *", "45 1 * * *", "15 2 * * *", "30 23 * * *"] {
            let zone = Cron::parse(text).unwrap().in_zone(Some(name)).unwrap().zone;
            let days = slots(text, name, "01-01T00:00").take(366);
            let days = Vec::from_iter(days.map(|slot| zone.to_datetime(slot).date()));
            for pair in days.windows(2) {
                assert_eq!(pair[0].tomorrow().unwrap(), pair[1], "{text} in {name}");
            }
        }
    }
}

#[test]
fn a_zone_in_the_expression_is_pointed_to_the_annotation() {
    let problem = Cron::parse("CRON_TZ=Europe/Berlin 0 2 * * *").unwrap_err();
    assert!(problem.contains(ZONE_ANNOTATION), "{problem}");
}
