//! SeaweedFS, with all its servers in one process.

use std::path::PathBuf;

use anyhow::Result;

use super::S3Key;
use crate::{Launch, Process, Scratch, free_port, programs};

const SERVERS: [&str; 4] = ["s3", "master", "volume", "filer"];

/// Adds the files that it will make outside `folder` to `strays`.
pub(super) fn command(
    admin: &S3Key,
    folder: &Scratch,
    is_strict: bool,
    strays: &mut Vec<PathBuf>,
) -> Result<Launch> {
    let mut weed = Process::command(programs::find(programs::WEED)?)
        .args([
            "-logtostderr",
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-dir=.",
        ])
        .args(["-master.peers=none", "-master.telemetry=false"])
        // Each bucket with data takes a volume of its own.
        .args([
            "-master.volumeSizeLimitMB=64",
            "-volume.max=1000",
            "-volume.minFreeSpace=0",
        ])
        .env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1")
        .args([
            "-s3",
            "-s3.ip.bind=127.0.0.1",
            "-s3.port.iceberg=0",
            "-s3.iam.readOnly=false",
        ])
        .flag("-s3.localSocket", folder.path().join("s3.sock"))
        .flag("-filer.localSocket", folder.path().join("filer.sock"));
    if is_strict {
        let iam = folder.write("iam.json", r#"{"policy": {"defaultEffect": "Deny"}}"#)?;
        weed = weed
            .arg("-s3.allowDeleteBucketNotEmpty=false")
            .flag("-s3.iam.config", iam);
    }
    for server in SERVERS {
        let (port, grpc_port) = (
            if server == "s3" {
                admin.port()
            } else {
                free_port()?
            },
            free_port()?,
        );
        weed = weed
            .arg(format!("-{server}.port={port}"))
            .arg(format!("-{server}.port.grpc={grpc_port}"));
        // No flag moves these sockets. Their ports are reserved for us, so they are ours.
        strays.push(format!("/tmp/seaweedfs-{server}-grpc-{grpc_port}.sock").into());
    }
    Ok(admin.configure(weed))
}
