//! Edits a kubeconfig as plain data: nothing that it names is opened or run, and no error quotes it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

/// The name of the context, cluster and user in a kubeconfig that we built.
const GENERATED: &str = "flotilla-generated";
const CA_DATA: &str = "certificate-authority-data";
const MAX_DEPTH: usize = 64;

/// A kubeconfig whose current context leads to a user.
pub struct Kubeconfig {
    document: Value,
    user: usize,
    cluster: Option<usize>,
}

impl Kubeconfig {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let options =
            serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: MAX_DEPTH } };
        let document: Value =
            serde_saphyr::from_slice_with_options(bytes, options).map_err(|error| {
                let line = error
                    .location()
                    .map(|at| format!(" (line {})", at.line()))
                    .unwrap_or_default();
                format!("is not one YAML or JSON document of at most {MAX_DEPTH} levels{line}")
            })?;
        let current = &document["current-context"];
        if current.is_null() || current == "" {
            return Err("has no current-context".to_owned());
        }
        let context = position(&document, "context", current)
            .ok_or("has no entry in contexts for its current-context")?;
        let context = &document["contexts"][context]["context"];
        let user = position(&document, "user", &context["user"])
            .ok_or("has no entry in users for the user of its current context")?;
        let cluster = position(&document, "cluster", &context["cluster"]);
        Ok(Self {
            document,
            user,
            cluster,
        })
    }

    pub fn generate(server: &str) -> Self {
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": GENERATED,
            "contexts": [{"name": GENERATED, "context": {"cluster": GENERATED, "user": GENERATED}}],
            "clusters": [{"name": GENERATED, "cluster": {"server": server}}],
            "users": [{"name": GENERATED, "user": {}}],
        });
        Self {
            document,
            user: 0,
            cluster: Some(0),
        }
    }

    pub fn is_generated(&self) -> bool {
        self.document["current-context"] == GENERATED
    }

    pub fn has_cluster(&self) -> bool {
        self.cluster.is_some()
    }

    pub fn token(&self) -> Option<&str> {
        self.document["users"][self.user]["user"]["token"].as_str()
    }

    pub fn ca(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD
            .decode(self.document["clusters"][self.cluster?]["cluster"][CA_DATA].as_str()?)
            .ok()
    }

    /// The document with a new token, and a new CA if one is given and there is a cluster for it.
    pub fn render(mut self, token: &str, ca: Option<&[u8]>) -> anyhow::Result<String> {
        self.document["users"][self.user]["user"]["token"] = token.into();
        if let (Some(ca), Some(cluster)) = (ca, self.cluster) {
            let cluster = &mut self.document["clusters"][cluster]["cluster"];
            cluster[CA_DATA] = BASE64_STANDARD.encode(ca).into();
            // client-go refuses a cluster that has both.
            cluster
                .as_object_mut()
                .and_then(|fields: &mut Map<_, _>| fields.remove("certificate-authority"));
        }
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&self.document, options)
            .map_err(|_| anyhow::anyhow!("it cannot be written as YAML"))
    }
}

/// The entry of that name in `users`, `clusters` or `contexts`, if its body is a map or can become one.
fn position(document: &Value, kind: &str, name: &Value) -> Option<usize> {
    let entries = document[format!("{kind}s")].as_array()?;
    let index = entries
        .iter()
        .position(|entry| !name.is_null() && entry["name"] == *name)?;
    (entries[index][kind].is_object() || entries[index][kind].is_null()).then_some(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TWO_USERS: &str = "
current-context: b
contexts:
- {name: a, context: {cluster: a, user: a}}
- {name: b, context: {cluster: b, user: b, namespace: n1}}
clusters:
- {name: a, cluster: {server: 'https://a'}}
- {name: b, cluster: {server: 'https://b', certificate-authority: /ca, future: [1, 2.5, null]}}
users:
- {name: a, user: {token: hunter2}}
- name: b
";

    fn value(text: &str) -> Value {
        serde_saphyr::from_str(text).unwrap()
    }

    #[test]
    fn only_the_current_token_and_ca_change() {
        let mut expected = value(TWO_USERS);
        expected["users"][1]["user"] = json!({"token": "new"});
        for text in [
            TWO_USERS,
            &value(TWO_USERS).to_string(),
            &format!("\u{feff}{}", TWO_USERS.replace('\n', "\r\n")),
        ] {
            assert_eq!(
                value(
                    &Kubeconfig::parse(text.as_bytes())
                        .unwrap()
                        .render("new", None)
                        .unwrap()
                ),
                expected
            );
        }
        let text = Kubeconfig::parse(TWO_USERS.as_bytes())
            .unwrap()
            .render("new", Some(b"PEM"))
            .unwrap();
        expected["clusters"][1]["cluster"] =
            json!({"server": "https://b", CA_DATA: "UEVN", "future": [1, 2.5, null]});
        assert_eq!(value(&text), expected);
        let read = Kubeconfig::parse(text.as_bytes()).unwrap();
        assert_eq!(
            (read.token(), read.ca()),
            (Some("new"), Some(b"PEM".to_vec()))
        );
    }

    #[test]
    fn what_is_missing_is_named_and_nothing_is_quoted() {
        let bomb: String = (1..30)
            .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1))
            .collect();
        let cases = [
            (String::new(), "no current-context"),
            ("hunter2".to_owned(), "no current-context"),
            (
                TWO_USERS.replace("current-context: b", "current-context: hunter2"),
                "contexts",
            ),
            (TWO_USERS.replace("user: b,", ""), "users"),
            (
                TWO_USERS.replace("- name: b", "- {name: b, user: hunter2}"),
                "users",
            ),
            (TWO_USERS.replace("hunter2}}", "hunter2}}}"), "line 10"),
            (format!("{TWO_USERS}---\n{TWO_USERS}"), "one YAML"),
            ("[".repeat(100_000), "64 levels"),
            (format!("a0: &a0 x\n{bomb}"), "one YAML"),
        ];
        for (text, expected) in cases {
            let problem = Kubeconfig::parse(text.as_bytes()).err().unwrap();
            assert!(
                problem.contains(expected) && !problem.contains("hunter2"),
                "{expected}: {problem}"
            );
        }
    }

    #[test]
    fn any_string_in_an_unknown_field_survives() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "yes", "null", "~", "0", "1e3", "0x1f", "1:2", ".", "-", ": ", " #", " ", "\n", "\t",
            "'", "\"", "\\", "*", "<<", "é", "\u{85}", "\u{0}",
        ];
        for _ in 0..200 {
            let text: String = (0..random.usize(..4))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let mut document = value(TWO_USERS);
            document["users"][1]["user"] = json!({"token": "new"});
            document["extensions"] = json!([{"value": text, format!("key{text}"): [text]}]);
            let rendered = Kubeconfig::parse(document.to_string().as_bytes())
                .unwrap()
                .render("new", None)
                .unwrap();
            assert_eq!(value(&rendered), document, "{text:?}");
        }
    }

    #[test]
    fn a_damaged_kubeconfig_is_refused_or_gets_the_token() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..400 {
            let mut bytes = TWO_USERS.as_bytes().to_vec();
            let start = random.usize(..bytes.len());
            bytes.splice(
                start..(start + random.usize(..12)).min(bytes.len()),
                random.choice(*b"{}[]:-&* \n\xff"),
            );
            if let Ok(kubeconfig) = Kubeconfig::parse(&bytes) {
                let text = kubeconfig.render("new", Some(b"PEM")).unwrap();
                assert_eq!(
                    Kubeconfig::parse(text.as_bytes()).unwrap().token(),
                    Some("new")
                );
            }
        }
    }
}
