//! The flags that decide which Secrets are requests and what they may ask for.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::builder::NonEmptyStringValueParser;
use ctrl_common::Key;
use flotilla_text::names;
use kube::api::ObjectMeta;

use crate::{
    allow::{Kind, Pattern, Rules},
    keys, kubeconfig,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// Kubeconfig of the cluster that has the ServiceAccounts [default: the Secrets' cluster]
    #[arg(long, env = "TARGET_KUBECONFIG", value_name = "FILE", global = true)]
    target_kubeconfig: Option<OsString>,

    /// Serve the Secrets of this namespace; repeatable [default: all]
    #[arg(long = "namespace", short, value_name = "NAMESPACE", value_parser = namespace, global = true)]
    namespaces: Vec<String>,

    /// Serve only Secrets whose label resources.gardener.cloud/class has this value
    #[arg(long, value_parser = class, default_value = "", hide_default_value = true, global = true)]
    class: String,

    /// Audience of the tokens; repeatable [default: the API server's own]
    #[arg(long = "audience", value_name = "AUDIENCE", value_parser = NonEmptyStringValueParser::new(), global = true)]
    pub audiences: Vec<String>,

    /// Keep every ServiceAccount in this namespace, whatever its Secret says
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace, global = true)]
    pub target_namespace: Option<String>,

    #[command(flatten)]
    rules: Rules,

    /// Let Secrets choose this audience with flotilla/audiences; it may end in *; repeatable
    #[arg(long = "allow-audience", value_name = "AUDIENCE", global = true)]
    pub allowed_audiences: Vec<Pattern>,

    /// Ask for no longer a lifetime than this; the default is 90 days
    #[arg(long, value_name = "DURATION", default_value = "2160h", value_parser = crate::request::lifetime, global = true)]
    pub max_token_duration: Duration,

    /// The server's address in generated kubeconfigs and in Argo CD's cluster Secrets
    #[arg(long, value_name = "URL", value_parser = server_url, global = true)]
    pub target_server_url: Option<String>,

    /// Let Argo CD's cluster Secrets name this other server, or this proxy; repeatable
    #[arg(long = "allow-argocd-address", value_name = "URL", value_parser = NonEmptyStringValueParser::new(), global = true)]
    pub argocd_addresses: Vec<String>,

    /// Let the members of this Argo CD project ask for tokens in its cluster Secrets; repeatable
    #[arg(long = "allow-argocd-project", value_name = "PROJECT", value_parser = NonEmptyStringValueParser::new(), global = true)]
    pub argocd_projects: Vec<String>,
}

impl Settings {
    pub fn target_kubeconfig(&self) -> Option<PathBuf> {
        self.target_kubeconfig
            .as_ref()
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
    }

    /// Fails if no Secret could get a token.
    pub fn check(&self) -> Result<(), &'static str> {
        let is_one_cluster = self.target_kubeconfig().is_none();
        if self
            .rules
            .in_force(Kind::Account, is_one_cluster)
            .is_empty()
        {
            return Err(
                "--allow has no default with a target cluster (--target-kubeconfig or TARGET_KUBECONFIG).\n\
                 Say which namespace's Secrets may ask for which accounts there, such as\n  \
                 --allow 'team-a=apps/*'\n\
                 Requests that name a target Secret also need a rule such as\n  \
                 --allow-target 'team-a=apps/*'",
            );
        }
        Ok(())
    }

    pub fn allows(&self, source_namespace: &str, kind: Kind, object: &Key) -> bool {
        let is_one_cluster = self.target_kubeconfig().is_none();
        let rules = self.rules.in_force(kind, is_one_cluster);
        rules
            .iter()
            .any(|rule| rule.matches(source_namespace, object))
    }

    /// Whether a rule for `source_namespace` names this very Secret.
    pub fn names_target(&self, source_namespace: &str, target: &Key) -> bool {
        let is_one_cluster = self.target_kubeconfig().is_none();
        let rules = self.rules.in_force(Kind::TargetSecret, is_one_cluster);
        rules
            .iter()
            .any(|rule| rule.is_literal() && rule.matches(source_namespace, target))
    }

    /// Each namespace once, or a single `None` for all of them.
    pub fn scopes(&self) -> Vec<Option<&str>> {
        let mut scopes: Vec<_> = self
            .namespaces
            .iter()
            .map(|namespace| Some(namespace.as_str()))
            .collect();
        scopes.sort_unstable();
        scopes.dedup();
        if scopes.is_empty() {
            vec![None]
        } else {
            scopes
        }
    }

    pub fn class(&self) -> &str {
        &self.class
    }

    pub fn selector(&self) -> String {
        match self.class() {
            "" => format!("{}={}", keys::PURPOSE, keys::PROGRAM),
            class => format!(
                "{}={},{}={class}",
                keys::PURPOSE,
                keys::PROGRAM,
                keys::CLASS
            ),
        }
    }

    /// Whether [`selector`](Self::selector) matches.
    pub fn selects(&self, metadata: &ObjectMeta) -> bool {
        keys::is_request(metadata)
            && (self.class.is_empty() || keys::label(metadata, keys::CLASS) == Some(&self.class))
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    names::is_namespace(text)
        .then(|| text.to_owned())
        .ok_or("not a valid name for a namespace")
}

fn class(text: &str) -> Result<String, &'static str> {
    names::is_label_value(text)
        .then(|| text.to_owned())
        .ok_or("not a valid value for a label")
}

fn server_url(text: &str) -> Result<String, &'static str> {
    kubeconfig::is_server(text)
        .then(|| text.to_owned())
        .ok_or("expected https://HOST[:PORT]")
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn settings(flags: &str) -> Settings {
        let arguments = ["test", "--target-kubeconfig="]
            .into_iter()
            .chain(flags.split_whitespace());
        ctrl_common::try_parse_from::<crate::Cli>(arguments)
            .unwrap()
            .settings
    }

    #[test]
    fn a_repeated_namespace_is_watched_once() {
        assert_eq!(settings("").scopes(), [None]);
        assert_eq!(
            settings("-n b --namespace a -namespace=b").scopes(),
            [Some("a"), Some("b")]
        );
    }
}
