//! A kubeconfig's context as a client's settings, with the meaning that kubectl gives each field.
//!
//! kube's own conversion takes an empty field for a value, ranks credentials in another order,
//! and fails on a `NO_PROXY` that Go accepts.

use anyhow::{Context as _, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri};
use kube::{
    Config,
    config::{AuthInfo, Cluster, Kubeconfig},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use secrecy::ExposeSecret;

use super::{crypto, kubeconfig::variable, proxy};

pub(super) fn of_current_context(file: Kubeconfig) -> anyhow::Result<Config> {
    let name = file
        .current_context
        .context("it has no current-context; choose one with --context")?;
    let context = (file.contexts.into_iter())
        .find(|context| context.name == name)
        .and_then(|named| named.context)
        .with_context(|| format!("it has no context {name:?}"))?;
    let mut cluster = (file.clusters.into_iter())
        .find(|cluster| cluster.name == context.cluster)
        .and_then(|named| named.cluster)
        .with_context(|| {
            format!(
                "context {name:?}: there is no cluster {:?}",
                context.cluster
            )
        })?;
    let mut config =
        of_cluster(&mut cluster).with_context(|| format!("cluster {:?}", context.cluster))?;
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    let user = (file.auth_infos.into_iter()).find(|user| Some(&user.name) == context.user.as_ref());
    if let Some(user) = user {
        let url = &config.cluster_url;
        let is_local = proxy::is_loopback(url) && config.proxy_url.is_none();
        let is_private = url.scheme_str() == Some("https") || is_local;
        config.auth_info = of_user(user.auth_info.unwrap_or_default(), is_private)
            .with_context(|| format!("user {:?}", user.name))?;
    }
    if let Some(exec) = (config.auth_info.exec.as_mut()).filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some((&cluster).try_into()?);
    }
    Ok(config)
}

fn of_cluster(cluster: &mut Cluster) -> anyhow::Result<Config> {
    unset_empty([
        &mut cluster.server,
        &mut cluster.proxy_url,
        &mut cluster.tls_server_name,
    ]);
    tidy_data(&mut cluster.certificate_authority_data);
    tidy_path(&mut cluster.certificate_authority);

    let server = cluster.server.as_deref().context("server is missing")?;
    let url = proxy::with_scheme(server).parse::<Uri>();
    let mut config = Config::new(url.context("server is no URL")?);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(proxy::parse(url).context("proxy-url")?),
        None => proxy::from_environment(&config.cluster_url, variable)?,
    };
    let data = cluster.certificate_authority_data.as_deref();
    if let Some(pem) = load(
        "certificate-authority",
        data,
        &cluster.certificate_authority,
    )? {
        ensure!(
            !config.accept_invalid_certs,
            "insecure-skip-tls-verify cannot stand beside a certificate-authority"
        );
        let roots = certificates(&pem).context("certificate-authority")?;
        config.root_cert = Some(roots.iter().map(|root| root.to_vec()).collect());
    }
    Ok(config)
}

fn of_user(mut user: AuthInfo, is_private: bool) -> anyhow::Result<AuthInfo> {
    unset_empty([&mut user.impersonate, &mut user.impersonate_uid]);
    if !is_private {
        // Credentials never leave this host in plain text.
        return Ok(AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        });
    }
    unset_empty([&mut user.username]);
    if user.username.is_some() {
        user.password.get_or_insert_default();
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    tidy_path(&mut user.token_file);
    ensure!(
        (user.token.iter()).all(|token| HeaderValue::from_str(token.expose_secret()).is_ok()),
        "token holds a line break or another control character"
    );
    let has_token = user.token.is_some() || user.token_file.is_some();
    ensure!(
        !(has_token && user.username.is_some()),
        "a token cannot stand beside a username"
    );
    let has_certificate = check_certificate(&mut user)?;
    if has_token || user.username.is_some() {
        (user.exec, user.auth_provider) = (None, None);
    } else if has_certificate {
        user.exec = None;
    }
    Ok(user)
}

