use super::*;

const TWO_USERS: &str = "
current-context: b
contexts:
- {name: a, context: {cluster: a, user: a}}
- {name: b, context: {cluster: b, user: b, namespace: n1}}
clusters:
- {name: a, cluster: {server: 'https://a'}}
- {name: b, cluster: {server: 'https://b', certificate-authority: /ca, future: [1, 2.5, null]}}
users:
- {name: a, user: {token: hunter2}}
- name: b
";

fn value(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[test]
fn only_the_current_token_and_ca_change() {
    let mut expected = value(TWO_USERS);
    expected["users"][1]["user"] = json!({"token": "new"});
    for text in [
        TWO_USERS,
        &value(TWO_USERS).to_string(),
        &format!("\u{feff}{}", TWO_USERS.replace('\n', "\r\n")),
    ] {
        assert_eq!(
            value(
                &Kubeconfig::parse(text.as_bytes())
                    .unwrap()
                    .render("new", None)
                    .unwrap()
            ),
            expected
        );
    }
    let text = Kubeconfig::parse(TWO_USERS.as_bytes())
        .unwrap()
        .render("new", Some(b"PEM"))
        .unwrap();
    expected["clusters"][1]["cluster"] =
        json!({"server": "https://b", CA_DATA: "UEVN", "future": [1, 2.5, null]});
    assert_eq!(value(&text), expected);
    let read = Kubeconfig::parse(text.as_bytes()).unwrap();
    assert_eq!(
        (read.token(), read.ca()),
        (Some("new"), Some(b"PEM".to_vec()))
    );
}

#[test]
fn what_is_missing_is_named_and_nothing_is_quoted() {
    let bomb: String = (1..30)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
        .collect();
    let cases = [
        (String::new(), "no current-context"),
        ("hunter2".to_owned(), "no current-context"),
        (
            TWO_USERS.replace("current-context: b", "current-context: hunter2"),
            "contexts",
        ),
        (TWO_USERS.replace("user: b,", ""), "users"),
        (
            TWO_USERS.replace("- name: b", "- {name: b, user: hunter2}"),
            "users",
        ),
        (TWO_USERS.replace("hunter2}}", "hunter2}}}"), "line 10"),
        (format!("{TWO_USERS}---\n{TWO_USERS}"), "one YAML"),
        ("[".repeat(100_000), "64 levels"),
        (format!("a0: &a0 x\n{bomb}"), "one YAML"),
    ];
    for (text, expected) in cases {
        let problem = Kubeconfig::parse(text.as_bytes()).err().unwrap();
        assert!(
            problem.contains(expected) && !problem.contains("hunter2"),
            "{expected}: {problem}"
        );
    }
}

#[test]
fn any_string_in_an_unknown_field_survives() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [
        "yes", "null", "~", "0", "1e3", "0x1f", "1:2", ".", "-", ": ", " #", " ", "\n", "\t", "'",
        "\"", "\\", "*", "<<", "é", "\u{85}", "\u{0}",
    ];
    for _ in 0..200 {
        let text: String = (0..random.usize(..4))
            .filter_map(|_| random.choice(pieces))
            .collect();
        let mut document = value(TWO_USERS);
        document["users"][1]["user"] = json!({"token": "new"});
        document["extensions"] = json!([{"value": text, format!("key{text}"): [text]}]);
        let rendered = Kubeconfig::parse(document.to_string().as_bytes())
            .unwrap()
            .render("new", None)
            .unwrap();
        assert_eq!(value(&rendered), document, "{text:?}");
    }
}

#[test]
fn a_damaged_kubeconfig_is_refused_or_gets_the_token() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..400 {
        let mut bytes = TWO_USERS.as_bytes().to_vec();
        let start = random.usize(..bytes.len());
        bytes.splice(
            start..(start + random.usize(..12)).min(bytes.len()),
            random.choice(*b"{}[]:-&* \n\xff"),
        );
        if let Ok(kubeconfig) = Kubeconfig::parse(&bytes) {
            let text = kubeconfig.render("new", Some(b"PEM")).unwrap();
            assert_eq!(
                Kubeconfig::parse(text.as_bytes()).unwrap().token(),
                Some("new")
            );
        }
    }
}

fn random_value(random: &mut fastrand::Rng, levels: usize) -> Value {
    let width = random.usize(..4);
    match random.u8(..if levels == 0 { 5 } else { 9 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => (random.i64(..) >> random.u32(..64)).into(),
        3 => (f64::from(random.i32(..)) + 0.5).into(),
        4 => random_text(random).into(),
        5 | 6 => (0..width)
            .map(|_| random_value(random, levels - 1))
            .collect(),
        _ => (0..width)
            .map(|_| (random_text(random), random_value(random, levels - 1)))
            .collect(),
    }
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let pieces = [
        "",
        "no",
        "Null",
        "~",
        "010",
        "1_0",
        ".inf",
        "<<",
        "=",
        "? ",
        "- ",
        ": ",
        "&a",
        "*a",
        "!t",
        "|",
        "%",
        "---",
        "[",
        "{",
        ",",
        " ",
        "\n",
        "\r",
        "\u{2028}",
        "\u{feff}",
        "\u{7f}",
        "😀",
        "a long run of words that a writer might want to fold ",
    ];
    (0..random.usize(1..4))
        .filter_map(|_| random.choice(pieces))
        .collect()
}

#[test]
fn any_structure_and_any_token_survive_an_edit_and_a_second_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut document = value(TWO_USERS);
        document["extensions"] = random_value(&mut random, 4);
        let token = random_text(&mut random);
        let edit = |text: &str| {
            Kubeconfig::parse(text.as_bytes())
                .expect(text)
                .render(&token, None)
                .unwrap()
        };
        // YAML takes these two characters only as escapes.
        let once = edit(
            &document
                .to_string()
                .replace('\u{7f}', "\\u007f")
                .replace('\u{feff}', "\\ufeff"),
        );
        document["users"][1]["user"] = json!({"token": token});
        assert_eq!(value(&once), document, "{once}");
        assert_eq!(edit(&once), once);
    }
}

#[test]
fn a_field_of_the_wrong_type_is_refused_or_gets_the_token() {
    let fields = [
        "",
        "/current-context",
        "/contexts",
        "/contexts/1",
        "/contexts/1/name",
        "/contexts/1/context",
        "/contexts/1/context/user",
        "/contexts/1/context/cluster",
        "/clusters",
        "/clusters/1",
        "/clusters/1/cluster",
        "/users",
        "/users/1",
        "/users/1/name",
    ];
    let (mut random, whole) = (fastrand::Rng::with_seed(4), value(TWO_USERS));
    let mut accepted = 0;
    for _ in 0..400 {
        let mut document = whole.clone();
        *document
            .pointer_mut(random.choice(fields).unwrap())
            .unwrap() = random_value(&mut random, 2);
        if let Ok(kubeconfig) = Kubeconfig::parse(document.to_string().as_bytes()) {
            let text = kubeconfig.render("new", Some(b"PEM")).unwrap();
            assert_eq!(
                Kubeconfig::parse(text.as_bytes()).unwrap().token(),
                Some("new"),
                "{document}"
            );
            accepted += 1;
        }
    }
    assert!((20..380).contains(&accepted), "{accepted}");
}
