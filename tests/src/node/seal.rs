//! Runs a program where a kubelet can do no harm and leave nothing.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Scratch, programs};

/// What the kubelet and containerd write to whatever their settings. The node mounts over them.
pub(super) const FIXED_FOLDERS: [&str; 4] =
    ["/run", "/var/log", "/var/lib/cni", "/var/lib/kubelet"];
pub(super) const CNI_PLUGINS: &str = "/usr/lib/cni";
const PACKAGES: &str = "containerd runc containernetworking-plugins iptables iproute2 dnsmasq-base";

/// Fails unless this user and this machine can run a node.
pub fn ensure_possible() -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "a real node needs root");
    for name in [
        "containerd",
        "ctr",
        "runc",
        "dnsmasq",
        "iptables",
        "ip",
        "unshare",
    ] {
        programs::on_path(name)
            .with_context(|| format!("{name} is not on PATH: on Debian, install {PACKAGES}"))?;
    }
    ensure!(
        Path::new(CNI_PLUGINS).is_dir(),
        "there is no {CNI_PLUGINS}: on Debian, install {PACKAGES}"
    );
    Ok(())
}

/// Runs this executable again with `arguments`, in new network, mount, PID and host name namespaces.
///
/// It has no route out, so whatever it needs must be built and installed by now. Needs root.
pub async fn run_sealed(arguments: impl IntoIterator<Item = OsString>) -> Result<()> {
    ensure_possible()?;
    for program in programs::NODE {
        programs::find(*program)?;
    }

    let (folder, there_before) = (Scratch::new()?, traces());
    let mut command = Command::new("unshare");
    command
        .args([
            "--net",
            "--mount",
            "--pid",
            "--uts",
            "--mount-proc",
            "--fork",
            "--kill-child",
        ])
        .arg(std::env::current_exe()?)
        .args(arguments)
        .env("TMPDIR", folder.path());
    let mut sealed = Sealed {
        child: crate::child::spawn(command)?,
        there_before,
        _folder: folder,
    };
    loop {
        if let Some(status) = sealed.child.try_wait()? {
            ensure!(status.success(), "the run on the node failed ({status})");
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

struct Sealed {
    child: Child,
    there_before: BTreeSet<PathBuf>,
    _folder: Scratch,
}

impl Drop for Sealed {
    fn drop(&mut self) {
        // The kernel ends every process of a PID namespace along with its first.
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Only an empty folder or cgroup can be removed, so this cannot harm one that is in use.
        for _ in 0..20 {
            let left: Vec<_> = traces().difference(&self.there_before).cloned().collect();
            if left
                .iter()
                .rev()
                .filter(|path| fs::remove_dir(path).is_err())
                .count()
                == 0
            {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

/// The mount points and cgroups that a node makes, which no namespace hides.
fn traces() -> BTreeSet<PathBuf> {
    let below = |folder: &Path| -> Vec<PathBuf> {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    };
    let cgroups = PathBuf::from("/sys/fs/cgroup");
    let roots = below(&cgroups)
        .into_iter()
        .chain([cgroups])
        .map(|root| root.join("k8s.io"));
    let groups = roots.flat_map(|root| below(&root).into_iter().chain([root]));
    groups
        .chain(FIXED_FOLDERS.map(PathBuf::from))
        .filter(|path| path.is_dir())
        .collect()
}
