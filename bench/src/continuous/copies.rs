//! Copies of the model's objects, made from the API server's JSON by inserting a tag.

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// The tag goes after each of these. So copies keep their references among themselves, and share
/// no name, image, digest, setting or UID that two applications would not share.
const MARKERS: [&str; 10] = [
    "team-",
    "app-",
    "kube-api-access-",
    "sha256:",
    "containerd://",
    r#""uid":""#,
    r#""value":""#,
    r#""app.conf":""#,
    r#""data":{"key":""#,
    r#""name":"10.89."#,
];

/// Whether a JSON text is, or belongs to, an object of the model.
pub fn is_copied(json: &str) -> bool {
    json.contains("\"team-")
}

/// A JSON text, cut where the tag goes.
pub struct Stencil(Vec<String>);

impl Stencil {
    pub fn new(json: &str) -> Self {
        let after = |marker: &'static str| {
            json.match_indices(marker)
                .map(move |(at, _)| at + marker.len())
        };
        let mut cuts: Vec<_> = MARKERS
            .into_iter()
            .flat_map(after)
            .chain([0, json.len()])
            .collect();
        cuts.sort_unstable();
        Self(
            cuts.windows(2)
                .map(|cut| json[cut[0]..cut[1]].to_owned())
                .collect(),
        )
    }

    pub fn copy(&self, number: usize) -> String {
        // Four digits keep base64 whole, and the copies in the order of their names.
        self.0.join(&format!("{number:04x}"))
    }
}

/// A whole list from the API server, to be sent in pages with the model's objects copied.
pub struct CopiedList {
    /// The list without its items.
    envelope: Value,
    others: Vec<String>,
    stencils: Vec<Stencil>,
    copies: usize,
}

impl CopiedList {
    pub fn new(reply: &[u8], copies: usize) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct List<'a> {
            api_version: String,
            kind: String,
            metadata: Value,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let list: List = serde_json::from_slice(reply)?;
        let items = list.items.into_iter().flatten().map(RawValue::get);
        let (copied, others): (Vec<_>, Vec<_>) = items.partition(|item| is_copied(item));
        Ok(Self {
            envelope: json!({"apiVersion": list.api_version, "kind": list.kind, "metadata": list.metadata}),
            others: others.into_iter().map(str::to_owned).collect(),
            stencils: copied.into_iter().map(Stencil::new).collect(),
            copies,
        })
    }

    /// At most `limit` items from `start` on. `token` names the page that starts at an index.
    pub fn page(&self, start: usize, limit: usize, token: impl Fn(usize) -> String) -> String {
        let length = self.others.len() + self.stencils.len() * self.copies;
        let end = length.min(start.saturating_add(limit));
        let mut envelope = self.envelope.clone();
        if end < length {
            envelope["metadata"]["continue"] = token(end).into();
        }
        let item = |index: usize| match index.checked_sub(self.others.len()) {
            None => self.others[index].clone(),
            Some(index) => {
                self.stencils[index % self.stencils.len()].copy(index / self.stencils.len())
            }
        };
        let items: Vec<_> = (start..end).map(item).collect();
        let mut head = envelope.to_string();
        head.pop();
        format!(r#"{head},"items":[{}]}}"#, items.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use xtask::audit::items;

    #[test]
    fn pages_hold_each_copy_once_and_the_rest_unchanged() -> Result<()> {
        let object = |namespace: &str, name: &str, uid: &str| json!({"metadata": {"namespace": namespace, "name": name, "uid": uid}});
        let stored = [
            object("default", "app-1", "u"),
            object("team-1", "app-1", "v"),
            object("team-2", "app-2", "w"),
        ];
        let reply = json!({"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "7"}, "items": stored});
        let list = CopiedList::new(reply.to_string().as_bytes(), 2)?;

        let (mut start, mut listed) = (Some(0), Vec::new());
        while let Some(index) = start {
            let page: Value = serde_json::from_str(&list.page(index, 2, |next| next.to_string()))?;
            assert_eq!(page["metadata"]["resourceVersion"], "7");
            listed.extend_from_slice(items(&page["items"]));
            start = page["metadata"]["continue"]
                .as_str()
                .map(str::parse)
                .transpose()?;
        }
        let expected = [
            object("default", "app-1", "u"),
            object("team-00001", "app-00001", "0000v"),
            object("team-00002", "app-00002", "0000w"),
            object("team-00011", "app-00011", "0001v"),
            object("team-00012", "app-00012", "0001w"),
        ];
        assert_eq!(listed, expected);
        Ok(())
    }
}
