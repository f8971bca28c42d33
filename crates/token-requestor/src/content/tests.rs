use super::*;
use crate::{keys::*, request::tests::parse};

const FLAG: &str = "--target-server-url=https://api/";
const PROXIES: &str = "--target-server-url=https://api/ --allow-argocd-address=https://proxy/ --allow-argocd-address=p";
const ARGOCD: (&str, &str) = (ARGOCD_CLUSTER, "true");
const VALUE: (&str, &str) = (KUBECONFIG_KEY, "value");
const INJECT: (&str, &str) = (INJECT_CA, "true");

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn secret(annotations: Pairs, data: Pairs) -> Secret {
    let mut secret = Secret::default();
    let annotations = annotations.iter().map(|(k, v)| ((*k).into(), (*v).into()));
    secret.metadata.annotations = Some(annotations.collect());
    let data = data
        .iter()
        .map(|(k, v)| ((*k).into(), ByteString((*v).into())));
    secret.data = Some(data.collect());
    secret
}

fn shown(changes: Changes) -> String {
    let show = |(key, value): (String, Option<ByteString>)| match value {
        Some(value) => format!("{key}={}", String::from_utf8_lossy(&value.0)),
        None => format!("-{key}"),
    };
    Vec::from_iter(changes.into_iter().map(show)).join(" ")
}

/// The changes that deliver the token `T` and the CA `ca` to a request itself, or why it stalls.
fn deliver(flags: &str, annotations: Pairs, data: Pairs) -> Result<String, Failure> {
    let (request, secret) = (parse(flags, annotations)?, secret(annotations, data));
    let content = Content::read(&secret).0;
    content.check(&request, false)?;
    let changes = content.changes(&secret, &request, "T", Some(b"ca"), "https://api/");
    Ok(shown(changes.unwrap()))
}

