//! The data of a destination: a summary of what is there, and the change that delivers a token.

use std::collections::BTreeMap;

use ctrl_common::Failure;
use k8s_openapi::{ByteString, api::core::v1::Secret};

use crate::{
    argocd,
    destination::is_foreign,
    keys,
    kubeconfig::{Flaws, Kubeconfig, is_server},
    request::{Request, SERVER_FLAG, invalid, not_allowed},
    shape::Shape,
    token::{Digest, Token},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub shape: Shape,
    pub form: Form,
    pub token: Option<Token>,
    pub ca: Option<Digest>,
    pub immutable: bool,
    /// Its own `inject-ca-bundle`, if that counts in place of the request's. It does in a target
    /// Secret that somebody else made and gave a shape.
    pub owner_injects_ca: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    /// The shape is the usual one, and there is no `kubeconfig` key.
    #[default]
    Plain,
    /// The annotations of the shape cannot be read.
    BrokenShape(&'static str),
    EmptyKubeconfig,
    /// The kubeconfig, or Argo CD's config, cannot be read.
    Broken(String),
    Kubeconfig {
        flaws: Flaws,
        generated: bool,
    },
    ArgoCd {
        flaws: Flaws,
        server: Server,
        proxy: Option<Digest>,
        insecure: bool,
    },
}

/// The key `server` of Argo CD's cluster Secret.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    Missing,
    Invalid,
    Named(Digest),
}

/// New values by data key. `None` removes the key.
pub type Changes = BTreeMap<String, Option<ByteString>>;

/// A destination's form, its token and its CA.
type Parts = (Form, Option<String>, Option<Digest>);

fn data<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

fn read_plain(secret: &Secret) -> Parts {
    let token = data(secret, keys::TOKEN).map(|token| String::from_utf8_lossy(token).into_owned());
    let ca = data(secret, keys::CA_BUNDLE).map(Digest::of);
    (Form::Plain, token, ca)
}

fn read_kubeconfig(text: &[u8]) -> Result<Parts, String> {
    let kubeconfig = Kubeconfig::parse(text)?;
    let form = Form::Kubeconfig {
        flaws: kubeconfig.flaws(),
        generated: kubeconfig.is_generated(),
    };
    let token = kubeconfig.token().map(str::to_owned);
    Ok((form, token, kubeconfig.ca().map(Digest::of)))
}

fn read_argocd(secret: &Secret, text: &[u8]) -> Result<Parts, String> {
    let config = argocd::Config::parse(text)?;
    let server = match str::from_utf8(data(secret, keys::ARGOCD_SERVER).unwrap_or_default()) {
        Ok("") => Server::Missing,
        Ok(url) if is_server(url) => Server::Named(argocd::server_digest(url)),
        _ => Server::Invalid,
    };
    let form = Form::ArgoCd {
        flaws: Flaws::new(|injects_ca| config.flaw(injects_ca)),
        server,
        proxy: config.proxy(),
        insecure: config.is_insecure(),
    };
    let token = config.token().map(str::to_owned);
    Ok((form, token, config.ca().map(Digest::of)))
}

impl Content {
    /// The summary, and the token itself.
    pub fn read(secret: &Secret) -> (Self, Option<String>) {
        let shape = Shape::read(&secret.metadata);
        let parts = match &shape {
            Err(problem) => Ok((Form::BrokenShape(problem), None, None)),
            Ok(shape) => match (shape, data(secret, shape.key())) {
                (Shape::ArgoCd, text) => read_argocd(secret, text.unwrap_or_default()),
                (Shape::Usual, None) => Ok(read_plain(secret)),
                (_, None | Some([])) => Ok((Form::EmptyKubeconfig, None, None)),
                (_, Some(text)) => read_kubeconfig(text),
            },
        };
        let (form, token, ca) = parts.unwrap_or_else(|problem| (Form::Broken(problem), None, None));
        let token = token.filter(|token| !token.is_empty());
        let (shape, metadata) = (shape.unwrap_or_default(), &secret.metadata);
        let is_owners =
            shape != Shape::Usual && is_foreign(metadata) && !keys::is_request(metadata);
        (
            Self {
                shape,
                owner_injects_ca: is_owners.then(|| keys::is_on(metadata, keys::INJECT_CA)),
                form,
                token: token.as_deref().map(Token::read),
                ca,
                immutable: secret.immutable == Some(true),
            },
            token,
        )
    }

