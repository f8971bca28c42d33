use super::*;

#[test]
fn reads_what_go_reads() {
    let ms = |n| Ok(Duration::from_millis(n));
    let cases = [
        ("0", ms(0)),
        ("-0s", ms(0)),
        ("1h30m", ms(5_400_000)),
        ("1.5h", ms(5_400_000)),
        (".5h", ms(1_800_000)),
        ("5.s", ms(5_000)),
        ("+90m", ms(5_400_000)),
        ("1000us1000\u{b5}s1000\u{3bc}s1000000ns", ms(4)),
        ("1.00000000000000000000000000001s", ms(1_000)),
        ("2562047h", ms(2_562_047 * 3_600_000)),
        ("2562048h", Err(Error::TooLong)),
        ("99999999999999999999999h", Err(Error::TooLong)),
        ("-1h", Err(Error::Negative)),
    ];
    for (text, expected) in cases {
        assert_eq!(parse(text), expected, "{text}");
    }
    for text in [
        "", "+", "1d", "3600", "1h 30m", "1H", "1e3s", "1h0", "+-1h", ".s", "1..5s", "h",
    ] {
        assert_eq!(parse(text), Err(Error::Syntax), "{text}");
    }
}

/// The values are those of OPA's `time.parse_duration_ns`.
#[test]
fn signs_and_fractions_are_those_of_go() {
    let cases = [
        ("-1h30.5m", Ok(-5_430_000_000_000)),
        ("-0", Ok(0)),
        ("-2562047h47m16.854775808s", Ok(i64::MIN)),
        ("-2562047h47m16.854775809s", Err(Error::TooLong)),
        ("0.3333333333333333333h", Ok(1_200_000_000_000)),
        ("1h-1m", Err(Error::Syntax)),
    ];
    for (text, expected) in cases {
        assert_eq!(parse_signed(text), expected, "{text}");
    }
}

#[test]
fn prints_what_go_prints() {
    for text in [
        "0s",
        "999ns",
        "1.5\u{b5}s",
        "350ms",
        "10s",
        "1m0s",
        "1m2.5s",
        "12h0m0s",
    ] {
        assert_eq!(format(parse(text).unwrap()), text);
    }
}

#[test]
fn any_duration_survives_a_round_trip_and_no_text_panics() {
    let mut random = fastrand::Rng::with_seed(1);
    let alphabet: Vec<char> = "0199..+-hmsnu\u{b5} ".chars().collect();
    for _ in 0..5_000 {
        let duration = Duration::from_nanos(random.u64(..) >> random.u32(1..64));
        assert_eq!(parse(&format(duration)), Ok(duration));
        let text: String = (0..random.usize(..8))
            .filter_map(|_| random.choice(&alphabet))
            .collect();
        if let Ok(duration) = parse(&text) {
            assert_eq!(parse(&format(duration)), Ok(duration), "{text}");
        }
    }
}

#[test]
fn terms_in_any_order_add_up_until_they_pass_63_bits() {
    let units = [
        ("ns", 1),
        ("us", 1_000),
        ("ms", 1_000_000),
        ("s", SECOND),
        ("m", 60 * SECOND),
        ("h", 3600 * SECOND),
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..5_000 {
        let (mut text, mut nanos) = (String::new(), 0);
        for _ in 0..random.usize(1..5) {
            let (unit, scale) = units[random.usize(..units.len())];
            let (whole, thousandths) = (random.u64(..) >> random.u32(20..64), random.u128(..1000));
            text += &format!(
                "{}{whole}.{thousandths:03}{unit}",
                "0".repeat(random.usize(..30))
            );
            nanos += (u128::from(whole) * 1000 + thousandths) * scale / 1000;
        }
        let expected = match i64::try_from(nanos) {
            Ok(nanos) => Ok(Duration::from_nanos(nanos.cast_unsigned())),
            Err(_) => Err(Error::TooLong),
        };
        assert_eq!(parse(&text), expected, "{text}");
        refused += usize::from(expected.is_err());
    }
    assert!((500..4_500).contains(&refused), "{refused}");
}

/// An annotation may have 256 KiB.
#[test]
fn the_longest_duration_and_the_longest_texts_are_read() {
    let longest = Duration::from_nanos(i64::MAX.cast_unsigned());
    assert_eq!(parse("2562047h47m16.854775807s"), Ok(longest));
    assert_eq!(parse("2562047h47m16.854775808s"), Err(Error::TooLong));
    assert_eq!(
        parse(&"1s".repeat(1 << 17)),
        Ok(Duration::from_secs(1 << 17))
    );
    assert_eq!(parse(&("9".repeat(1 << 18) + "s")), Err(Error::TooLong));
    assert_eq!(
        parse(&format!("0.{}s", "9".repeat(1 << 18))),
        Ok(Duration::from_secs(1))
    );
}
