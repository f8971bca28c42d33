//! One watch request, as a series of changes.

use std::time::Duration;

use audit_core::{Header, Update};
use bytes::{Bytes, BytesMut};
use ctrl_common::Continuity;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::{Api, ApiError, Form};

/// A watch that has not ended this long after its time is on a connection that died in silence.
const OVERTIME: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

pub struct Events {
    body: Body,
    /// The start of a line.
    unfinished: BytesMut,
    deadline: Instant,
}

impl Events {
    pub async fn open(
        api: &Api,
        collection: &str,
        version: &str,
        form: Form,
    ) -> Result<Self, ApiError> {
        let seconds = u64::from(Continuity::WATCH_SECONDS);
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("watch", "true")
            .append_pair("resourceVersion", version)
            .append_pair("allowWatchBookmarks", "true")
            .append_pair("timeoutSeconds", &seconds.to_string())
            .finish();
        Ok(Self {
            body: api.stream(&format!("{collection}?{query}"), form).await?,
            unfinished: BytesMut::new(),
            deadline: Instant::now() + Duration::from_secs(seconds) + OVERTIME,
        })
    }

    /// The next event, which moves `version` on: a change, or `None` for a bookmark. The outer
    /// `None` is the end of the watch. Cancelling it loses nothing.
    pub async fn next(&mut self, version: &mut String) -> Result<Option<Option<Update>>, ApiError> {
        let Some(line) = self.next_line().await? else {
            return Ok(None);
        };
        let Event { r#type, object } = serde_json::from_slice(&line)?;
        let json = line.slice_ref(object.get().as_bytes());
        if r#type == "ERROR" {
            return Err(ApiError::refusal(None, &json));
        }
        *version = Header::of(&json)?.resource_version.into_owned();
        Ok(Some(match r#type {
            "BOOKMARK" => None,
            "DELETED" => Some(Update::Deleted(json.into())),
            _ => Some(Update::Changed(json.into())),
        }))
    }

    async fn next_line(&mut self) -> Result<Option<Bytes>, ApiError> {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unfinished[searched..]
                .iter()
                .position(|byte| *byte == b'\n')
            {
                let line = self.unfinished.split_to(searched + end + 1).freeze();
                if self.unfinished.is_empty() {
                    // Or the buffer would keep the last object, which may be a Secret.
                    self.unfinished = BytesMut::new();
                }
                return Ok(Some(line));
            }
            searched = self.unfinished.len();
            let silent = |_| ApiError::Transport("the API server has gone silent".to_owned());
            match timeout_at(self.deadline, self.body.frame())
                .await
                .map_err(silent)?
            {
                None => return Ok(None),
                Some(Err(error)) => return Err(ApiError::transport(error.into())),
                Some(Ok(frame)) => self
                    .unfinished
                    .extend_from_slice(&frame.into_data().unwrap_or_default()),
            }
        }
    }
}
