//! `cargo xtask release`: the files of a tagged release, and pushing them.

mod chart;
mod push;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use testbed::node::ARCHITECTURE;
use testbed::{Process, SHIPPED, Scratch};

use crate::images::{self, Binaries, Context, Naming, VERSION};
use crate::shell::succeed;

/// The files for people to download, below the output folder.
const FILES: &str = "files";
const IMAGES: &str = "images";
const SUMS: &str = "SHA256SUMS";

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    step: Step,
    /// The git tag, which must be v<version>
    #[arg(long, global = true)]
    tag: Option<String>,
    /// The folder that both steps work in
    #[arg(long, global = true, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
}

#[derive(clap::Subcommand)]
enum Step {
    /// On each architecture: build the images and the archive of binaries
    Build {
        #[command(flatten)]
        binaries: Binaries,
        #[command(flatten)]
        naming: Naming,
    },
    /// On the results of all: package the chart, join the images and write the checksums
    Assemble {
        #[command(flatten)]
        naming: Naming,
        /// The architectures that every image must have
        #[arg(long, value_delimiter = ',', default_value = "amd64,arm64")]
        architectures: Vec<String>,
        /// Push the images and the chart, with the logins of buildah and helm
        #[arg(long)]
        push: bool,
    },
}

pub async fn run(Options { step, tag, out }: Options) -> Result<()> {
    if let Some(tag) = tag {
        let expected = format!("v{VERSION}");
        ensure!(
            tag == expected,
            "the tag is {tag}, but Cargo.toml's version needs {expected}"
        );
    }
    let (files, archives) = (out.join(FILES), out.join(IMAGES));
    for folder in [&files, &archives] {
        fs::create_dir_all(folder)
            .with_context(|| format!("could not create {}", folder.display()))?;
    }
    match step {
        Step::Build { binaries, naming } => {
            let folder = Scratch::new()?;
            let context = Context::lay_out(folder.path(), &binaries.folder()?, None).await?;
            images::build(&context, &naming, &archives).await?;
            pack_binaries(&context, &files).await?;
        }
        Step::Assemble {
            naming,
            architectures,
            push,
        } => {
            let lists = push::join_images(&archives, &naming, &architectures).await?;
            let chart = chart::package(&naming.registry, &files).await?;
            print!("{}", write_sums(&files)?);
            if push {
                push::push(&lists, &chart, &naming).await?;
            }
        }
    }
    println!("The results are in {}.", out.display());
    Ok(())
}

async fn pack_binaries(context: &Context, files: &Path) -> Result<()> {
    let name = format!("flotilla-{VERSION}-linux-{ARCHITECTURE}");
    let file = File::create(files.join(format!("{name}.tar.gz")))?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    for file in SHIPPED.into_iter().chain(images::LICENCES) {
        archive.append_path_with_name(context.folder.join(file), format!("{name}/{file}"))?;
    }
    let scripts = Scratch::new()?;
    for binary in SHIPPED {
        let shells = [
            ("bash", binary.to_owned()),
            ("zsh", format!("_{binary}")),
            ("fish", format!("{binary}.fish")),
        ];
        for (shell, file) in shells {
            let print = Process::command(context.folder.join(binary)).flag("--completions", shell);
            let script = scripts.write(&file, succeed(print).await?)?;
            archive.append_path_with_name(script, format!("{name}/completions/{shell}/{file}"))?;
        }
    }
    archive.into_inner()?.finish()?;
    Ok(())
}

/// In the form that `sha256sum --check` reads.
fn write_sums(files: &Path) -> Result<String> {
    let mut sums = String::new();
    for entry in walkdir::WalkDir::new(files)
        .min_depth(1)
        .sort_by_file_name()
    {
        let entry = entry?;
        if entry.file_name() != SUMS {
            let digest = Sha256::digest(fs::read(entry.path())?);
            sums.extend(digest.iter().map(|byte| format!("{byte:02x}")));
            sums += &format!("  {}\n", entry.file_name().display());
        }
    }
    fs::write(files.join(SUMS), &sums)?;
    Ok(sums)
}
