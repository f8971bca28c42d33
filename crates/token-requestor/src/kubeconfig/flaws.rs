//! What would make kubectl refuse a kubeconfig, or sign in with something other than its token.

use std::collections::HashSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{CA_DATA, Kubeconfig};

const CA_FILE: &str = "certificate-authority";
const SKIP_VERIFY: &str = "insecure-skip-tls-verify";

/// The fields of a user that take the token's place, clash with it, or act as another user.
const OTHER_IDENTITIES: [&str; 13] = [
    "tokenFile",
    "username",
    "password",
    "client-certificate",
    "client-certificate-data",
    "client-key",
    "client-key-data",
    "exec",
    "auth-provider",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
];

/// The first flaw of a kubeconfig or of Argo CD's config, which depends on whether its CA is
/// replaced. Each text names a field and quotes no value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flaws {
    with_own_ca: Option<String>,
    with_injected_ca: Option<String>,
}

impl Flaws {
    /// `find` is told whether the CA is injected.
    pub fn new(find: impl Fn(bool) -> Option<String>) -> Self {
        Self {
            with_own_ca: find(false),
            with_injected_ca: find(true),
        }
    }

    pub fn first(&self, injects_ca: bool) -> Option<&str> {
        match injects_ca {
            true => self.with_injected_ca.as_deref(),
            false => self.with_own_ca.as_deref(),
        }
    }
}

impl Kubeconfig {
    pub fn flaws(&self) -> Flaws {
        let common = self.document_flaw().or_else(|| self.user_flaw());
        Flaws::new(|injects_ca| common.clone().or_else(|| self.cluster_flaw(injects_ca)))
    }

    fn document_flaw(&self) -> Option<String> {
        for (field, expected) in [("apiVersion", "v1"), ("kind", "Config")] {
            if is_set(&self.document[field]) && self.document[field] != expected {
                return Some(format!("{field} is not {expected}"));
            }
        }
        for list in ["contexts", "users", "clusters"] {
            let mut names = HashSet::new();
            let entries = self.document[list].as_array().into_iter().flatten();
            for (index, name) in entries.map(|entry| &entry["name"]).enumerate() {
                if !name.is_string() && !name.is_null() {
                    return Some(format!("{list}[{index}].name is not a string"));
                }
                if !names.insert(name.as_str().unwrap_or_default()) {
                    return Some(format!("{list}[{index}].name repeats an earlier name"));
                }
            }
        }
        let namespace = &self.document["contexts"][self.context]["context"]["namespace"];
        (!namespace.is_string() && !namespace.is_null()).then(|| {
            format!(
                "contexts[{}].context.namespace is not a string",
                self.context
            )
        })
    }

    fn user_flaw(&self) -> Option<String> {
        let user = &self.document["users"][self.user]["user"];
        let is_empty = |field: &str| match &user[field] {
            // An empty `exec` or `auth-provider` still selects a plugin.
            Value::Object(fields) => fields.is_empty() && field == "as-user-extra",
            value => !is_set(value),
        };
        let field = OTHER_IDENTITIES.iter().find(|field| !is_empty(field))?;
        Some(format!(
            "users[{}].user.{field} is set, so a client may not sign in as the ServiceAccount: remove it",
            self.user
        ))
    }

    fn cluster_flaw(&self, injects_ca: bool) -> Option<String> {
        let Some(index) = self.cluster else {
            // A context that names no cluster serves a client that is given its server otherwise.
            let name = &self.document["contexts"][self.context]["context"]["cluster"];
            return (injects_ca || is_set(name)).then(|| {
                "has no entry in clusters for the cluster of its current context".to_owned()
            });
        };
        let cluster = &self.document["clusters"][index]["cluster"];
        let has = |field| is_set(&cluster[field]);
        let is_bad = |field, is_good: fn(&str) -> bool| {
            has(field) && !cluster[field].as_str().is_some_and(is_good)
        };
        let is_no_switch = |field| !cluster[field].is_boolean() && !cluster[field].is_null();
        let skips = cluster[SKIP_VERIFY] == true;
        let checks = [
            (
                !has("server") || is_bad("server", is_server),
                "server",
                "is not https://HOST[:PORT], so kubectl would not send the token",
            ),
            (
                is_bad("proxy-url", is_proxy),
                "proxy-url",
                "is not an http, https or socks5 URL",
            ),
            (is_no_switch(SKIP_VERIFY), SKIP_VERIFY, "is not a boolean"),
            (
                skips && (injects_ca || has(CA_DATA) || has(CA_FILE)),
                SKIP_VERIFY,
                "is true, which kubectl refuses beside a CA: remove it",
            ),
            (
                !injects_ca && has(CA_DATA) && has(CA_FILE),
                CA_FILE,
                "is set, which kubectl refuses beside certificate-authority-data: remove one",
            ),
            (
                !injects_ca && is_bad(CA_DATA, is_certificate),
                CA_DATA,
                "is not a PEM certificate in base64",
            ),
        ];
        let (_, field, problem) = checks.into_iter().find(|(is_flawed, ..)| *is_flawed)?;
        Some(format!("clusters[{index}].cluster.{field} {problem}"))
    }
}

