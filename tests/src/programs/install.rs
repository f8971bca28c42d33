//! Downloading, checking and unpacking one conda package.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::Program;

const ATTEMPTS: u32 = 3;

pub(super) fn install(program: Program, channel: &str, cache: &Path) -> Result<PathBuf> {
    let folder = cache.join(format!("{}-{}", program.name, &program.sha256[..12]));
    let installed = folder.join(program.name);
    if installed.exists() {
        return Ok(installed);
    }
    let unwritable = || format!("could not write to {}", folder.display());
    fs::create_dir_all(&folder).with_context(unwritable)?;
    let lock = File::create(folder.join("lock")).with_context(unwritable)?;
    lock.lock()?;
    if installed.exists() {
        return Ok(installed);
    }

    // Not `eprintln!`, which the test harness would hide.
    let _ = writeln!(
        io::stderr(),
        "Installing {} into {}",
        program.package,
        folder.display()
    );
    let url = format!(
        "{}/linux-64/{}",
        channel.trim_end_matches('/'),
        program.package
    );
    let mut package = tempfile::tempfile_in(&folder).with_context(unwritable)?;
    download(&url, &mut package).with_context(|| format!("could not download {url}"))?;
    let found = sha256(&mut package)?;
    ensure!(
        found == program.sha256,
        "{url} has the SHA-256 {found}, not {}",
        program.sha256
    );

    // The program gets its name only when it is whole, so an interrupted install starts over.
    let partial = folder.join("partial");
    let mut file = File::create(&partial).with_context(unwritable)?;
    unpack(program, package, &mut file).with_context(|| format!("could not unpack {url}"))?;
    file.set_permissions(fs::Permissions::from_mode(0o755))?;
    file.sync_all()?;
    drop(file);
    fs::rename(&partial, &installed)?;
    Ok(installed)
}

fn download(url: &str, file: &mut File) -> Result<()> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build();
    let agent = ureq::Agent::config_builder()
        .tls_config(tls)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(120)))
        .timeout_recv_body(Some(Duration::from_secs(1800)))
        .build()
        .new_agent();
    let style = ProgressStyle::with_template("  {bar:40} {bytes} of {total_bytes}, {eta} left")?;

    let mut attempt = || -> Result<(), ureq::Error> {
        file.set_len(0)?;
        file.rewind()?;
        let body = agent.get(url).call()?.into_body();
        let progress = body
            .content_length()
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(style.clone())
            .with_finish(ProgressFinish::AndClear);
        io::copy(&mut progress.wrap_read(body.into_reader()), file)?;
        Ok(())
    };
    for failures in 1..ATTEMPTS {
        match attempt() {
            Ok(()) => return Ok(()),
            Err(refusal @ ureq::Error::StatusCode(400..500)) => return Err(refusal.into()),
            Err(_) => std::thread::sleep(Duration::from_millis(500) * failures),
        }
    }
    Ok(attempt()?)
}

fn sha256(file: &mut File) -> io::Result<String> {
    file.rewind()?;
    let (mut hash, mut block) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut block)? {
            0 => {
                return Ok(hash
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            length => hash.update(&block[..length]),
        }
    }
}

/// A package is a bzip2 tarball, or a zip file (`.conda`) around a zstd tarball.
fn unpack(program: Program, mut package: File, target: &mut File) -> Result<()> {
    package.rewind()?;
    let package = BufReader::new(package);
    let wanted = Path::new("bin").join(program.name);
    match program.package.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(package)?;
            let tarball = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            extract(zstd::Decoder::new(tarball)?, &wanted, target)
        }
        None => extract(
            bzip2::bufread::MultiBzDecoder::new(package),
            &wanted,
            target,
        ),
    }
}

fn extract(tarball: impl Read, wanted: &Path, target: &mut File) -> Result<()> {
    for entry in tar::Archive::new(tarball).entries()? {
        let mut entry = entry?;
        if entry.path()? == wanted && entry.header().entry_type().is_file() {
            io::copy(&mut entry, target)?;
            return Ok(());
        }
    }
    bail!("it holds no file {}", wanted.display())
}
