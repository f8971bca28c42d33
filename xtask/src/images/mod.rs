//! `cargo xtask images`: one image for each binary, from deploy/Containerfile.

mod buildah;
mod context;
mod licences;
mod metadata;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use testbed::{Process, SHIPPED, workspace_root};

pub use self::buildah::Buildah;
pub use self::context::{Context, LICENCES, ROOTS};
use crate::audit::text;
use crate::shell::succeed;
use crate::table;

/// The registry in the images' names, unless another is given.
pub const REGISTRY: &str = "localhost/flotilla";
/// The workspace's version, which is every image's tag.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Build an image for each binary, without a Docker daemon
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    naming: Naming,
    /// A PEM file of authorities to trust besides Mozilla's
    #[arg(long, value_name = "FILE")]
    extra_roots: Option<PathBuf>,
    /// Where the OCI archives and the build context go
    #[arg(long, value_name = "DIR", default_value = "target/images")]
    out: PathBuf,
    /// Build with Docker in place of buildah, and leave the images in its daemon
    #[arg(long)]
    docker: bool,
}

// Where the static binaries come from.
#[expect(
    missing_docs,
    reason = "clap would show them as the help of each command"
)]
#[derive(clap::Args)]
pub struct Binaries {
    /// Take the static binaries from this folder in place of building them
    #[arg(long, value_name = "DIR", env = testbed::BINARIES_VARIABLE)]
    binaries: Option<PathBuf>,
    /// How to build them
    #[arg(long, value_enum, default_value_t = Profile::Release)]
    profile: Profile,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profile {
    /// As they ship
    Release,
    /// Unoptimised, from the libraries that the tests have built
    Dev,
}

impl Binaries {
    /// The folder of the binaries. It builds them, unless they were given.
    pub fn folder(&self) -> Result<PathBuf> {
        match (&self.binaries, self.profile) {
            (Some(folder), _) => Ok(std::path::absolute(folder)?),
            (None, Profile::Release) => testbed::release_binaries(),
            (None, Profile::Dev) => testbed::static_dev_binaries(),
        }
    }
}

// What the images are called, and where they say that they come from.
#[expect(
    missing_docs,
    reason = "clap would show them as the help of each command"
)]
#[derive(clap::Args)]
pub struct Naming {
    /// Each image is named <REGISTRY>/<binary>:<version>
    #[arg(long, default_value = REGISTRY)]
    pub registry: String,
    /// The repository's URL, for the label org.opencontainers.image.source
    #[arg(long, value_name = "URL")]
    source: Option<String>,
}

impl Default for Naming {
    fn default() -> Self {
        Self {
            registry: REGISTRY.to_owned(),
            source: None,
        }
    }
}

impl Naming {
    /// The name of a binary's image, with its tag.
    pub fn image(&self, binary: &str) -> String {
        format!("{}/{binary}:{VERSION}", self.registry)
    }
}

/// Builds the images, and prints their names.
pub async fn run(options: Options) -> Result<()> {
    let Options { naming, out, .. } = &options;
    let context = Context::lay_out(
        &out.join("context"),
        &options.binaries.folder()?,
        options.extra_roots.as_deref(),
    )
    .await?;
    if options.docker {
        for binary in SHIPPED {
            let docker = Process::command("docker").arg("build");
            succeed(docker.args(build_arguments(&context, naming, binary)?)).await?;
            println!("{}", naming.image(binary));
        }
        return Ok(());
    }
    build(&context, naming, out).await?;
    let mut rows = Vec::new();
    for binary in SHIPPED {
        let path = archive(out, binary);
        let size = megabytes(path.metadata()?.len());
        rows.push([naming.image(binary), size, path.display().to_string()]);
    }
    table::print(["IMAGE", "COMPRESSED", "OCI ARCHIVE"], &rows);
    Ok(())
}

/// Builds every image with buildah, as an [`archive`] in `out`.
pub async fn build(context: &Context, naming: &Naming, out: &Path) -> Result<()> {
    let buildah = Buildah::new()?;
    for binary in SHIPPED {
        let (image, path) = (naming.image(binary), archive(out, binary));
        let build = buildah
            .command("build")
            .args(["--format=oci", "--isolation=chroot", "--pull=never"])
            // The same binaries then give the same digest.
            .flag("--timestamp", context.time.as_second().to_string())
            .args(build_arguments(context, naming, binary)?);
        succeed(build).await?;
        let destination = format!("oci-archive:{}:{image}", path.display());
        succeed(buildah.command("push").args([image, destination])).await?;
    }
    Ok(())
}

/// The OCI archive of a binary's image for this machine's architecture.
pub fn archive(folder: &Path, binary: &str) -> PathBuf {
    archive_for(folder, binary, testbed::node::ARCHITECTURE)
}

/// [`archive`], for any architecture.
pub fn archive_for(folder: &Path, binary: &str, architecture: &str) -> PathBuf {
    folder.join(format!("{binary}-{architecture}.oci.tar"))
}

/// What `docker build` and `buildah build` both take.
fn build_arguments(context: &Context, naming: &Naming, binary: &str) -> Result<Vec<String>> {
    let package = context.metadata.member(binary)?;
    let created = context.time.to_string();
    let labels = [
        ("title", Some(binary)),
        ("description", Some(text(&package["description"]))),
        ("version", Some(VERSION)),
        ("created", Some(&created)),
        ("revision", context.revision.as_deref()),
        ("source", naming.source.as_deref()),
    ];
    let file = workspace_root().join("deploy/Containerfile");
    let mut arguments = vec![
        format!("--file={}", file.display()),
        format!("--target={binary}"),
        format!("--tag={}", naming.image(binary)),
    ];
    arguments.extend(labels.into_iter().filter_map(|(key, value)| {
        Some(format!("--label=org.opencontainers.image.{key}={}", value?))
    }));
    let folder = context.folder.to_str().context("the path is not UTF-8")?;
    arguments.push(folder.to_owned());
    Ok(arguments)
}

/// A size as text, such as `1.5 MB`.
pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}