/// Go writes an unset field as one of these.
pub fn is_set(value: &Value) -> bool {
    !value.is_null() && value != "" && !value.as_array().is_some_and(Vec::is_empty)
}

/// kubectl sends a token over TLS only, and a user name in the URL takes the token's place.
pub fn is_server(text: &str) -> bool {
    text.parse::<http::Uri>().is_ok_and(|url| {
        url.scheme_str() == Some("https")
            && url
                .authority()
                .is_some_and(|host| !host.as_str().contains('@'))
    })
}

fn is_proxy(text: &str) -> bool {
    let scheme = text.split_once("://").unwrap_or_default().0;
    ["http", "https", "socks5"]
        .iter()
        .any(|known| known.eq_ignore_ascii_case(scheme))
}

pub fn is_certificate(encoded: &str) -> bool {
    BASE64_STANDARD
        .decode(encoded.replace(['\r', '\n'], ""))
        .is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The flaws with the kubeconfig's own CA and with an injected one, after `fields` were added
    /// to the object at `pointer`.
    fn flaws(pointer: &str, fields: &Value) -> [Option<String>; 2] {
        let mut document = Kubeconfig::generate("https://a").document;
        let object = document.pointer_mut(pointer).unwrap().as_object_mut();
        object.unwrap().extend(fields.as_object().unwrap().clone());
        let kubeconfig = Kubeconfig::parse(document.to_string().as_bytes()).unwrap();
        [false, true].map(|injects| kubeconfig.flaws().first(injects).map(str::to_owned))
    }

    #[test]
    fn a_flaw_is_named_by_its_field_and_nothing_is_quoted() {
        let (user, cluster, context) = (
            "/users/0/user",
            "/clusters/0/cluster",
            "/contexts/0/context",
        );
        let ca = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
        let (both, own, injected, never) = ([true; 2], [true, false], [false, true], [false; 2]);
        let twins = json!([{"name": "flotilla-generated"}, {"name": "flotilla-generated"}]);
        let unset = json!({"tokenFile": "", "exec": null, "as-groups": [], "as-user-extra": {}});
        let mut cases = vec![
            (user, unset, "", never),
            (user, json!({"token": "hunter2", "future": 1}), "", never),
            (user, json!({"exec": {}}), "users[0].user.exec", both),
            ("", json!({"users": twins}), "users[1].name", both),
            ("", json!({"kind": "hunter2"}), "kind", both),
            (context, json!({"namespace": 1}), "namespace", both),
            (context, json!({"cluster": "hunter2"}), "clusters", both),
            (context, json!({"cluster": null}), "clusters", injected),
            (cluster, json!({"server": null}), "server", both),
            (cluster, json!({"server": "http://a"}), "server", both),
            (cluster, json!({"server": "a:443"}), "server", both),
            (
                cluster,
                json!({"server": "https://u:hunter2@a"}),
                "server",
                both,
            ),
            (
                cluster,
                json!({"server": "https://[::1]:443/k8s"}),
                "",
                never,
            ),
            (cluster, json!({"proxy-url": "hunter2"}), "proxy-url", both),
            (cluster, json!({"proxy-url": "socks5://a"}), "", never),
            (cluster, json!({SKIP_VERIFY: true}), SKIP_VERIFY, injected),
            (cluster, json!({SKIP_VERIFY: "true"}), SKIP_VERIFY, both),
            (
                cluster,
                json!({SKIP_VERIFY: true, CA_FILE: "a"}),
                SKIP_VERIFY,
                both,
            ),
            (cluster, json!({SKIP_VERIFY: false, CA_DATA: ca}), "", never),
            (cluster, json!({CA_FILE: "a", CA_DATA: ca}), CA_FILE, own),
            (cluster, json!({CA_DATA: "hunter2"}), CA_DATA, own),
        ];
        cases.extend(OTHER_IDENTITIES.map(|field| (user, json!({field: "hunter2"}), field, both)));
        for (pointer, fields, named, expected) in cases {
            let found = flaws(pointer, &fields);
            assert_eq!(found.each_ref().map(Option::is_some), expected, "{fields}");
            for flaw in found.into_iter().flatten() {
                assert!(flaw.contains(named) && !flaw.contains("hunter2"), "{flaw}");
            }
        }
    }
}
