//! A request, and what it means.

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::Value;

use super::{Program, text};

/// Who is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Server {
    Api,
    Driver,
    Store,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    /// `None` for the administrator, who plays the user and the rest of Kubernetes.
    pub from: Option<Program>,
    pub server: Server,
    pub method: Method,
    pub uri: http::Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A write that succeeded.
pub(super) struct Exchange {
    pub call: Call,
    pub reply: String,
    /// The reply of the API server.
    pub object: Value,
}

impl Exchange {
    pub fn new(call: Call, reply: &[u8]) -> Self {
        Self {
            call,
            object: serde_json::from_slice(reply).unwrap_or_default(),
            reply: String::from_utf8_lossy(reply).into_owned(),
        }
    }
}

impl Call {
    pub fn by_administrator(method: &str, path: &str, body: &str) -> Result<Self> {
        let content_type = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        Ok(Self {
            from: None,
            server: Server::Api,
            method: method.parse()?,
            uri: path.parse()?,
            headers: HeaderMap::from_iter([(http::header::CONTENT_TYPE, content_type.parse()?)]),
            body: Bytes::from(body.to_owned()),
        })
    }

    pub fn request<B: From<Bytes>>(&self) -> http::Request<B> {
        let mut request = http::Request::new(self.body.clone().into());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// The resource, name and subresource in an API path. What it lacks is empty.
    pub fn target(&self) -> [&str; 3] {
        let parts: Vec<_> = self.uri.path().split('/').skip(1).collect();
        match parts[..] {
            ["api", _, "namespaces", _, resource, ref rest @ ..]
            | ["apis", _, _, "namespaces", _, resource, ref rest @ ..]
            | ["api", _, resource, ref rest @ ..]
            | ["apis", _, _, resource, ref rest @ ..] => {
                let part = |index| rest.get(index).copied().unwrap_or_default();
                [resource, part(0), part(1)]
            }
            _ => [""; 3],
        }
    }

    pub fn resource(&self) -> &str {
        self.target()[0]
    }

    /// The API path of the object that it wrote, given the reply.
    pub fn object_path(&self, reply: &Value) -> String {
        match (self.target()[1], self.uri.path()) {
            ("", collection) => format!("{collection}/{}", text(&reply["metadata"]["name"])),
            (_, path) => path.trim_end_matches("/status").to_owned(),
        }
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        field(self.uri.query()?, name)
    }

    /// A field of an IAM request.
    pub fn form(&self, name: &str) -> Option<&str> {
        let form = str::from_utf8(&self.body).ok();
        field(form.filter(|_| self.server == Server::Store)?, name)
    }

    /// The name of a call to IAM, or to the admin API of MinIO or Garage.
    pub fn action(&self) -> Option<&str> {
        let path = Some(self.uri.path()).filter(|_| self.server == Server::Store)?;
        let of_admin_api = path
            .strip_prefix("/minio/admin/v3/")
            .or(path.strip_prefix("/v2/"));
        of_admin_api.or(self.form("Action"))
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.query("watch"), Some("true" | "1"))
    }

    pub fn is_list(&self) -> bool {
        let [resource, name, _] = self.target();
        self.method == Method::GET && !resource.is_empty() && name.is_empty()
    }

    /// Whether it is no part of the work: a heartbeat, or a Job's upload.
    pub fn is_background(&self) -> bool {
        self.resource() == "leases"
            || self.uri.path().ends_with("/DriverGetInfo")
            || self.query("X-Amz-Signature").is_some()
    }

    /// Whether it changes anything that a controller could rely on, which an Event does not.
    pub fn is_write(&self) -> bool {
        let is_question = |action: &str| action.starts_with("List") || action.starts_with("Get");
        !(self.method.is_safe()
            || self.resource() == "events"
            || self.resource().ends_with("reviews")
            || self.query("dryRun").is_some()
            || self.form("Action").is_some_and(is_question))
    }

    /// What it does, in one word.
    pub fn label(&self) -> String {
        let (method, path) = (&self.method, self.uri.path());
        match (self.server, self.action()) {
            (Server::Driver, _) => path.rsplit('/').next().unwrap_or(path).to_owned(),
            (Server::Store, Some(action)) => action.to_owned(),
            (Server::Store, None) => {
                let part = self.uri.query().filter(|query| !query.contains('='));
                let part = part.map(|part| format!("/{part}")).unwrap_or_default();
                format!("{method}:s3{}{part}", path.trim_end_matches('/'))
            }
            (Server::Api, _) => {
                let [resource, mut name, subresource] = self.target();
                let body: Value;
                if name.is_empty() {
                    body = serde_json::from_slice(&self.body).unwrap_or_default();
                    name = text(&body["metadata"]["name"]);
                }
                let target = [resource, name, subresource].join("/");
                format!("{method}:{}", target.trim_end_matches('/'))
            }
        }
    }
}

fn field<'a>(pairs: &'a str, name: &str) -> Option<&'a str> {
    pairs
        .split('&')
        .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
}
