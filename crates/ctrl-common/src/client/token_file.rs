//! A bearer token in a file that may be rewritten. kube's reader keeps a trailing newline.

use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use http::{HeaderValue, Request, header::AUTHORIZATION};
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

/// The kubelet replaces a token two minutes before it expires, at the latest.
const REREAD_AFTER: Duration = Duration::from_secs(50);

#[derive(Clone)]
pub(super) struct TokenFile {
    path: String,
    header: HeaderValue,
    read_at: Instant,
}

impl TokenFile {
    /// Takes the `tokenFile` out of `user`. A `token` beside it serves until the file can be read.
    pub(super) fn take_from(user: &mut AuthInfo) -> anyhow::Result<Option<Self>> {
        let Some(path) = user.token_file.take() else {
            return Ok(None);
        };
        let header = match (read(&path), user.token.take()) {
            (Err(_), Some(token)) => bearer(token.expose_secret()),
            (header, _) => header,
        };
        Ok(Some(Self {
            header: header.with_context(|| format!("cannot use the tokenFile {path}"))?,
            read_at: Instant::now(),
            path,
        }))
    }

    pub(super) fn sign<B>(&mut self, request: &mut Request<B>) {
        if self.read_at.elapsed() >= REREAD_AFTER {
            self.read_at = Instant::now();
            // A file that is being rewritten leaves the last token in use.
            if let Ok(header) = read(&self.path) {
                self.header = header;
            }
        }
        (request.headers_mut()).insert(AUTHORIZATION, self.header.clone());
    }
}

fn read(path: &str) -> anyhow::Result<HeaderValue> {
    bearer(std::fs::read_to_string(path)?.trim())
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    ensure!(!token.is_empty(), "it is empty");
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .context("it holds a line break or another control character")?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_token_is_used_and_an_empty_file_is_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "first\n").unwrap();
        let mut user = AuthInfo {
            token_file: Some(file.path().display().to_string()),
            ..AuthInfo::default()
        };
        let mut token = TokenFile::take_from(&mut user).unwrap().unwrap();
        for (contents, age, expected) in [
            ("second\n", Duration::ZERO, "Bearer first"),
            ("", REREAD_AFTER, "Bearer first"),
            (" third\r\n", REREAD_AFTER, "Bearer third"),
        ] {
            std::fs::write(&file, contents).unwrap();
            token.read_at -= age;
            let mut request = Request::new(());
            token.sign(&mut request);
            assert_eq!(request.headers()[AUTHORIZATION], expected);
        }
    }
}
