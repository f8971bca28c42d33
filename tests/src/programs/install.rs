//! Downloading, checking and unpacking one conda package.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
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
        .unversioned_rustls_crypto_provider(crate::net::crypto())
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

fn sha256(file: &mut (impl Read + Seek)) -> io::Result<String> {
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

#[cfg(test)]
mod tests {
    use std::io::BufRead;
    use std::net::TcpListener;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    const CONTENTS: &[u8] = b"the program";

    fn tarball() -> Result<Vec<u8>> {
        let mut tarball = tar::Builder::new(Vec::new());
        for (path, contents) in [("bin/other", &b"another"[..]), ("bin/tool", CONTENTS)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            tarball.append_data(&mut header, path, contents)?;
        }
        Ok(tarball.into_inner()?)
    }

    fn package(name: &'static str) -> Result<(Program, Vec<u8>)> {
        let mut bytes = Vec::new();
        if name.ends_with(".conda") {
            let mut zip = zip::ZipWriter::new(io::Cursor::new(&mut bytes));
            zip.start_file(
                "pkg-tool-1.tar.zst",
                zip::write::SimpleFileOptions::default(),
            )?;
            zstd::stream::copy_encode(&tarball()?[..], &mut zip, 0)?;
            zip.finish()?;
        } else {
            bzip2::read::BzEncoder::new(&tarball()?[..], Default::default())
                .read_to_end(&mut bytes)?;
        }
        let sha256 = sha256(&mut io::Cursor::new(&bytes))?.leak();
        Ok((
            Program {
                name: "tool",
                package: name,
                sha256,
            },
            bytes,
        ))
    }

    /// Serves `package`, breaking off the first `broken` answers. Gives its URL and request count.
    fn channel(package: Vec<u8>, broken: usize) -> Result<(String, Arc<AtomicUsize>)> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}", listener.local_addr()?);
        let requests = Arc::new(AtomicUsize::new(0));
        let count = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .find(String::is_empty);
                let whole = count.fetch_add(1, Ordering::SeqCst) >= broken;
                let _ = write!(
                    stream,
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                    package.len()
                );
                let _ = stream.write_all(if whole { &package } else { &package[..10] });
            }
        });
        Ok((url, requests))
    }

    #[test]
    fn concurrent_installs_download_once() -> Result<()> {
        for name in ["tool-1.conda", "tool-1.tar.bz2"] {
            let (program, package) = package(name)?;
            let (url, requests) = channel(package, 0)?;
            let cache = tempfile::tempdir()?;
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        let installed = install(program, &url, cache.path()).unwrap();
                        assert_eq!(fs::read(&installed).unwrap(), CONTENTS);
                        assert_eq!(
                            installed.metadata().unwrap().permissions().mode() & 0o777,
                            0o755
                        );
                    });
                }
            });
            assert_eq!(requests.load(Ordering::SeqCst), 1, "{name}");
        }
        Ok(())
    }

    #[test]
    fn a_broken_download_is_repeated() -> Result<()> {
        let (program, package) = package("tool-1.conda")?;
        let (url, requests) = channel(package, 1)?;
        let cache = tempfile::tempdir()?;
        assert_eq!(fs::read(install(program, &url, cache.path())?)?, CONTENTS);
        assert_eq!(requests.load(Ordering::SeqCst), 2);
        Ok(())
    }

    #[test]
    fn a_package_with_another_hash_installs_nothing() -> Result<()> {
        let (program, genuine) = package("tool-1.conda")?;
        let cache = tempfile::tempdir()?;
        let (url, _) = channel([&genuine[..], b"!"].concat(), 0)?;
        let error = install(program, &url, cache.path())
            .unwrap_err()
            .to_string();
        assert!(error.contains("has the SHA-256"), "{error}");

        let (url, requests) = channel(genuine, 0)?;
        assert_eq!(fs::read(install(program, &url, cache.path())?)?, CONTENTS);
        assert_eq!(requests.load(Ordering::SeqCst), 1);
        Ok(())
    }
}
