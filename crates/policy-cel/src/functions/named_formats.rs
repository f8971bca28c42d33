//! Kubernetes' format library: `format.dns1123Label().validate(name)`. The problems that it lists
//! end up in violation messages, so they have Kubernetes' wording.

use flotilla_text::names::{is_dns_word, is_label_word};
use go_compat::url::Url;

use crate::budget::Budget;
use crate::fault::Result;
use crate::kind::Kind::{Format, Optional, Str};
use crate::overload::{Overload, global, method};
use crate::time::{fields, parse_clock, parse_date};
use crate::value::{NamedFormat, Value};

/// Each format is both a function and a name for `format.named`.
macro_rules! formats {
    ($($name:literal => $problems:expr,)*) => {
        static FORMATS: &[NamedFormat] = &[$(NamedFormat { name: $name, problems: $problems },)*];

        pub(super) const OVERLOADS: &[Overload] = &[
            $(global(concat!("format.", $name), &[], Format, |_, _| {
                Ok(named($name).unwrap_or(Value::Null))
            }),)*
            global("format.named", &[Str], Optional, |b, a| b.optional(named(a[0].str()?))),
            method("validate", &[Format, Str], Optional, validate),
        ];
    };
}

formats! {
    "dns1123Label" => dns1123_label,
    "dns1123Subdomain" => dns1123_subdomain,
    "dns1035Label" => dns1035_label,
    "dns1123LabelPrefix" => |text| dns1123_label(&completed(text)),
    "dns1123SubdomainPrefix" => |text| dns1123_subdomain(&completed(text)),
    "dns1035LabelPrefix" => |text| dns1035_label(&completed(text)),
    "qualifiedName" => qualified_name,
    "labelValue" => label_value,
    "uri" => |text| Vec::from_iter(Url::parse_request(text).err()),
    "uuid" => |text| unless(is_uuid(text), "does not match the UUID format"),
    "byte" => |text| unless(is_base64(text), "invalid base64"),
    "date" => |text| unless(parse_date(text).is_some(), "invalid date"),
    "datetime" => |text| unless(is_datetime(text), "invalid datetime"),
}

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const NAME: &str = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";
const ENDS: &str = "and must start and end with an alphanumeric character";
const LOWER_CASE: &str = "must consist of lower case alphanumeric characters";

fn named(name: &str) -> Option<Value<'static>> {
    FORMATS
        .iter()
        .find(|format| format.name == name)
        .map(Value::Format)
}

fn validate<'a>(budget: &Budget<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let problems = (args[0].format()?.problems)(args[1].str()?);
    if problems.is_empty() {
        return Ok(Value::Optional(None));
    }
    let problems: Result<Vec<_>> = problems.iter().map(|text| budget.string(text)).collect();
    budget.optional(Some(budget.list(problems?.into_iter())?))
}

fn unless(valid: bool, problem: &str) -> Vec<String> {
    Vec::from_iter((!valid).then(|| problem.to_owned()))
}

fn too_long(text: &str, most: usize) -> Vec<String> {
    Vec::from_iter((text.len() > most).then(|| format!("must be no more than {most} characters")))
}

fn mismatch(rule: &str, pattern: &str, examples: &[&str]) -> String {
    let examples: Vec<_> = examples.iter().map(|text| format!("'{text}', ")).collect();
    let examples = examples.join(" or ");
    format!("{rule} (e.g. {examples}regex used for validation is '{pattern}')")
}

/// A prefix may end in a dash. Kubernetes replaces the dash and the byte before it.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-') {
        Some(stem) if !stem.is_empty() => {
            String::from_utf8_lossy(&stem.as_bytes()[..stem.len() - 1]).into_owned() + "a"
        }
        _ => prefix.to_owned(),
    }
}

