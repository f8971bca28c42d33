//! The cases for which Kubernetes has another result than the specification. They still run, and
//! must give exactly the result of Kubernetes 1.36, which uses cel-go 0.26.

use crate::case::Value;

pub struct Departure {
    /// The row of the manual that describes it.
    pub topic: &'static str,
    /// `file/section/name`.
    pub case: String,
    /// None for an error.
    pub result: Option<Value>,
}

#[rustfmt::skip]
pub fn all() -> Vec<Departure> {
    let scalar = |kind, text: &str| Some(Value::Scalar(kind, text.into()));
    let text = |text: &str| Some(Value::Str(text.into()));
    let groups = [
        // cel-go: `evalMap.Eval` in interpreter/interpretable.go.
        ("A repeated key", "fields/qualified_identifier_resolution", vec![
            ("map_value_repeat_key", scalar("int", "3")),
        ]),
        // cel-go: `refQualify` in interpreter/attributes.go, without `errorOnBadPresenceTest`.
        ("An optional field of a scalar or null", "optionals/optionals", vec![
            ("map_null_entry_no_such_key", scalar("bool", "false")),
            ("map_present_key_invalid_field", scalar("bool", "false")),
        ]),
        // cel-go: `indexOfOffset` and `lastIndexOfOffset` in ext/strings.go.
        ("A search that starts past the end", "string_ext/value_errors", vec![
            ("indexof_out_of_range", scalar("bool", "true")),
            ("lastindexof_out_of_range", scalar("bool", "true")),
        ]),
        // Kubernetes: `parseIPAddr` in apiserver's pkg/cel/library/ip.go.
        ("An IPv4-mapped address", "network_ext/ipv4", vec![
            ("ipv4_equals_ipv6", None),
            ("ipv4_not_equals_ipv6", None),
        ]),
        // The rest is cel-go's ext/formatting.go, which serves the strings extension up to version 3.
        ("Scientific notation", "string_ext/format", vec![
            ("scientific notation formatting clause", text("1.052033×10⁰³")),
            ("scientific notation formatting clause in a string variable", text("1.052033×10⁰³")),
            ("default precision for scientific notation", text("2.718280×10⁰⁰")),
            ("dyntype support for scientific notation", text("2.718280×10⁰⁰")),
        ]),
        ("Infinity and NaN", "string_ext/format", vec![
            ("NaN support for scientific notation", text("   NaN")),
            ("positive infinity support for scientific notation", text("     ∞")),
            ("negative infinity support for scientific notation", text("    -∞")),
            ("positive infinity support for fixed-point", text("∞")),
            ("negative infinity support for fixed-point", text("-∞")),
            ("dyntype NaN/infinity support", text(r#"["NaN", "+Inf", "-Inf"]"#)),
        ]),
        ("A formatted list or map", "string_ext/format", vec![
            ("list support for string",
             text(r#"["abc", 3.140000, null, [9, 8, 7, 6], timestamp("2023-02-03T23:31:20Z")]"#)),
            ("map support for string",
             text(r#"{"key1":b"xyz", "key2":duration("7200s"), "key3":2.718280, "key4":true, "key5":null}"#)),
            ("map support (all key types)", text(r#"{1:"value1", 2:"value2", true:"NaN"}"#)),
            ("dyntype support for lists", text(r#"[6, 4.200000, "a string"]"#)),
            ("dyntype support for maps", text(r#"{"strKey":"x", 6:duration("422s"), true:42}"#)),
        ]),
    ];
    let departures = groups.into_iter().flat_map(|(topic, section, cases)| {
        cases.into_iter().map(move |(name, result)| {
            Departure { topic, case: format!("{section}/{name}"), result }
        })
    });
    departures.collect()
}
