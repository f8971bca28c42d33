//! The outside programs that tests run.
//!
//! Each is taken from `PATH`, or else from a pinned conda-forge package that is installed once into
//! `$XDG_CACHE_HOME/flotilla/programs` (by default under `~/.cache`). `FLOTILLA_CONDA_CHANNEL` names
//! a mirror of the channel.

mod install;
mod moto;

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub use self::moto::moto;

const CHANNEL: &str = "https://conda.anaconda.org/conda-forge";
const CHANNEL_VARIABLE: &str = "FLOTILLA_CONDA_CHANNEL";

/// A statically linked program, and the `linux-64` package that holds it.
#[derive(Clone, Copy, Debug)]
pub struct Program {
    name: &'static str,
    package: &'static str,
    sha256: &'static str,
}

/// etcd 3.4.16.
pub const ETCD: Program = Program {
    name: "etcd",
    package: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};

/// etcdctl, from etcd's package.
pub const ETCDCTL: Program = Program {
    name: "etcdctl",
    ..ETCD
};

/// kube-apiserver 1.34.3.
pub const KUBE_APISERVER: Program = Program {
    name: "kube-apiserver",
    package: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};

/// kubectl 1.34.3.
pub const KUBECTL: Program = Program {
    name: "kubectl",
    package: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};

/// OPA 1.17.0.
pub const OPA: Program = Program {
    name: "opa",
    package: "opa-1.17.0-hfc2019e_0.conda",
    sha256: "e3ce2cdba5e28141de81e466294c083f4e2266ebff2c50ebc7e9e4bd6cc235b6",
};

/// SeaweedFS 4.18.
pub const WEED: Program = Program {
    name: "weed",
    package: "seaweedfs-4.18-hfc2019e_0.conda",
    sha256: "9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
};

/// rclone 1.73.3.
pub const RCLONE: Program = Program {
    name: "rclone",
    package: "rclone-1.73.3-h519d9b9_0.conda",
    sha256: "62d4238a154f04d6c925a80912dc4c7622e7366c8395f6ed819466c99c778dd1",
};

/// MinIO's release of 20 January 2025.
pub const MINIO: Program = Program {
    name: "minio",
    package: "minio-server-2025.01.20.14.49.07-hbcca054_1.conda",
    sha256: "64ec235861580506d91aea596e7459afe2587322567246a35b247318606db43b",
};

/// Garage 2.2.0, which needs the system's glibc and libgcc.
pub const GARAGE: Program = Program {
    name: "garage",
    package: "garage-2.2.0-he16cf4b_0.conda",
    sha256: "57da8bd12c48db813a0874949e30238f90bcf53194957f5cee1d37f8624e84c9",
};

/// Helm 4.2.0.
pub const HELM: Program = Program {
    name: "helm",
    package: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
};

/// actionlint 1.7.12, which needs the system's glibc.
pub const ACTIONLINT: Program = Program {
    name: "actionlint",
    package: "actionlint-1.7.12-h8bc977c_0.conda",
    sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
};

/// cargo-deny 0.19.0, which needs the system's glibc.
pub const CARGO_DENY: Program = Program {
    name: "cargo-deny",
    package: "cargo-deny-0.19.0-hb17b654_0.conda",
    sha256: "2fde7b941f0dbffabd1bbf73bd28bc7f68b122b3aa096fb8da26feca76000ce8",
};

/// kube-controller-manager, from kube-apiserver's package.
pub const KUBE_CONTROLLER_MANAGER: Program = Program {
    name: "kube-controller-manager",
    ..KUBE_APISERVER
};

/// kube-scheduler, from kube-apiserver's package.
pub const KUBE_SCHEDULER: Program = Program {
    name: "kube-scheduler",
    ..KUBE_APISERVER
};

/// kubelet 1.34.3, which needs the system's glibc.
pub const KUBELET: Program = Program {
    name: "kubelet",
    package: "kubernetes-node-1.34.3-h6950dcc_0.conda",
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
};

/// What a real node needs besides.
pub const NODE: &[Program] = &[KUBE_CONTROLLER_MANAGER, KUBE_SCHEDULER, KUBELET];

/// Every pinned program that the tests run.
pub const ALL: &[Program] = &[
    ETCD,
    ETCDCTL,
    GARAGE,
    HELM,
    KUBE_APISERVER,
    KUBECTL,
    MINIO,
    OPA,
    RCLONE,
    WEED,
];

/// The path of a program. Blocks while it is being installed, by this process or another.
pub fn find(program: Program) -> Result<PathBuf> {
    on_path(program.name).map_or_else(|| install_pinned(program), Ok)
}

/// The same, for a comparison that holds for one version only. `PATH` counts only where that cannot be installed.
pub fn find_pinned(program: Program) -> Result<PathBuf> {
    install_pinned(program).or_else(|error| on_path(program.name).ok_or(error))
}

fn install_pinned(program: Program) -> Result<PathBuf> {
    let (name, os, arch) = (program.name, env::consts::OS, env::consts::ARCH);
    ensure!(
        (os, arch) == ("linux", "x86_64"),
        "{name} is not on PATH, and no build of it is pinned for {os} on {arch}: install it on PATH"
    );
    let channel = env::var(CHANNEL_VARIABLE).unwrap_or_else(|_| CHANNEL.to_owned());
    install::install(program, &channel, &cache()?).with_context(|| {
        format!(
            "could not install {name}: put it on PATH, or set {CHANNEL_VARIABLE} to a mirror of conda-forge"
        )
    })
}

/// The first executable file of this name on `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
        .and_then(|path| std::path::absolute(path).ok())
}

fn cache() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home folder to keep programs in: set XDG_CACHE_HOME")?;
    Ok(base.join("flotilla/programs"))
}
