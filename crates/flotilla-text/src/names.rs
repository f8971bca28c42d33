//! Kubernetes' rules for names. A name goes into a URL, so it is checked before any call.

fn is_word(text: &str, edge: impl Fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(&edge)
        && text.ends_with(&edge)
        && text.chars().all(|c| edge(c) || inside.contains(c))
}

/// Whether the text has the form of a DNS label, whatever its length.
pub fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

/// Whether the text has the form of a label's value that is not empty, whatever its length.
pub fn is_label_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

/// Whether a namespace can have this name: a DNS label.
pub fn is_namespace(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// Whether an object can have this name: a DNS subdomain.
pub fn is_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

/// Whether a label can have this value.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_label_word(text))
}

/// Whether a label can have this key.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_name) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_rules_of_the_api_server() {
        let (long, longer) = ("a".repeat(64), "a".repeat(254));
        // As a namespace, a name, a label's key and a label's value.
        let cases = [
            ("a-1", [true, true, true, true]),
            ("a.b", [false, true, true, true]),
            ("A_b", [false, false, true, true]),
            ("a.b/c", [false, false, true, false]),
            ("", [false, false, false, true]),
            (&long, [false, true, false, false]),
            (&longer, [false; 4]),
            ("-a", [false; 4]),
            ("..", [false; 4]),
            ("a/", [false; 4]),
            ("a/b/c", [false; 4]),
            ("a?b", [false; 4]),
            ("a\n", [false; 4]),
        ];
        for (text, expected) in cases {
            assert_eq!(
                [is_namespace, is_name, is_label_key, is_label_value].map(|rule| rule(text)),
                expected,
                "{text}"
            );
        }
    }
}
