//! The data of a destination: a summary of what is there, and the change that delivers a token.

use std::collections::BTreeMap;

use ctrl_common::Failure;
use k8s_openapi::{ByteString, api::core::v1::Secret};

use crate::{
    keys,
    kubeconfig::{Flaws, Kubeconfig},
    request::Request,
    token::{Digest, Token},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub form: Form,
    pub token: Option<Token>,
    pub ca: Option<Digest>,
    pub immutable: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Form {
    /// There is no `kubeconfig` key.
    #[default]
    Plain,
    EmptyKubeconfig,
    BrokenKubeconfig(String),
    Kubeconfig {
        flaws: Flaws,
        generated: bool,
    },
}

/// New values by data key. `None` removes the key.
pub type Changes = BTreeMap<&'static str, Option<ByteString>>;

fn data<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    Some(&secret.data.as_ref()?.get(key)?.0)
}

impl Content {
    /// The summary, and the token itself.
    pub fn read(secret: &Secret) -> (Self, Option<String>) {
        let (form, token, ca) = match data(secret, keys::KUBECONFIG) {
            None => {
                let token = data(secret, keys::TOKEN)
                    .map(|token| String::from_utf8_lossy(token).into_owned());
                (
                    Form::Plain,
                    token,
                    data(secret, keys::CA_BUNDLE).map(Digest::of),
                )
            }
            Some([]) => (Form::EmptyKubeconfig, None, None),
            Some(text) => match Kubeconfig::parse(text) {
                Ok(kubeconfig) => {
                    let form = Form::Kubeconfig {
                        flaws: kubeconfig.flaws(),
                        generated: kubeconfig.is_generated(),
                    };
                    (
                        form,
                        kubeconfig.token().map(str::to_owned),
                        kubeconfig.ca().map(Digest::of),
                    )
                }
                Err(problem) => (Form::BrokenKubeconfig(problem), None, None),
            },
        };
        let token = token.filter(|token| !token.is_empty());
        (
            Self {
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
        let stall = |reason: &'static str, fields: [&str; 2], problem: &str| {
            Err(Failure::stall(fields[usize::from(is_target)], problem).because(reason))
        };
        if self.immutable {
            return stall(
                "ImmutableSecret",
                ["immutable", "immutable of the target Secret"],
                "is true, so no token can be written",
            );
        }
        let problem = match &self.form {
            Form::BrokenKubeconfig(problem) => problem,
            Form::EmptyKubeconfig if !request.generate_kubeconfig => "is empty",
            Form::Kubeconfig { flaws, .. } => match flaws.first(self.wants_ca(request)) {
                Some(flaw) => flaw,
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        stall(
            "InvalidKubeconfig",
            ["data.kubeconfig", "data.kubeconfig of the target Secret"],
            problem,
        )
    }

    pub fn wants_generating(&self, request: &Request) -> bool {
        request.generate_kubeconfig && matches!(self.form, Form::Plain | Form::EmptyKubeconfig)
    }

    pub fn wants_ca(&self, request: &Request) -> bool {
        let users_own = matches!(
            self.form,
            Form::Kubeconfig {
                generated: false,
                ..
            }
        );
        request.inject_ca || (request.generate_kubeconfig && !users_own)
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
        let mut changes = Vec::new();
        if self.wants_generating(request) {
            let text = Kubeconfig::generate(server).render(token, ca)?;
            // From now on nothing would renew these two.
            changes.extend([
                (keys::KUBECONFIG, Some(text.into_bytes())),
                (keys::TOKEN, None),
                (keys::CA_BUNDLE, None),
            ]);
        } else if let Some(text) = data(secret, keys::KUBECONFIG) {
            let text = Kubeconfig::parse(text)
                .map_err(anyhow::Error::msg)?
                .render(token, ca)?;
            changes.push((keys::KUBECONFIG, Some(text.into_bytes())));
        } else {
            changes.push((keys::TOKEN, Some(token.into())));
            if ca.is_some() || !request.inject_ca {
                changes.push((keys::CA_BUNDLE, ca.map(Vec::from)));
            }
        }
        changes.retain(|(key, value)| data(secret, key) != value.as_deref());
        Ok(changes
            .into_iter()
            .map(|(key, value)| (key, value.map(ByteString)))
            .collect())
    }
}

/// What clears a source whose token went to a target Secret. A kubeconfig only loses its token.
pub fn removal(source: &Secret) -> anyhow::Result<Changes> {
    if source.immutable == Some(true) {
        return Ok(Changes::new());
    }
    let mut changes: Changes = [keys::TOKEN, keys::CA_BUNDLE]
        .into_iter()
        .filter(|key| data(source, key).is_some())
        .map(|key| (key, None))
        .collect();
    // No token was delivered into a kubeconfig that cannot be read.
    let kubeconfig = data(source, keys::KUBECONFIG).and_then(|text| Kubeconfig::parse(text).ok());
    if let Some(kubeconfig) = kubeconfig.filter(|kubeconfig| kubeconfig.token().is_some()) {
        let text = kubeconfig.render_without_token()?;
        changes.insert(keys::KUBECONFIG, Some(ByteString(text.into_bytes())));
    }
    Ok(changes)
}
