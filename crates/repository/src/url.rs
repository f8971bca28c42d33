//! Takes apart the URLs of repositories, which may also be written as `user@host:path`.

/// The scheme with its `://`, the user, the host with its port, and the path with its separator.
fn parts(url: &str) -> [&str; 4] {
    let url = url.split(['?', '#', '\\']).next().unwrap_or_default();
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = rest.split('/').next().unwrap_or_default();
    let (user, rest) = rest.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let end = rest.find(|it| it == '/' || (it == ':' && scheme.is_empty()));
    let (host, path) = rest.split_at(end.unwrap_or(rest.len()));
    [scheme, user, host, path]
}

/// A URL without its query and without any user but `git`, as both may hold a token.
pub fn without_secrets(url: &str) -> String {
    let [scheme, user, host, path] = parts(url);
    let user = if user == "git@" { user } else { "" };
    [scheme, user, host, path.trim_end_matches('/')].concat()
}

/// The host and the path of a repository, which are the same over HTTPS and SSH.
pub fn address(url: &str) -> String {
    let [_, _, host, path] = parts(url);
    let host = host.split(':').next().unwrap_or_default();
    let path = path.trim_matches([':', '/']);
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_has_one_address() {
        for url in [
            "https://example.com/Team/app",
            "https://user:token@example.com/team/app.git/",
            "ssh://git@example.com:22/team/app.git",
            "git@example.com:team/app.git",
        ] {
            assert_eq!(address(url), "example.com/team/app", "{url}");
        }
    }

    #[test]
    fn no_url_passes_for_another_hosts_or_shows_a_token() {
        for (url, shown) in [
            ("https://a.test#@b.test/app", "https://a.test"),
            ("https://a.test?@b.test/app", "https://a.test"),
            ("https://a.test/x@b.test", "https://a.test/x@b.test"),
            ("https://me:token@a.test/x/?token=1", "https://a.test/x"),
            ("me:token@a.test/x", "a.test/x"),
            ("git@a.test:x", "git@a.test:x"),
        ] {
            assert_eq!(without_secrets(url), shown);
            assert!(address(url).starts_with("a.test/"), "{url}");
        }
    }
}
