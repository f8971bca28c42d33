//! What is sent to a provider, what it sends back, and how policies see that.

use flotilla_policy::gatekeeper::expansion::Items;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub fn request(keys: &[String]) -> String {
    json!({"apiVersion": "externaldata.gatekeeper.sh/v1beta1", "kind": "ProviderRequest", "request": {"keys": keys}})
        .to_string()
}

/// The `response` of a ProviderResponse.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Response {
    #[serde(deserialize_with = "or_default")]
    pub idempotent: bool,
    #[serde(deserialize_with = "or_default")]
    pub items: Vec<Item>,
    #[serde(deserialize_with = "or_default")]
    pub system_error: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Item {
    #[serde(deserialize_with = "or_default")]
    pub key: String,
    pub value: Value,
    #[serde(deserialize_with = "or_default")]
    pub error: String,
}

/// Go writes an empty list as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub struct Reply {
    /// 0 if the cache had every key.
    pub status: u16,
    pub response: Response,
}

impl Reply {
    /// The body counts whatever the status is, as providers send `systemError` under any.
    pub fn parse(status: u16, body: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Body {
            response: Response,
        }
        let Body { response } = serde_json::from_slice(body).map_err(|error| {
            format!("its reply, of status {status}, is no ProviderResponse: {error}")
        })?;
        Ok(Self { status, response })
    }

    /// Why keys may have gone unanswered.
    pub fn problem(&self) -> Option<String> {
        match self.response.system_error.trim() {
            "" if self.status >= 300 && self.response.items.is_empty() => {
                Some(format!("it answered with status {}", self.status))
            }
            "" => None,
            error => Some(format!("systemError: {error}")),
        }
    }

    pub fn to_rego(&self) -> Value {
        let (mut responses, mut errors) = (Vec::new(), Vec::new());
        for Item { key, value, error } in &self.response.items {
            match error.as_str() {
                "" => responses.push(json!([key, value])),
                error => errors.push(json!([key, error])),
            }
        }
        json!({"responses": responses, "errors": errors, "status_code": self.status, "system_error": self.response.system_error})
    }

    /// For a mutator.
    pub fn into_items(self) -> Result<Items, String> {
        if let Some(problem) = self.problem() {
            return Err(problem);
        }
        if !self.response.idempotent {
            return Err("a mutator needs a response with `idempotent: true`".to_owned());
        }
        let keyed = |Item { key, value, error }| match error.as_str() {
            "" => (key, Ok(value)),
            _ => (key, Err(error)),
        };
        Ok(self.response.items.into_iter().map(keyed).collect())
    }
}

pub fn rego_failure(status: u16, cause: &str) -> Value {
    json!({"responses": null, "errors": null, "status_code": status, "system_error": cause})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_sorted_into_responses_and_errors() {
        let body = br#"{"response": {"items": [{"key": "a", "value": {"n": 1}}, {"key": "b", "error": "no"}, {"key": "c"}]}}"#;
        let reply = Reply::parse(200, body).unwrap();
        assert_eq!(
            reply.to_rego(),
            json!({"responses": [["a", {"n": 1}], ["c", null]], "errors": [["b", "no"]], "status_code": 200, "system_error": ""})
        );
        assert_eq!(reply.problem(), None);
        assert!(reply.into_items().unwrap_err().contains("idempotent"));
    }

    #[test]
    fn a_reply_that_answers_nothing_is_a_problem() {
        let cases = [
            (
                200,
                r#"{"response": {"items": null, "systemError": "busy"}}"#,
                "systemError: busy",
            ),
            (503, r#"{"response": {}}"#, "status 503"),
            (200, r#"{"status": "ok"}"#, "missing field `response`"),
            (502, "<html>", "of status 502, is no ProviderResponse"),
        ];
        for (status, body, expected) in cases {
            let problem =
                Reply::parse(status, body.as_bytes()).map_or_else(Some, |reply| reply.problem());
            assert!(
                problem
                    .as_ref()
                    .is_some_and(|problem| problem.contains(expected)),
                "{body}: {problem:?}"
            );
        }
    }
}
