use serde_json::{from_value, json};

use super::{format::Format, *};
use crate::secret::{self, Spec};

fn spec(key: &str) -> Spec {
    let s3 = json!({"endpoint": "http://s3:9000/x", "accessKeyID": "id", "accessSecretKey": key});
    from_value(json!({"bucketName": "b", "secretS3": s3})).unwrap()
}

fn render(key: &str, source: &str, secret_key: &str) -> Result<String, String> {
    language::render(key, source, &Values::new(&spec(secret_key), "A\nB\n"))
}

#[test]
#[rustfmt::skip]
fn a_value_is_escaped_for_the_format_of_its_key() {
    let cases = [
        ("credentials", "k = {{ accessSecretKey }}\r\n", "a/b+c=#", "k = a/b+c=#\r\n"),
        ("a.json", r#"{"k":{{ accessSecretKey }}, "i": {{ insecure }}}"#, "a\"\\\n", r#"{"k":"a\"\\\n", "i": true}"#),
        ("a.YML", "k: {{ accessSecretKey }}", "0123", r#"k: "0123""#),
        ("a.toml", "k={{ accessSecretKey }}", "\u{7f}é", r#"k="\u007fé""#),
        ("a.yaml", r#"u: {{ "s3://" ~ accessSecretKey | urlencode ~ "@" ~ host }}"#, "a/b-c +", r#"u: "s3://a%2Fb-c%20%2B@s3:9000""#),
        ("a.xml", "<k>{{ accessSecretKey }}</k>", "<&'\t\r\n", "<k>&lt;&amp;&apos;&#9;&#13;&#10;</k>"),
        (".env", "K={{ accessSecretKey }} U={{ endpoint }}/{{ bucketName }}", "$(a)'", r#"K='$(a)'"'" U=http://s3:9000/x/b"#),
        (".env", "# It's\nK={{ accessSecretKey }}", "a+b==", "# It's\nK=a+b=="),
        ("a.yaml", "# It's {{ region }}\na: |\n  it's\nb:\n  - c: d\n    e: &e {{ bucketName }} # f\n  - {{ region }}\n  - [a, {{ region }}]", "a", "# It's \"\"\na: |\n  it's\nb:\n  - c: d\n    e: &e \"b\" # f\n  - \"\"\n  - [a, \"\"]"),
        ("a.yaml", "k: {% if region %}{{ region }}{% else %}{{ bucketName }}{% endif %}", "a", r#"k: "b""#),
        ("a.yaml", "k: |\n  key = {{ (accessSecretKey ~ region) | raw }}", "a", "k: |\n  key = a"),
        ("config", "{{ accessSecretKey | json }} {{ region | shell }}", "a", r#""a" ''"#),
        ("a.yaml", "u: s3://{{ bucketName | raw }}/x", "a", "u: s3://b/x"),
        ("a", "{{ 'http' if insecure == true else 'https' }}", "a", "http"),
        ("ca.pem", "{{ caBundle | raw }}", "a", "A\nB\n"),
        ("a", r#"{{ region or "us-east-1" }}{{ "x" if accessToken }}"#, "a", "us-east-1"),
        ("a", "  {% if region != '' %}\nr\n  {% elif not accessToken %}\ns\n{% endif %}\n{# c #}{% raw %}{{ 1 }}{% endraw %}", "a", "s\n{{ 1 }}"),
    ];
    for (key, source, value, expected) in cases {
        assert_eq!(render(key, source, value).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn json_and_yaml_read_back_any_value() {
    let alphabet: Vec<char> = "a0 \"'\\#:{}\n\r\t\0\u{7f}\u{85}\u{a0}é\u{2028}\u{feff}\u{ffff}😀"
        .chars()
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let length = random.usize(..8);
        let text: String = (0..length)
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect();
        let quoted = Format::Json.escape(&text).unwrap();
        assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), text);
        let yaml: BTreeMap<String, String> =
            serde_saphyr::from_str(&format!("k: {quoted}\n")).unwrap();
        assert_eq!(yaml["k"], text);
    }
}

#[test]
#[rustfmt::skip]
fn a_bad_template_names_its_line_and_no_value() {
    let long_tag = format!("{{{{ {}region }}}}", "not ".repeat(2000));
    let many_conditions = format!("{{% if region %}}{}", "{%elif host%}".repeat(600));
    let cases = [
        ("a", "\n{{ secretKey }}", "line 2: secretKey is not available; the variables and filters are bucketName,"),
        ("a", "{% if region %}\n{{ typo }}{% endif %}", "line 2: typo is not"),
        ("a", "\n\n{{ region", "line 3: unexpected end of input"),
        ("a", "{{ 'a }}", "line 1: unexpected end of string"),
        ("a", "\n{{ accessToken }}", "line 2: a variable is not set"),
        ("a", "{{ accessToken | json }}", "line 1: a variable is not set"),
        ("a", r#"{% if insecure == "true" %}a{% endif %}"#, "line 1: insecure is true or false"),
        ("a", "{{ 'false' != insecure }}", "line 1: insecure is true or false"),
        ("a", "{{ region | default('x') }}", "line 1: default is not available; write {{ region or"),
        ("a", "{{ .region }}", "line 1: `.` is not available"),
        ("a", "{{ accessSecretKey() }}", "line 1: "),
        ("a", "\n{{ caBundle }}", "line 2: a value has characters"),
        ("a", "{{ accessSecretKey ~ ' #' }}", "line 1: a value has characters"),
        ("a.json", "{\n\"k\": \"{{ region }}\"}", "line 2: a value gets its own quotes"),
        ("a.json", r#"{"k": "a {{ region }} b"}"#, "line 1: a value gets its own quotes"),
        ("a.yaml", "k: s3://{{ bucketName }}", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: {{ bucketName }}/x", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: {{ host }}{{ region }}", "line 1: a value gets its own quotes"),
        ("a.sh", r#"K="{{ accessSecretKey }}""#, "line 1: a value gets its own quotes"),
        ("a.sh", "K='a\n{{ accessSecretKey }}'", "line 2: a value gets its own quotes"),
        ("a.yaml", "k: 'a {{ region }} b'", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: 'a\n  b: {{ region }}\n  c'", "line 2: a value gets its own quotes"),
        ("a.yaml", "k: a {{ region }}", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: a, {{ region }}", "line 1: a value gets its own quotes"),
        ("a.yaml", "k:{{ region }}", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: {{ region }} b", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: {{ host }}:9000", "line 1: a value gets its own quotes"),
        ("a.yaml", "k: a\n  {{ region }}", "line 2: a value gets its own quotes"),
        ("a.yaml", "k: |\n  key = {{ accessSecretKey }}", "line 2: a value gets its own quotes"),
        ("a.yaml", "- k: >-\n\n    a:\n      b: {{ region }}", "line 4: a value gets its own quotes"),
        ("a.yaml", "- |\n  {{ region }}", "line 2: a value gets its own quotes"),
        ("a.toml", "k = 'a, {{ region }}, b'", "line 1: a value gets its own quotes"),
        ("a.toml", "k = \"\"\"\n{{ region }}\n\"\"\"", "line 2: a value gets its own quotes"),
        ("a.yaml", r#"k: "{{ "x" | raw ~ region }}""#, "line 1: json, xml, shell and raw must end"),
        ("a.yaml", r#"k: "{{ region or "x" | raw }}""#, "line 1: json, xml, shell and raw must end"),
        ("a.yaml", r#"k: "{{ host if host else "x" | raw }}""#, "line 1: json, xml, shell and raw must end"),
        ("a.yaml", "k: {{ (region | json) ~ host }}", "line 1: json, xml, shell and raw must end"),
        // These would let a template's failure tell part of a key.
        ("a", "{% if 's' in accessSecretKey %}{% endif %}", "line 1: in is not"),
        ("a", "{{ accessSecretKey < 's' }}", "line 1: `<` is not"),
        ("a", "{{ accessSecretKey[0] }}", "line 1: `[` is not"),
        // These would take time, memory or stack.
        ("a", "{% for a in region %}{% endfor %}", "line 1: for is not"),
        ("a", "{% set region = region ~ region %}", "line 1: set is not"),
        ("a", "{% include '/etc/passwd' %}", "line 1: include is not"),
        ("a", "{{ region * 999999999 }}", "line 1: `*` is not"),
        ("a", &long_tag, "line 1: a tag has at most 32"),
        ("a", &many_conditions, "line 1: a template has at most 32"),
        ("a", &"x".repeat(8193), "is over 8 KiB"),
    ];
    for (key, source, expected) in cases {
        let problem = render(key, source, "sesame").expect_err(source);
        assert!(problem.starts_with(expected) && !problem.contains("sesame"), "{source}: {problem}");
    }
}

#[test]
fn large_values_meet_the_limits_on_output_and_memory() {
    let (key, once) = ("k".repeat(32 << 10), "{{ accessSecretKey }}");
    assert_eq!(render("a", &once.repeat(2), &key).unwrap().len(), 64 << 10);
    let nested = format!("{{{{ accessSecretKey{} }}}}", "|urlencode".repeat(15));
    for (source, key, expected) in [
        (once.repeat(3), key.clone(), "its result is over 64 KiB"),
        (once.repeat(300), key, "takes too much work or memory"),
        (
            nested,
            "\"".repeat(32 << 10),
            "takes too much work or memory",
        ),
    ] {
        let problem = render("a", &source, &key).map(drop).unwrap_err();
        assert!(problem.ends_with(expected), "{problem}");
    }
}

struct Case {
    secret: Secret,
    access: BucketAccess,
    class: Option<BucketAccessClass>,
}

impl Case {
    /// The class has the template `one`, and lets the access have `two`.
    fn new() -> Self {
        let object = |name| json!({"metadata": {"name": name}});
        let mut class = BucketAccessClass::default();
        class.metadata.name = Some("gold".into());
        class.annotate("flotilla/template.one", "1 {{ accessSecretKey }}");
        class.annotate(ACCESS_TEMPLATES, "true");
        let mut access: BucketAccess = from_value(object("app")).unwrap();
        access.annotate("flotilla/template.two", "2 {{ accessSecretKey }}");
        let mut case = Self {
            secret: secret::empty(&access, "s"),
            access,
            class: Some(class),
        };
        assert_eq!(case.grant("old"), "one=1 old two=2 old | ");
        case
    }

    fn ask(&mut self, key: &str, source: &str) {
        self.access.annotate(&format!("{TEMPLATE}{key}"), source);
    }

    fn on_class(&mut self, annotation: &str, value: &str) {
        self.class.as_mut().unwrap().annotate(annotation, value);
    }

    fn put(&mut self, key: &str, value: &str) {
        let data = self.secret.data.get_or_insert_default();
        data.insert(key.into(), ByteString(value.into()));
    }

    /// The short keys of the Secret after a grant, and the problem.
    fn grant(&mut self, key: &str) -> String {
        secret::render(&mut self.secret, &self.access, "d", spec(key), None);
        let failure = render_templates(&mut self.secret, &self.access, self.class.as_ref());
        let mut again = self.secret.clone();
        let repeated = render_templates(&mut again, &self.access, self.class.as_ref());
        assert!(again == self.secret && repeated == failure);
        assert!(secret::contents(&self.secret) == Some(spec(key)));
        let data = self.secret.data.iter().flatten();
        let keys: String = data
            .filter(|(_, value)| value.0.len() < 50)
            .map(|(key, value)| format!("{key}={} ", String::from_utf8_lossy(&value.0)))
            .collect();
        let failure = failure.map(|failure| failure.to_string());
        format!("{keys}| {}", failure.unwrap_or_default())
    }
}

#[test]
#[rustfmt::skip]
fn templated_keys_follow_a_new_key_and_never_keep_it_from_the_secret() {
    type Change = fn(&mut Case);
    // What the keys are, and part of the problem.
    let cases: &[(&str, Change, &str, &str)] = &[
        ("nothing else", |_| {}, "one=1 new two=2 new", ""),
        ("misspelt", |case| case.on_class("flotilla/templates.a", "x"), "one=1 new two=2 new", "templates.a of BucketAccessClass gold: is misspelt"),
        ("edited", |case| case.ask("two", "x"), "one=1 new two=x", ""),
        ("removed", |case| case.ask("two", ""), "one=1 new", ""),
        ("removed from the class", |case| case.on_class("flotilla/template.one", ""), "two=2 new", ""),
        ("the class's name", |case| case.ask("one", "x"), "one=1 new two=2 new", "template.one of BucketAccess app: its class has a template of that name"),
        ("the class's name, broken", |case| { case.on_class("flotilla/template.one", "{{"); case.ask("one", "x") }, "one=1 new two=2 new", "template.one of BucketAccessClass gold"),
        ("not allowed", |case| case.on_class(ACCESS_TEMPLATES, ""), "one=1 new", "template.two of BucketAccess app: is not allowed"),
        ("allowed by itself", |case| { case.on_class(ACCESS_TEMPLATES, "false"); case.access.annotate(ACCESS_TEMPLATES, "true") }, "one=1 new", "is not allowed"),
        ("edited with the class gone", |case| { case.class = None; case.ask("one", "x"); case.ask("three", "x") }, "one=1 new two=2 new", "while its class is gone"),
        ("crowding out the class", |case| (10..26).for_each(|n| case.ask(&format!("a{n}"), &"x".repeat(50))), "one=1 new", "template.a25 of BucketAccess app: a Secret has at most 16"),
        ("class gone", |case| case.class = None, "one=1 new two=2 new", ""),
        ("key edited", |case| case.put("one", "x"), "one=1 new two=2 new", ""),
        ("broken", |case| case.ask("two", "{{"), "one=1 new two=2 new", "flotilla/template.two of BucketAccess app: line 1"),
        ("broken in the class", |case| case.on_class("flotilla/template.a", "\n{{ a }}"), "one=1 new two=2 new", "flotilla/template.a of BucketAccessClass gold: line 2"),
        ("BucketInfo", |case| case.ask("BucketInfo", "x"), "one=1 new two=2 new", "is a standard key"),
        ("a format that is off", |case| case.ask("BUCKET_NAME", "x"), "one=1 new two=2 new", "is a standard key"),
        ("forged copy", |case| case.secret.annotate("flotilla/rendered.BucketInfo", "x"), "one=1 new two=2 new", ""),
        ("invalid key", |case| case.ask("..data", "x"), "one=1 new two=2 new", "two dots"),
        ("the user's key", |case| { case.put("own", "mine"); case.ask("own", "x") }, "one=1 new own=mine two=2 new", "somebody else has put own"),
        ("full of data", |case| case.put("big", &"x".repeat(1 << 20)), "", "no room"),
        ("full of annotations", |case| case.secret.annotate("big", &"x".repeat(250 << 10)), "", "no room"),
        ("too many", |case| (10..25).for_each(|n| case.ask(&format!("z{n}"), &"x".repeat(50))), "one=1 new two=2 new", "template.z24 of BucketAccess app: a Secret has at most 16"),
    ];
    for (name, change, keys, problem) in cases {
        let mut case = Case::new();
        change(&mut case);
        let found = case.grant("new");
        let (found_keys, failure) = found.split_once("| ").unwrap();
        assert_eq!(found_keys.trim(), *keys, "{name}");
        assert!(failure.contains(problem) && failure.is_empty() == problem.is_empty(), "{name}: {failure}");
    }
}
