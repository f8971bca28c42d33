//! Which sources may name which accounts and target Secrets.

use std::{str::FromStr, sync::LazyLock};

use ctrl_common::Key;

/// The default of both kinds of rule within one cluster.
static OWN_NAMESPACE: LazyLock<Rule> =
    LazyLock::new(|| "*=@/*".parse().expect("the rule is well formed"));

/// A literal, or a prefix followed by `*`.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.0
            .strip_suffix('*')
            .map_or(self.0 == text, |prefix| text.starts_with(prefix))
    }

    fn is_literal(&self) -> bool {
        !self.0.ends_with('*')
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
        use flotilla_text::names::{is_name, is_namespace};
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

impl Rule {
    pub fn matches(&self, source_namespace: &str, object: &Key) -> bool {
        let namespace = object.namespace();
        self.source.matches(source_namespace)
            && (self.namespace.as_ref()).map_or(namespace == source_namespace, |pattern| {
                pattern.matches(namespace)
            })
            && self.name.matches(object.name())
    }

    /// Whether the right-hand side has no `*`, and so leaves a source no choice of object.
    pub fn is_literal(&self) -> bool {
        self.name.is_literal() && self.namespace.as_ref().is_none_or(Pattern::is_literal)
    }
}

/// A value of `--allow-target`. `none` replaces the default and permits nothing.
#[derive(Clone, Debug)]
struct TargetRule(Option<Rule>);

impl FromStr for TargetRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        (text != "none").then(|| text.parse()).transpose().map(Self)
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct Rules {
    /// Let Secrets in SOURCE_NS ask for the accounts NS/NAME. A part may end in *, and @ as NS is the
    /// Secret's own namespace; repeatable [default: *=@/*; required with --target-kubeconfig]
    #[arg(long = "allow", value_name = "SOURCE_NS=NS/NAME", global = true)]
    accounts: Vec<Rule>,

    /// Let Secrets in SOURCE_NS deliver to the target Secrets NS/NAME, or to `none`; repeatable
    /// [default: *=@/*; none with --target-kubeconfig]
    #[arg(long = "allow-target", value_name = "SOURCE_NS=NS/NAME", global = true)]
    targets: Vec<TargetRule>,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Account,
    TargetSecret,
}

impl Rules {
    /// The rules that were given, or else the default. Two clusters have no default, because a
    /// namespace of the same name in the other one may be somebody else's.
    pub fn in_force(&self, kind: Kind, is_one_cluster: bool) -> Vec<&Rule> {
        match kind {
            Kind::Account if !self.accounts.is_empty() => self.accounts.iter().collect(),
            Kind::TargetSecret if !self.targets.is_empty() => {
                self.targets.iter().flat_map(|rule| &rule.0).collect()
            }
            _ => Vec::from_iter(is_one_cluster.then_some(&*OWN_NAMESPACE)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Kind::*, *};
    use crate::settings::tests::settings;

    fn key(text: &str) -> Key {
        let (namespace, name) = text.split_once('/').unwrap();
        Key::new(namespace, name)
    }

    #[test]
    fn the_unlisted_is_refused_and_only_one_cluster_has_a_default() {
        let remote = "--target-kubeconfig=other --allow a=b/c";
        let shoots = "--allow shoot--*=kube-system/*";
        let cases = [
            ("", "a", Account, "kube-system/admin", false),
            ("", "a", TargetSecret, "kube-system/admin", false),
            ("", "a", Account, "a/x", true),
            ("", "a", Account, "ab/x", false),
            ("", "a", TargetSecret, "a/x", true),
            ("--allow a=b/c", "a", Account, "a/x", false),
            ("--allow a=b/c", "a", TargetSecret, "a/x", true),
            ("--allow-target a=b/c", "a", Account, "a/x", true),
            ("--allow-target a=b/c", "a", TargetSecret, "a/x", false),
            ("--allow-target none", "a", TargetSecret, "a/x", false),
            ("--target-kubeconfig=other", "a", Account, "a/x", false),
            (remote, "a", Account, "b/c", true),
            (remote, "a", TargetSecret, "a/x", false),
            (shoots, "shoot--a", Account, "kube-system/x", true),
            (shoots, "my-shoot--a", Account, "kube-system/x", false),
            ("--allow a=b/c", "a", Account, "b/cd", false),
            ("--allow a=b/c --allow d=e/f*", "d", Account, "e/f", true),
            ("--allow a=b/c --allow d=e/f*", "a", Account, "e/f", false),
        ];
        for (flags, source, kind, object, expected) in cases {
            assert_eq!(
                settings(flags).allows(source, kind, &key(object)),
                expected,
                "{flags}: {source} {object}"
            );
        }
    }

    #[test]
    fn a_rule_names_a_secret_only_without_a_star_and_for_its_own_sources() {
        for (rule, expected) in [
            ("a=a/x", true),
            ("*=a/x", true),
            ("*=@/x", true),
            ("a=a/x*", false),
            ("a=a*/x", false),
            ("b=a/x", false),
            ("a=a/y", false),
        ] {
            let settings = settings(&format!("--allow-target=*=@/* --allow-target={rule}"));
            assert_eq!(settings.names_target("a", &key("a/x")), expected, "{rule}");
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
