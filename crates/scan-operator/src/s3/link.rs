//! What a presigned URL says about itself.

use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::Offset};
use percent_encoding::percent_decode_str;

/// When a URL was signed, and for how long.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Validity {
    signed: Timestamp,
    life: SignedDuration,
}

impl Validity {
    pub fn of(url: &str) -> Option<Self> {
        let (_, query) = url.split_once('?')?;
        let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let signed = DateTime::strptime("%Y%m%dT%H%M%SZ", parameter("X-Amz-Date=")?).ok()?;
        let seconds: u32 = parameter("X-Amz-Expires=")?.parse().ok()?;
        Some(Self {
            signed: Offset::UTC.to_timestamp(signed).ok()?,
            life: SignedDuration::from_secs(seconds.into()),
        })
    }

    /// The time at which this share of its life has passed.
    pub fn aged(self, percent: i32) -> Timestamp {
        // Signing times are whole seconds, so anything sooner would call a new URL old.
        let age = (self.life * percent / 100).max(SignedDuration::from_secs(1));
        self.signed.checked_add(age).unwrap_or(Timestamp::MAX)
    }
}

/// The key that a link in a Scan's status leads to, if that is surely the Scan's own.
///
/// Parsers and hooks can edit the status, and must not make us sign or delete another Scan's object.
pub fn own_key(link: &str, bucket: &str, path_style: bool, uid: &str) -> Option<String> {
    key(link, bucket, path_style).filter(|key| key.contains(uid))
}

/// The key that a link leads to, whoever it belongs to.
pub fn key(link: &str, bucket: &str, path_style: bool) -> Option<String> {
    let uri: http::Uri = link.parse().ok()?;
    let path = percent_decode_str(uri.path().strip_prefix('/')?)
        .decode_utf8()
        .ok()?;
    let in_path = path
        .strip_prefix(bucket)
        .and_then(|rest| rest.strip_prefix('/'));
    let in_host = uri
        .host()?
        .strip_prefix(bucket)
        .is_some_and(|rest| rest.starts_with('.'));
    let key = match in_path {
        Some(key) if path_style || !in_host => key,
        _ if in_host => &path,
        _ => return None,
    };
    let climbs = key.split(['/', '\\']).any(|segment| segment == "..");
    (!climbs).then(|| key.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_tells_its_age() {
        let url = "http://s/b/k?X-Amz-Date=20260102T030400Z&X-Amz-Expires=120&X-Amz-Signature=0";
        assert_eq!(
            Validity::of(url).unwrap().aged(50).to_string(),
            "2026-01-02T03:05:00Z"
        );
        assert_eq!(Validity::of("http://s/b/k?X-Amz-Expires=120"), None);
    }

    #[test]
    fn only_a_key_with_the_scans_uid_is_trusted() {
        for (link, path_style, expected) in [
            (
                "http://s/b/old/uid-1/a%20b.xml?x=1",
                true,
                Some("old/uid-1/a b.xml"),
            ),
            ("http://b.s/b/uid-1/f", false, Some("b/uid-1/f")),
            ("http://b.s/b/uid-1/f", true, Some("uid-1/f")),
            ("http://s/other/uid-1/f", true, None),
            ("http://s/b/scan-uid-2/f?uid-1", true, None),
            ("http://s/b/scan-uid-1/%2e%2e/scan-uid-2/f", true, None),
            ("not a URL", true, None),
        ] {
            assert_eq!(
                own_key(link, "b", path_style, "uid-1").as_deref(),
                expected,
                "{link}"
            );
        }
    }
}
