//! Which sources may name which accounts and target Secrets.

use std::str::FromStr;

use ctrl_common::Key;

/// A literal, or a prefix followed by `*`.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0
            .strip_suffix('*')
            .map_or(self.0 == text, |prefix| text.starts_with(prefix))
    }

    /// Refuses a pattern that no valid name can match.
    fn of_names(text: &str, is_valid: fn(&str) -> bool) -> Result<Self, String> {
        let example = text
            .strip_suffix('*')
            .map_or(text.to_owned(), |prefix| format!("{prefix}a"));
        if is_valid(&example) {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!(
                "{text:?} is neither a valid name nor the start of one followed by *"
            ))
        }
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::of_names(text, |example| {
            !example.is_empty() && !example.contains(['*', ','])
        })
    }
}

/// `SOURCE_NS=NS/NAME`.
#[derive(Clone, Debug)]
pub struct Rule {
    source: Pattern,
    /// `None` is `@`: the source's own.
    namespace: Option<Pattern>,
    name: Pattern,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use ctrl_common::names::{is_name, is_namespace};
        let parts = text
            .split_once('=')
            .and_then(|(source, object)| Some((source, object.split_once('/')?)));
        let (source, (namespace, name)) = parts.ok_or("expected SOURCE_NS=NS/NAME")?;
        Ok(Self {
            source: Pattern::of_names(source, is_namespace)?,
            namespace: (namespace != "@")
                .then(|| Pattern::of_names(namespace, is_namespace))
                .transpose()?,
            name: Pattern::of_names(name, is_name)?,
        })
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct Rules {
    /// Let Secrets in SOURCE_NS ask for the accounts NS/NAME. A part may end in *, and @ as NS is the
    /// Secret's own namespace. With no --allow and no --allow-target, everything is allowed
    #[arg(long = "allow", value_name = "SOURCE_NS=NS/NAME", global = true)]
    accounts: Vec<Rule>,

    /// Let Secrets in SOURCE_NS deliver to the target Secrets NS/NAME
    #[arg(long = "allow-target", value_name = "SOURCE_NS=NS/NAME", global = true)]
    targets: Vec<Rule>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Account,
    TargetSecret,
}

impl Rules {
    pub fn allow_everything(&self) -> bool {
        self.accounts.is_empty() && self.targets.is_empty()
    }

    pub fn allow(&self, source_namespace: &str, kind: Kind, object: &Key) -> bool {
        let rules = match kind {
            Kind::Account => &self.accounts,
            Kind::TargetSecret => &self.targets,
        };
        self.allow_everything()
            || rules.iter().any(|rule| {
                let namespace = object.namespace();
                rule.source.matches(source_namespace)
                    && rule
                        .namespace
                        .as_ref()
                        .map_or(namespace == source_namespace, |pattern| {
                            pattern.matches(namespace)
                        })
                    && rule.name.matches(object.name())
            })
    }
}

#[cfg(test)]
mod tests {
    use super::{Kind::*, *};
    use crate::settings::tests::settings;

    #[test]
    fn with_any_rule_the_unlisted_is_refused() {
        let cases = [
            ("", "a", Account, "kube-system/admin", true),
            ("", "a", TargetSecret, "kube-system/admin", true),
            ("--allow *=@/*", "a", Account, "a/x", true),
            ("--allow *=@/*", "a", Account, "ab/x", false),
            ("--allow *=@/*", "a", TargetSecret, "a/x", false),
            ("--allow-target *=@/*", "a", TargetSecret, "a/x", true),
            ("--allow-target *=@/*", "a", Account, "a/x", false),
            (
                "--allow shoot--*=kube-system/*",
                "shoot--a",
                Account,
                "kube-system/x",
                true,
            ),
            (
                "--allow shoot--*=kube-system/*",
                "my-shoot--a",
                Account,
                "kube-system/x",
                false,
            ),
            ("--allow a=b/c", "a", Account, "b/cd", false),
            ("--allow a=b/c --allow d=e/f*", "d", Account, "e/f", true),
            ("--allow a=b/c --allow d=e/f*", "a", Account, "e/f", false),
        ];
        for (flags, source, kind, object, expected) in cases {
            let (namespace, name) = object.split_once('/').unwrap();
            assert_eq!(
                settings(flags)
                    .rules
                    .allow(source, kind, &Key::new(namespace, name)),
                expected,
                "{flags}: {source} {object}"
            );
        }
    }

    #[test]
    fn malformed_rules_are_refused() {
        for text in [
            "", "a", "a=b", "=b/c", "a=/c", "a=b/", "a=b/c/d", "a=b=c/d", "*a=b/c", "a=b/**",
            "@=b/c", "a=b/@", "a=@*/c", "A=b/c",
        ] {
            assert!(text.parse::<Rule>().is_err(), "{text}");
        }
    }
}