    /// Stalls if no token can be put here.
    pub fn check(&self, request: &Request, is_target: bool) -> Result<(), Failure> {
        let of = if is_target {
            " of the target Secret"
        } else {
            ""
        };
        if self.immutable {
            let problem = "is true, so no token can be written";
            return Err(
                Failure::stall(&format!("immutable{of}"), problem).because("ImmutableSecret")
            );
        }
        if let Form::BrokenShape(problem) = self.form {
            return Err(invalid(&format!("{}{of}", keys::KUBECONFIG_KEY), problem));
        }
        if let Some((field, value)) = request.shape.annotation()
            && request.shape != self.shape
        {
            let problem = format!(
                "the target Secret exists, so its own annotations count: its owner can give it {field}={value}"
            );
            return Err(invalid(field, problem));
        }
        let Some((key, problem)) = self.flaw(request) else {
            return self.check_addresses(request, of);
        };
        let reason = match self.shape {
            Shape::ArgoCd => "InvalidClusterSecret",
            _ => "InvalidKubeconfig",
        };
        Err(Failure::stall(&format!("data.{key}{of}"), problem).because(reason))
    }

    /// Argo CD sends the token to these addresses, and lets users who cannot read it choose them.
    fn check_addresses(&self, request: &Request, of: &str) -> Result<(), Failure> {
        let Form::ArgoCd { server, proxy, .. } = self.form else {
            return Ok(());
        };
        let is_allowed = |address| request.argocd_addresses.contains(&address);
        let (key, problem) = match (server, proxy) {
            (Server::Named(server), _) if Some(server) != request.server && !is_allowed(server) => {
                (
                    keys::ARGOCD_SERVER,
                    "is not --target-server-url, and no --allow-argocd-address names it; `status` needs the controller's flags too",
                )
            }
            (_, Some(proxy)) if !is_allowed(proxy) => (
                keys::ARGOCD_CONFIG,
                "no --allow-argocd-address names its proxyUrl",
            ),
            _ => return Ok(()),
        };
        Err(not_allowed(&format!("data.{key}{of}"), problem.into()))
    }

    /// The key of the data that cannot take a token, and why.
    fn flaw(&self, request: &Request) -> Option<(&str, String)> {
        let no_server = || format!("is missing or empty, and filling it needs {SERVER_FLAG}");
        let problem = match &self.form {
            Form::Broken(problem) => problem.clone(),
            Form::EmptyKubeconfig if !self.may_generate(request) => "is empty".into(),
            Form::EmptyKubeconfig if request.server.is_none() => no_server(),
            Form::ArgoCd {
                server: Server::Missing,
                ..
            } if request.server.is_none() => return Some((keys::ARGOCD_SERVER, no_server())),
            Form::ArgoCd {
                server: Server::Invalid,
                ..
            } => return Some((keys::ARGOCD_SERVER, "is not https://HOST[:PORT]".into())),
            Form::Kubeconfig { flaws, .. } | Form::ArgoCd { flaws, .. } => {
                flaws.first(self.wants_ca(request))?.into()
            }
            _ => return None,
        };
        Some((self.shape.key(), problem))
    }

    fn may_generate(&self, request: &Request) -> bool {
        request.generate_kubeconfig || self.shape != Shape::Usual
    }

