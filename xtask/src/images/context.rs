//! The build context: the files that deploy/Containerfile copies.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use testbed::{Process, SHIPPED, node, workspace_root};

use super::{licences, metadata::Metadata};
use crate::shell::succeed;

/// The file of certificate authorities in a build context.
pub const ROOTS: &str = "ca-certificates.crt";
/// The files of licences in a build context.
pub const LICENCES: [&str; 2] = ["LICENSE", "THIRD-PARTY"];

/// The files that the images are built from.
pub struct Context {
    /// The folder that holds them.
    pub folder: PathBuf,
    /// The commit, unless this is no git checkout.
    pub revision: Option<String>,
    /// When that commit was made, or else now.
    pub time: Timestamp,
    pub(super) metadata: Metadata,
}

impl Context {
    /// Fills `folder` with the binaries, the licences and the certificate authorities.
    pub async fn lay_out(
        folder: &Path,
        binaries: &Path,
        extra_roots: Option<&Path>,
    ) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("could not create {}", folder.display()))?;
        // Whatever the umask, since the image's user owns none of them.
        let write = |name: &str, contents: &[u8], mode| {
            let path = folder.join(name);
            fs::write(&path, contents)
                .and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(mode)))
                .with_context(|| format!("could not write {}", path.display()))
        };
        for name in SHIPPED {
            let path = binaries.join(name);
            let contents = read(&path)?;
            let libraries = node::shared_libraries(&path).await?;
            ensure!(
                libraries.is_empty(),
                "{} is not static: it needs {}",
                path.display(),
                libraries.join(", ")
            );
            write(name, &contents, 0o755)?;
        }

        let mut roots = mozilla_roots();
        if let Some(path) = extra_roots {
            let extra = String::from_utf8_lossy(&read(path)?).into_owned();
            ensure!(
                extra.contains("-----BEGIN CERTIFICATE-----") && !extra.contains("PRIVATE KEY"),
                "{} must hold PEM certificates, and no key",
                path.display()
            );
            roots += &extra;
        }
        write(ROOTS, roots.as_bytes(), 0o644)?;
        // These two sources are built into glibc. Any other is a shared library.
        write("nsswitch.conf", b"hosts: files dns\n", 0o644)?;
        let metadata = Metadata::read()?;
        let [ours, theirs] = LICENCES;
        write(ours, &read(&workspace_root().join(ours))?, 0o644)?;
        write(theirs, licences::third_party(&metadata)?.as_bytes(), 0o644)?;

        let (revision, time) = head().await.unzip();
        Ok(Self {
            folder: folder.to_owned(),
            revision,
            time: time.unwrap_or_else(Timestamp::now),
            metadata,
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("could not read {}", path.display()))
}

/// From a crate, because this machine's own bundle may hold authorities that only it should trust.
fn mozilla_roots() -> String {
    const BYTES_PER_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        pem += "-----BEGIN CERTIFICATE-----\n";
        for line in certificate.chunks(BYTES_PER_LINE) {
            BASE64_STANDARD.encode_string(line, &mut pem);
            pem.push('\n');
        }
        pem += "-----END CERTIFICATE-----\n";
    }
    pem
}

async fn head() -> Option<(String, Timestamp)> {
    let git = Process::command("git").current_dir(workspace_root());
    let line = succeed(git.args(["log", "-1", "--format=%H %cI"]))
        .await
        .ok()?;
    let (revision, time) = line.trim().split_once(' ')?;
    Some((revision.to_owned(), time.parse().ok()?))
}
