//! Edits the key `config` of Argo CD's cluster Secret as plain data. No error quotes it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use crate::{
    kubeconfig::{is_certificate, is_set},
    token::Digest,
};

const TOKEN: &str = "bearerToken";
const PROXY: &str = "proxyUrl";
const TLS: &str = "tlsClientConfig";
const CA_DATA: &str = "caData";
const INSECURE: &str = "insecure";
/// The fields that take the token's place or clash with it, at the top and in `tlsClientConfig`.
const OTHER_IDENTITIES: [&str; 4] = [
    "username",
    "password",
    "awsAuthConfig",
    "execProviderConfig",
];
const TLS_IDENTITIES: [&str; 2] = ["certData", "keyData"];

/// A JSON object, whose `tlsClientConfig` is an object too.
pub struct Config(Value);

impl Config {
    /// No text counts as an empty object.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let fields = match bytes.trim_ascii() {
            [] => Map::new(),
            _ => serde_json::from_slice(bytes)
                .map_err(|error| format!("is not a JSON object (line {})", error.line()))?,
        };
        let mut fields = respelt(fields, &[&[TOKEN, PROXY, TLS], &OTHER_IDENTITIES]);
        let tls = match fields.remove(TLS).unwrap_or_default() {
            Value::Null => Map::new(),
            Value::Object(tls) => respelt(tls, &[&[CA_DATA, INSECURE], &TLS_IDENTITIES]),
            _ => return Err(format!("{TLS} is not an object")),
        };
        fields.insert(TLS.into(), tls.into());
        Ok(Self(fields.into()))
    }

    pub fn token(&self) -> Option<&str> {
        self.0[TOKEN].as_str()
    }

    pub fn ca(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.0[TLS][CA_DATA].as_str()?).ok()
    }

    pub fn proxy(&self) -> Option<Digest> {
        let proxy = &self.0[PROXY];
        is_set(proxy).then(|| server_digest(proxy.as_str().unwrap_or_default()))
    }

    pub fn is_insecure(&self) -> bool {
        self.0[TLS][INSECURE] == true
    }

    /// What would make Argo CD refuse the cluster, or sign in with something other than the token.
    pub fn flaw(&self, injects_ca: bool) -> Option<String> {
        let tls = &self.0[TLS];
        let at_top = OTHER_IDENTITIES.iter().find(|it| is_set(&self.0[it]));
        let in_tls = TLS_IDENTITIES.iter().find(|it| is_set(&tls[it]));
        let in_tls = in_tls.map(|field| format!("{TLS}.{field}"));
        if let Some(field) = at_top.map(|field| (*field).to_owned()).or(in_tls) {
            return Some(format!(
                "{field} is set, so Argo CD may not sign in as the ServiceAccount: remove it"
            ));
        }
        let has_ca = is_set(&tls[CA_DATA]);
        let (field, problem) = if !tls[INSECURE].is_boolean() && !tls[INSECURE].is_null() {
            (INSECURE, "is not a boolean")
        } else if self.is_insecure() && (injects_ca || has_ca) {
            (
                INSECURE,
                "is true, which Argo CD refuses beside a CA: remove it",
            )
        } else if has_ca && !injects_ca && !tls[CA_DATA].as_str().is_some_and(is_certificate) {
            (CA_DATA, "is not a PEM certificate in base64")
        } else {
            return None;
        };
        Some(format!("{TLS}.{field} {problem}"))
    }

    /// The document with a new token, and a new CA if one is given.
    pub fn render(mut self, token: &str, ca: Option<&[u8]>) -> String {
        self.0[TOKEN] = token.into();
        if let Some(ca) = ca {
            self.0[TLS][CA_DATA] = BASE64_STANDARD.encode(ca).into();
        }
        self.0.to_string()
    }

    pub fn render_without_token(mut self) -> String {
        if let Some(fields) = self.0.as_object_mut() {
            fields.remove(TOKEN);
        }
        self.0.to_string()
    }
}

/// Go reads a field's name in any case, so a `BearerToken` must not stay beside our `bearerToken`.
fn respelt(fields: Map<String, Value>, known: &[&[&str]]) -> Map<String, Value> {
    let known = known.concat();
    let respell = |(name, value): (String, Value)| {
        let usual = known.iter().find(|it| it.eq_ignore_ascii_case(&name));
        (usual.map_or(name, |usual| (*usual).to_owned()), value)
    };
    fields.into_iter().map(respell).collect()
}

/// Stands for a server's address. Argo CD ignores slashes at its end.
pub fn server_digest(url: &str) -> Digest {
    Digest::of(url.trim_end_matches('/'))
}
