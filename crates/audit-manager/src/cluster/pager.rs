//! Lists one kind, page by page.

use std::collections::BTreeMap;

use audit_core::Header;
use bytes::{Bytes, BytesMut};
use flotilla_policy::Gvk;
use serde::{Deserialize, de::Error};
use serde_json::{Map, Value};

use super::{Api, ApiError, Form, Resource, api::Asked};

pub const CONCURRENT_LISTS: usize = 4;
/// How often a list may start again from its first page.
const RESTARTS_ALLOWED: u32 = 3;

/// Pages are most of an audit's memory, so each asks for as many objects as should fit in this.
const PAGE_BYTES: usize = 2 << 20;
/// Before anything is known of the objects' size.
const FIRST_PAGE: u32 = 100;

#[derive(Default, Deserialize)]
struct Page {
    metadata: PageMetadata,
    /// An empty list may be null, but a reply that leaves the field out is no list at all.
    #[serde(rename = "items", deserialize_with = "Option::deserialize")]
    _items: Option<[(); 0]>,
}

#[derive(Default, Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue")]
    token: Option<String>,
    #[serde(rename = "resourceVersion")]
    version: Option<String>,
}

/// The token of the next page, if the start of a page has it. Built-in kinds have it before their items.
fn token_in(start: &[u8]) -> Option<String> {
    let items = memchr::memmem::find(start, br#""items":"#)?;
    let page: Page = serde_json::from_slice(&[&start[..items], br#""items":[]}"#].concat()).ok()?;
    page.metadata.token.filter(|token| !token.is_empty())
}

fn is_success(json: &[u8]) -> bool {
    serde_json::from_slice(json)
        .is_ok_and(|reply: Value| reply["kind"] == "Status" && reply["status"] == "Success")
}

/// An object of a list or a watch, which may lack its type. The error names the object.
pub fn parse(gvk: &Gvk, json: &[u8]) -> Result<Value, String> {
    let name = || Header::of(json).unwrap_or_default().reference(gvk);
    let mut fields: Map<String, Value> =
        serde_json::from_slice(json).map_err(|error| format!("{}: {error}", name()))?;
    fields.insert("apiVersion".to_owned(), gvk.api_version().into());
    fields.insert("kind".to_owned(), gvk.kind.as_str().into());
    Ok(fields.into())
}

pub struct Pager<'a> {
    api: &'a Api,
    resource: &'a Resource,
    path: String,
    largest_page: u32,
    page_size: u32,
    /// Empty at the start, `None` at the end.
    token: Option<String>,
    pages: u32,
    restarts: u32,
    form: Form,
    label_selector: Option<&'a str>,
    version: Option<String>,
    /// The pages whose objects may still be in use.
    lent: Vec<Bytes>,
    asks_ahead: bool,
    /// A token, and the request for its page.
    ahead: Option<(String, Asked)>,
}

impl<'a> Pager<'a> {
    /// `namespace` is `""` for all. A `page_size` of 0 asks for everything at once.
    pub fn new(api: &'a Api, resource: &'a Resource, namespace: &str, page_size: u32) -> Self {
        Self {
            api,
            resource,
            path: resource.collection(namespace),
            largest_page: page_size,
            page_size: page_size.min(FIRST_PAGE),
            token: Some(String::new()),
            pages: 0,
            restarts: 0,
            form: Form::Whole,
            label_selector: None,
            version: None,
            lent: Vec::new(),
            asks_ahead: false,
            ahead: None,
        }
    }

    pub fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// Asks for each page as soon as the one before shows its token, so that the API server prepares
    /// one while it sends the other. That takes a few more MiB, which a watching controller would keep.
    pub fn asking_ahead(self) -> Self {
        Self {
            asks_ahead: true,
            ..self
        }
    }

    /// Lists only the objects that have these labels.
    pub fn selecting(self, label_selector: &'a str) -> Self {
        Self {
            label_selector: Some(label_selector),
            ..self
        }
    }

    /// Where a watch misses nothing: the version of the very first page, as later ones may be newer.
    pub fn into_version(self) -> String {
        self.version.unwrap_or_default()
    }

    /// Whether the first page was the only one.
    pub fn is_one_page(&self) -> bool {
        self.pages == 1 && self.token.is_none()
    }

    /// The next page. After an expired token it may repeat objects of earlier pages.
    pub async fn next(&mut self) -> Result<Option<Vec<Bytes>>, ApiError> {
        let mut resumed = false;
        while let Some(token) = self.token.clone() {
            match self.fetch(&token).await {
                Ok(bytes) => {
                    self.lent.push(bytes.clone());
                    return self.split(&bytes).map(Some);
                }
                Err(ApiError::Refused {
                    code: 410,
                    resume_token: Some(token),
                    ..
                }) if !resumed => (self.token, resumed) = (Some(token), true),
                Err(ApiError::Refused { code: 410, .. }) if self.restarts < RESTARTS_ALLOWED => {
                    (self.token, self.restarts) = (Some(String::new()), self.restarts + 1);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Every object once, [parsed](parse).
    pub async fn collect(mut self) -> Result<Vec<Result<Value, String>>, ApiError> {
        let (gvk, mut by_name) = (&self.resource.gvk, BTreeMap::new());
        while let Some(page) = self.next().await? {
            for json in page {
                by_name.insert(Header::of(&json)?.reference(gvk), parse(gvk, &json));
            }
        }
        Ok(by_name.into_values().collect())
    }

    async fn fetch(&mut self, token: &str) -> Result<Bytes, ApiError> {
        let (path, buffer) = (self.path_of(token), self.reclaim());
        let asked = match self.ahead.take() {
            Some((own, asked)) if own == token => asked,
            _ => self.api.ask(&path, self.form),
        };
        let ask_ahead = |start: &[u8]| {
            // Only the first page tells how many objects fit in one.
            let is_wanted = self.asks_ahead && self.pages > 0;
            let next = is_wanted.then(|| token_in(start)).flatten();
            let next = next.filter(|next| next != token);
            self.ahead =
                next.map(|next| (next.clone(), self.api.ask(&self.path_of(&next), self.form)));
        };
        match asked.read(buffer, ask_ahead).await {
            Err(error) if error.may_pass() => self.api.get_bytes(&path, self.form).await,
            reply => reply,
        }
    }

    fn path_of(&self, token: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.label_selector.map(|it| ("labelSelector", it)))
            .append_pair("limit", &self.page_size.to_string())
            .extend_pairs((!token.is_empty()).then_some(("continue", token)))
            .finish();
        format!("{}?{query}", self.path)
    }

    /// The memory of a page that is done with. New memory would cost a page fault for each 4 KiB.
    fn reclaim(&mut self) -> BytesMut {
        let free = self.lent.extract_if(.., |page| page.is_unique()).last();
        let mut buffer = free.map(BytesMut::from).unwrap_or_default();
        buffer.clear();
        buffer
    }

    fn split(&mut self, bytes: &Bytes) -> Result<Vec<Bytes>, ApiError> {
        let malformed = || serde_json::Error::custom("it is not one whole JSON object");
        let (items, rest) = audit_core::split_list(bytes).ok_or_else(malformed)?;
        let page: Page = match serde_json::from_slice(&rest) {
            // A kind that stores no objects has no watch, and may answer with a bare success.
            Err(_) if !self.resource.watchable && self.pages == 0 && is_success(&rest) => {
                Page::default()
            }
            page => page?,
        };
        let token = page.metadata.token.filter(|token| !token.is_empty());
        if token == self.token {
            return Err(ApiError::EndlessList);
        }
        (self.token, self.pages) = (token, self.pages + 1);
        self.version = self.version.take().or(page.metadata.version);
        let fitting = (items.len() * PAGE_BYTES / bytes.len()).max(1);
        self.page_size = self
            .largest_page
            .min(fitting.try_into().unwrap_or(u32::MAX));
        Ok(items.iter().map(|item| bytes.slice_ref(item)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lists_own_token_is_taken_from_the_start_of_a_page() {
        for (start, token) in [
            (
                r#"{"kind":"PodList","metadata":{"continue":"a"},"items":[{"me"#,
                Some("a"),
            ),
            (r#"{"metadata":{"continue":""},"items":["#, None),
            (r#"{"metadata":{"continue":"a"#, None),
            (r#"{"items":[{"metadata":{"continue":"a"},"items":["#, None),
            (r#"{"a":{"metadata":{"continue":"a"},"items":["#, None),
        ] {
            assert_eq!(token_in(start.as_bytes()).as_deref(), token, "{start}");
        }
    }
}