/// Returns whether the user has a client certificate. A key without one is removed.
fn check_certificate(user: &mut AuthInfo) -> anyhow::Result<bool> {
    let mut key_data = (user.client_key_data.take()).map(|key| key.expose_secret().to_owned());
    tidy_data(&mut key_data);
    tidy_data(&mut user.client_certificate_data);
    tidy_path(&mut user.client_key);
    tidy_path(&mut user.client_certificate);

    let data = user.client_certificate_data.as_deref();
    let Some(pem) = load("client-certificate", data, &user.client_certificate)? else {
        user.client_key = None;
        return Ok(false);
    };
    let chain = certificates(&pem).context("client-certificate")?;
    let key = load("client-key", key_data.as_deref(), &user.client_key)?
        .context("client-certificate needs a client-key")?;
    // The parser's own message may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&key)
        .map_err(|_| anyhow!("client-key: it holds no private key in PEM"))?;
    crypto::check_pair(chain, key).context("client-key")?;
    user.client_key_data = key_data.map(Into::into);
    Ok(true)
}

/// The contents of `FIELD-data`, else of the file that `FIELD` names.
fn load(field: &str, data: Option<&str>, path: &Option<String>) -> anyhow::Result<Option<Vec<u8>>> {
    match (data, path) {
        (Some(data), _) => (BASE64_STANDARD.decode(data).map(Some))
            .map_err(|_| anyhow!("{field}-data is not base64")),
        (None, Some(path)) => {
            (std::fs::read(path).map(Some)).with_context(|| format!("cannot read {field} {path}"))
        }
        (None, None) => Ok(None),
    }
}

fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    (found.ok().filter(|found| !found.is_empty()))
        .context("it holds no certificate, or only part of one")
}

fn unset_empty<const N: usize>(fields: [&mut Option<String>; N]) {
    for field in fields {
        field.take_if(|text| text.is_empty());
    }
}

/// Go's base64 may be wrapped in lines.
fn tidy_data(field: &mut Option<String>) {
    if let Some(data) = field {
        data.retain(|letter| !matches!(letter, '\r' | '\n'));
    }
    unset_empty([field]);
}

/// kube has joined an empty path to the kubeconfig's folder, which leaves a trailing slash.
fn tidy_path(field: &mut Option<String>) {
    field.take_if(|path| path.is_empty() || path.ends_with('/'));
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(cluster: &Value, user: &Value) -> anyhow::Result<Config> {
        let file = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "b", "user": "c"}}],
            "clusters": [{"name": "b", "cluster": cluster}],
            "users": [{"name": "c", "user": user}],
        });
        of_current_context(serde_json::from_value(file)?)
    }

    #[test]
    fn credentials_do_not_leave_the_host_in_plain_text() {
        let user = json!({"token": "t", "as": "jane"});
        let (anonymous, proxy) = (json!({"as": "jane"}), "http://proxy.example");
        for (server, proxy, expected) in [
            ("https://k.example", "", &user),
            ("https://k.example", proxy, &user),
            ("http://127.0.0.1", "", &user),
            ("http://localhost:8001", proxy, &anonymous),
            ("http://k.example", "", &anonymous),
            ("k.example:8080", "", &anonymous),
        ] {
            let cluster = json!({"server": server, "proxy-url": proxy});
            let config = read(&cluster, &user).unwrap();
            assert_eq!(&json!(config.auth_info), expected, "{cluster}");
        }
    }

    #[test]
    fn a_bad_field_is_named_but_not_quoted() {
        for (user, expected) in [
            (
                json!({"token": "hunter2\n"}),
                "token holds a line break or another control character",
            ),
            (
                json!({"token": "hunter2", "username": "jane"}),
                "a token cannot stand beside a username",
            ),
            (
                json!({"client-certificate-data": "hunter2!"}),
                "client-certificate-data is not base64",
            ),
            (
                json!({"client-certificate-data": "aHVudGVyMg=="}),
                "client-certificate: it holds no certificate, or only part of one",
            ),
        ] {
            let error = read(&json!({"server": "https://localhost"}), &user).unwrap_err();
            assert_eq!(format!("{error:#}"), format!("user \"c\": {expected}"));
        }
    }
}