#[test]
#[rustfmt::skip]
fn argo_cds_config_gains_the_token_and_keeps_the_rest() {
    let (ours, other) = (("server", "https://api"), ("server", "https://proxy"));
    let cases: &[(&str, Pairs, Pairs, &str)] = &[
        (FLAG, &[ARGOCD], &[("token", "old"), ("name", "n")], r#"config={"bearerToken":"T","tlsClientConfig":{"caData":"Y2E="}} server=https://api/ -token"#),
        (PROXIES, &[ARGOCD], &[ours, ("config", r#"{"proxyUrl": "p", "tlsClientConfig": {"caData": "b2xk"}}"#)], r#"config={"bearerToken":"T","proxyUrl":"p","tlsClientConfig":{"caData":"Y2E="}}"#),
        (PROXIES, &[ARGOCD], &[other], r#"config={"bearerToken":"T","tlsClientConfig":{}}"#),
        ("--allow-argocd-address=https://proxy", &[ARGOCD, INJECT], &[other], r#"config={"bearerToken":"T","tlsClientConfig":{"caData":"Y2E="}}"#),
        (FLAG, &[ARGOCD], &[ours, ("config", r#"{"bearertoken": "old", "username": "", "TLSClientConfig": {"Insecure": true}}"#)], r#"config={"bearerToken":"T","tlsClientConfig":{"insecure":true},"username":""}"#),
    ];
    for (flags, annotations, data, expected) in cases {
        assert_eq!(deliver(flags, annotations, data).as_deref(), Ok(*expected), "{data:?}");
    }
}

#[test]
#[rustfmt::skip]
fn what_cannot_sign_in_stalls_with_its_field_and_no_value() {
    let other = ("server", "https://proxy");
    let cases: &[(Pairs, Pairs, &str)] = &[
        (&[ARGOCD, VALUE], &[], "flotilla/kubeconfig-key: cannot stand beside"),
        (&[ARGOCD, (TARGET_NAME, "t"), (TARGET_NAMESPACE, "apps")], &[], "flotilla/argocd-cluster: it needs --target-server-url"),
        (&[VALUE], &[], "data.value: is missing or empty, and filling it needs --target-server-url"),
        (&[VALUE], &[("value", "hunter2")], "data.value: has no current-context"),
        (&[ARGOCD], &[], "data.server: is missing or empty"),
        (&[ARGOCD], &[("server", "http://hunter2")], "data.server: is not https://"),
        (&[ARGOCD], &[other, ("config", "\n\"hunter2\"")], "data.config: is not a JSON object (line 2)"),
        (&[ARGOCD], &[other, ("config", r#"{"tlsClientConfig": "hunter2"}"#)], "data.config: tlsClientConfig is not an object"),
        (&[ARGOCD], &[other, ("config", r#"{"Password": "hunter2"}"#)], "data.config: password is set"),
        (&[ARGOCD], &[other, ("config", r#"{"execProviderConfig": {}}"#)], "data.config: execProviderConfig is set"),
        (&[ARGOCD], &[other, ("config", r#"{"tlsClientConfig": {"keyData": "hunter2"}}"#)], "data.config: tlsClientConfig.keyData is set"),
        (&[ARGOCD], &[other, ("config", r#"{"tlsClientConfig": {"caData": "hunter2"}}"#)], "data.config: tlsClientConfig.caData is not"),
        (&[ARGOCD], &[other, ("config", r#"{"tlsClientConfig": {"insecure": "true"}}"#)], "data.config: tlsClientConfig.insecure is not"),
        (&[ARGOCD, INJECT], &[other, ("config", r#"{"tlsClientConfig": {"insecure": true}}"#)], "data.config: tlsClientConfig.insecure is true"),
    ];
    for (annotations, data, expected) in cases {
        let problem = deliver("", annotations, data).unwrap_err().to_string();
        assert!(problem.starts_with(expected) && !problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn a_source_that_delivers_elsewhere_loses_only_the_token_of_its_shape() {
    let config = r#"{"bearerToken": "T", "proxyUrl": "p"}"#;
    assert_eq!(
        shown(removal(&secret(&[ARGOCD], &[("config", config)])).unwrap()),
        r#"config={"proxyUrl":"p","tlsClientConfig":{}}"#
    );
    assert!(
        removal(&secret(&[], &[("config", config)]))
            .unwrap()
            .is_empty()
    );
    let kubeconfig = Kubeconfig::generate("https://api").render("hunter2", None);
    let cleared = shown(removal(&secret(&[VALUE], &[("value", &kubeconfig.unwrap())])).unwrap());
    assert!(cleared.starts_with("value=") && !cleared.contains("hunter2"));
}

#[test]
#[rustfmt::skip]
fn argo_cd_gets_no_token_for_an_address_that_no_flag_names() {
    let cases: &[(&str, Pairs, &str)] = &[
        ("", &[("server", "https://api")], "data.server: is not --target-server-url"),
        (FLAG, &[("server", "https://proxy")], "data.server: is not --target-server-url"),
        (PROXIES, &[("server", "https://api.hunter2")], "data.server: is not --target-server-url"),
        (FLAG, &[("config", r#"{"proxyUrl": "hunter2"}"#)], "data.config: no --allow-argocd-address"),
        (PROXIES, &[("server", "https://api"), ("config", r#"{"PROXYURL": "hunter2"}"#)], "data.config: no --allow-argocd-address"),
    ];
    for (flags, data, expected) in cases {
        let problem = deliver(flags, &[ARGOCD], data).unwrap_err().to_string();
        assert!(problem.starts_with(expected) && !problem.contains("hunter2"), "{problem}");
    }
}

#[test]
fn no_kubeconfig_goes_into_a_key_that_argo_cd_shows() {
    let mut target = secret(&[(KUBECONFIG_KEY, "name")], &[]);
    target.metadata.labels = Some([(ARGOCD_TYPE.into(), "cluster".into())].into());
    let content = Content::read(&target).0;
    let problem = content.check(&parse(FLAG, &[]).unwrap(), true).unwrap_err();
    assert!(
        problem
            .to_string()
            .contains("cannot be used in a cluster Secret")
    );
}

#[test]
fn only_its_owner_has_the_ca_injected_into_a_target_with_a_shape() {
    let kubeconfig = "{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], \
        clusters: [{name: a, cluster: {server: 'https://proxy'}}], users: [{name: a, user: {}}]}";
    let data = [("server", "https://proxy"), ("value", kubeconfig)];
    for shape in [ARGOCD, VALUE] {
        let cases: [(Pairs, Pairs, bool); 3] = [
            (&[shape], &[INJECT], false),
            (&[shape, INJECT], &[], true),
            (&[shape, (CREATED, "true")], &[INJECT], true),
        ];
        for (on_target, on_request, expected) in cases {
            let mut target = secret(on_target, &data);
            target.metadata.uid = Some("1".into());
            let (content, request) = (
                Content::read(&target).0,
                parse(PROXIES, on_request).unwrap(),
            );
            content.check(&request, true).unwrap();
            let changes = content.changes(&target, &request, "T", Some(b"ca"), "https://api/");
            assert_eq!(
                shown(changes.unwrap()).contains("Y2E="),
                expected,
                "{on_target:?}"
            );
        }
    }
}