    pub fn wants_generating(&self, request: &Request) -> bool {
        match self.form {
            Form::Plain | Form::EmptyKubeconfig => self.may_generate(request),
            Form::ArgoCd { server, .. } => server == Server::Missing,
            _ => false,
        }
    }

    pub fn wants_ca(&self, request: &Request) -> bool {
        let is_ours = match self.form {
            Form::Kubeconfig { generated, .. } => generated && self.may_generate(request),
            // Argo CD drops any mark of ours when it rewrites the data, so the address has to tell.
            Form::ArgoCd {
                server, insecure, ..
            } => {
                let is_target_server = request.server.map(Server::Named) == Some(server);
                !insecure && (server == Server::Missing || is_target_server)
            }
            _ => self.may_generate(request),
        };
        self.injects_ca(request) || is_ours
    }

    pub fn injects_ca(&self, request: &Request) -> bool {
        self.owner_injects_ca.unwrap_or(request.inject_ca)
    }

    /// What puts `token` into `secret`, of which this is the checked summary.
    pub fn changes(
        &self,
        secret: &Secret,
        request: &Request,
        token: &str,
        ca: Option<&[u8]>,
        server: &str,
    ) -> anyhow::Result<Changes> {
        let ca = ca.filter(|_| self.wants_ca(request));
        let (key, generates) = (self.shape.key(), self.wants_generating(request));
        let mut changes: Vec<(&str, Option<Vec<u8>>)> = Vec::new();
        if generates {
            // From now on nothing would renew these two.
            changes.extend([(keys::TOKEN, None), (keys::CA_BUNDLE, None)]);
        }
        if self.shape == Shape::ArgoCd {
            let config = argocd::Config::parse(data(secret, key).unwrap_or_default());
            let text = config.map_err(anyhow::Error::msg)?.render(token, ca);
            changes.push((key, Some(text.into())));
            changes.extend(generates.then(|| (keys::ARGOCD_SERVER, Some(server.into()))));
        } else if generates {
            let text = Kubeconfig::generate(server).render(token, ca)?;
            changes.push((key, Some(text.into())));
        } else if let Some(text) = data(secret, key) {
            let kubeconfig = Kubeconfig::parse(text).map_err(anyhow::Error::msg)?;
            changes.push((key, Some(kubeconfig.render(token, ca)?.into())));
        } else {
            changes.push((keys::TOKEN, Some(token.into())));
            if ca.is_some() || !request.inject_ca {
                changes.push((keys::CA_BUNDLE, ca.map(Vec::from)));
            }
        }
        changes.retain(|(key, value)| data(secret, key) != value.as_deref());
        Ok(changes
            .into_iter()
            .map(|(key, value)| (key.into(), value.map(ByteString)))
            .collect())
    }
}

/// What clears a source whose token went to a target Secret. A document only loses its token.
pub fn removal(source: &Secret) -> anyhow::Result<Changes> {
    if source.immutable == Some(true) {
        return Ok(Changes::new());
    }
    let mut changes: Changes = [keys::TOKEN, keys::CA_BUNDLE]
        .into_iter()
        .filter(|key| data(source, key).is_some())
        .map(|key| (key.into(), None))
        .collect();
    let shape = Shape::read(&source.metadata).unwrap_or_default();
    // No token was delivered into a document that cannot be read.
    let cleared = match (&shape, data(source, shape.key())) {
        (_, None) => None,
        (Shape::ArgoCd, Some(text)) => (argocd::Config::parse(text).ok())
            .filter(|config| config.token().is_some())
            .map(argocd::Config::render_without_token),
        (_, Some(text)) => (Kubeconfig::parse(text).ok())
            .filter(|kubeconfig| kubeconfig.token().is_some())
            .map(Kubeconfig::render_without_token)
            .transpose()?,
    };
    changes.extend(cleared.map(|text| (shape.key().into(), Some(ByteString(text.into())))));
    Ok(changes)
}

#[cfg(test)]
mod tests;
