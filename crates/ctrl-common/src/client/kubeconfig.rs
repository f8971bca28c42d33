//! Finds the kubeconfig files and the context, in kubectl's order.

use std::{env, io::ErrorKind, path::PathBuf};

use anyhow::{Context as _, anyhow, bail, ensure};
use kube::{
    Client, Config,
    config::{Kubeconfig, KubeconfigError},
};

use super::{build, proxy, settings};
use crate::fence::Fence;

pub(crate) const KUBECONFIG_HELP: &str =
    "Kubeconfig file [default: $KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount]";
pub(crate) const CONTEXT_HELP: &str = "The kubeconfig's context [default: its current one]";

/// The flags that choose a cluster.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct ClusterArgs {
    /// `--kubeconfig`.
    #[arg(long, value_name = "FILE", help = KUBECONFIG_HELP)]
    pub kubeconfig: Option<PathBuf>,

    /// `--context`.
    #[arg(long, value_name = "NAME", help = CONTEXT_HELP)]
    pub context: Option<String>,
}

impl From<Option<PathBuf>> for ClusterArgs {
    fn from(kubeconfig: Option<PathBuf>) -> Self {
        Self {
            kubeconfig,
            context: None,
        }
    }
}

impl ClusterArgs {
    /// A client for a one-shot command of `program`, which is its user agent. It is not fenced.
    pub fn client(&self, program: &str) -> anyhow::Result<Client> {
        build(self.config()?, program, Fence::open(), None)
    }

    /// The settings of the chosen context, or of the pod's ServiceAccount if no file chooses one.
    /// A source that is there but broken is an error: the next might be another cluster.
    pub fn config(&self) -> anyhow::Result<Config> {
        let file = self.read()?;
        let is_in_pod = variable("KUBERNETES_SERVICE_HOST").is_some();
        if file.current_context.is_none() && self.kubeconfig.is_none() && is_in_pod {
            let mut config = Config::incluster()
                .map_err(|error| anyhow!("cannot use the pod's ServiceAccount: {error}"))?;
            config.proxy_url = proxy::from_environment(&config.cluster_url, variable)?;
            return Ok(config);
        }
        let config = || {
            let exists = self.paths().iter().any(|path| path.exists());
            ensure!(exists, "there is no such file");
            settings::of_current_context(file)
        };
        config().with_context(|| format!("cannot use {}", self.source()))
    }

    /// The files, merged. Their current context is the one that the flags choose.
    pub fn read(&self) -> anyhow::Result<Kubeconfig> {
        let mut merged = Kubeconfig {
            current_context: self.context.clone().filter(|name| !name.is_empty()),
            ..Kubeconfig::default()
        };
        for path in self.paths() {
            let add = || {
                let mut file = match Kubeconfig::read_from(&path) {
                    Ok(file) => file,
                    Err(KubeconfigError::ReadConfig(error, _)) => match error.kind() {
                        ErrorKind::NotFound => return Ok(merged),
                        _ => bail!(error),
                    },
                    // The parser's own message quotes the file, credentials included.
                    Err(KubeconfigError::Parse(error)) => match error.location() {
                        Some(at) => bail!("it is malformed at line {}", at.line()),
                        None => bail!("it is malformed"),
                    },
                    Err(error) => bail!("{error}"),
                };
                // kubectl writes an empty name for none, which must not hide a later file's.
                file.current_context.take_if(|name| name.is_empty());
                Ok(merged.merge(file)?)
            };
            merged =
                add().with_context(|| format!("cannot use the kubeconfig {}", path.display()))?;
        }
        Ok(merged)
    }

    fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, listed()) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        }
    }

    fn source(&self) -> String {
        match (&self.kubeconfig, listed()) {
            (Some(path), _) => format!("the kubeconfig {}", path.display()),
            (None, Some(list)) => format!("the kubeconfig in $KUBECONFIG ({})", list.display()),
            (None, None) => "~/.kube/config (name another with --kubeconfig)".to_owned(),
        }
    }
}

fn listed() -> Option<std::ffi::OsString> {
    env::var_os("KUBECONFIG").filter(|list| !list.is_empty())
}

/// An environment variable that is set and not empty.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_kubeconfig_is_named_but_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "kind: Config\nusers: [{name: a, user: hunter2}]\n").unwrap();
        let cluster = ClusterArgs::from(Some(file.path().to_owned()));
        assert_eq!(
            format!("{:#}", cluster.config().unwrap_err()),
            format!(
                "cannot use the kubeconfig {}: it is malformed at line 2",
                file.path().display()
            )
        );
    }
}