fn dns1123_label(text: &str) -> Vec<String> {
    let mut problems = too_long(text, 63);
    if !text.split('.').all(is_dns_word) {
        let rule = format!("a lowercase RFC 1123 label {LOWER_CASE} or '-', {ENDS}");
        problems.push(mismatch(&rule, LABEL, &["my-name", "123-abc"]));
    } else if text.contains('.') {
        problems.push("must not contain dots".into());
    }
    problems
}

fn dns1123_subdomain(text: &str) -> Vec<String> {
    let mut problems = too_long(text, 253);
    if !text.split('.').all(is_dns_word) {
        let rule = format!("a lowercase RFC 1123 subdomain {LOWER_CASE}, '-' or '.', {ENDS}");
        problems.push(mismatch(
            &rule,
            &format!("{LABEL}(\\.{LABEL})*"),
            &["example.com"],
        ));
    }
    problems
}

fn dns1035_label(text: &str) -> Vec<String> {
    let mut problems = too_long(text, 63);
    if !is_dns_word(text) || text.starts_with(|c: char| c.is_ascii_digit()) {
        let rule = format!(
            "a DNS-1035 label {LOWER_CASE} or '-', start with an alphabetic character, \
             and end with an alphanumeric character"
        );
        problems.push(mismatch(
            &rule,
            "[a-z]([-a-z0-9]*[a-z0-9])?",
            &["my-name", "abc-123"],
        ));
    }
    problems
}

fn label_value(text: &str) -> Vec<String> {
    let mut problems = too_long(text, 63);
    if !text.is_empty() && !is_label_word(text) {
        let rule = format!(
            "a valid label must be an empty string or consist of alphanumeric characters, \
             '-', '_' or '.', {ENDS}"
        );
        problems.push(mismatch(
            &rule,
            &format!("({NAME})?"),
            &["MyValue", "my_value", "12345"],
        ));
    }
    problems
}

fn qualified_name(text: &str) -> Vec<String> {
    let rule = || {
        let rule = format!("must consist of alphanumeric characters, '-', '_' or '.', {ENDS}");
        mismatch(&rule, NAME, &["MyName", "my.name", "123-abc"])
    };
    let (of_prefix, name) = match text.split_once('/') {
        Some((_, name)) if name.contains('/') => {
            return vec![format!(
                "a qualified name {} with an optional DNS subdomain prefix and '/' \
                 (e.g. 'example.com/MyName')",
                rule()
            )];
        }
        Some(("", name)) => (unless(false, "must be non-empty"), name),
        Some((prefix, name)) => (dns1123_subdomain(prefix), name),
        None => (Vec::new(), text),
    };
    let mut of_name = unless(!name.is_empty(), "must be non-empty");
    of_name.extend(too_long(name, 63));
    of_name.extend((!is_label_word(name)).then(rule));
    let of_prefix = of_prefix
        .iter()
        .map(|problem| format!("prefix part {problem}"));
    of_prefix
        .chain(of_name.iter().map(|problem| format!("name part {problem}")))
        .collect()
}

/// Each dash is optional.
fn is_uuid(text: &str) -> bool {
    let rest = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, width| {
        let rest = rest
            .strip_prefix('-')
            .filter(|_| width != 8)
            .unwrap_or(rest);
        let (group, rest) = rest.split_at_checked(width)?;
        group.bytes().all(|b| b.is_ascii_hexdigit()).then_some(rest)
    });
    rest == Some("")
}

fn is_base64(text: &str) -> bool {
    let data = text.trim_end_matches('=');
    let in_alphabet = data
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"+/".contains(&b));
    in_alphabet && !text.is_empty() && text.len().is_multiple_of(4) && text.len() - data.len() <= 2
}

fn is_datetime(text: &str) -> bool {
    let valid = || {
        let (day, rest) = text.split_once(['T', 't'])?;
        let (clock, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
        parse_date(day).and(parse_clock(clock))?;
        Some(match zone.split_at(1) {
            ("+" | "-", offset) => fields(offset, ':', [2, 2]).is_some(),
            (_, rest) => rest.is_empty(),
        })
    };
    valid() == Some(true)
}
