//! The driver `dapr`: publishes through the HTTP API of the pod's Dapr sidecar.

use std::{env, time::Duration};

use anyhow::{Context, ensure};
use http::header::CONTENT_TYPE;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::Agent;

const DEFAULT_PORT: u16 = 3500;
const TIMEOUT: Duration = Duration::from_secs(10);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub struct Dapr {
    agent: Agent,
    url: String,
    token: Option<String>,
}

impl Dapr {
    pub fn load(config: &Value, topic: &str) -> Result<Self, String> {
        let component = config["component"].as_str().filter(|name| !name.is_empty());
        let component = component
            .ok_or("spec.config.component: the name of a pub/sub component is required")?;
        // Dapr's injector sets both variables.
        let port = match env::var("DAPR_HTTP_PORT") {
            Ok(port) => port
                .parse()
                .map_err(|_| format!("DAPR_HTTP_PORT: {port:?} is not a port"))?,
            Err(_) => DEFAULT_PORT,
        };
        let [component, topic] = [component, topic].map(|name| utf8_percent_encode(name, SEGMENT));
        let agent = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        Ok(Self {
            agent: agent.build().new_agent(),
            url: format!("http://127.0.0.1:{port}/v1.0/publish/{component}/{topic}"),
            token: env::var("DAPR_API_TOKEN").ok(),
        })
    }

    pub fn publish(&self, message: &[u8]) -> anyhow::Result<()> {
        // Gatekeeper's subscribers get the JSON as a string in the CloudEvent's `data`.
        let mut request = self
            .agent
            .post(&self.url)
            .header(CONTENT_TYPE, "text/plain");
        if let Some(token) = &self.token {
            request = request.header("dapr-api-token", token);
        }
        let mut response = request
            .send(message)
            .context("no answer from the Dapr sidecar")?;
        let status = response.status();
        let body = response.body_mut().with_config().limit(4096);
        let reply = body.read_to_string().unwrap_or_default();
        ensure!(
            status.is_success(),
            "the Dapr sidecar answered {status}: {reply}"
        );
        Ok(())
    }
}
