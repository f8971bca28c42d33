//! A cluster with one real node: containerd, a kubelet, DNS, the scheduler and the controller manager.

mod dns;
mod image;
mod seal;
mod tls;

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

pub use self::dns::host_name;
pub use self::image::{ARCHITECTURE, Image, shared_libraries};
pub use self::seal::{ensure_possible, run_sealed};
pub use self::tls::{Authority, Identity};
use crate::kubeconfig::Access;
use crate::{ControlPlane, Process, Scratch, eventually, programs};

/// Where pods reach a server that runs beside the node.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 88, 0, 1);
/// The `kubernetes` Service.
const API_ADDRESS: &str = "10.89.0.1";
const SANDBOX_IMAGE: &str = "localhost/flotilla/sandbox:node";
const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";

/// A control plane on which pods run. It starts only inside [`run_sealed`].
pub struct Node {
    // Dropped in this order.
    daemons: Vec<Process>,
    dns: dns::Server,
    cluster: ControlPlane,
    _folder: Scratch,
}

impl Node {
    /// Prepares the network and the mounts. Call it before any server is started.
    pub async fn prepare() -> Result<()> {
        ensure!(
            std::process::id() == 1,
            "a node changes the network and the mounts, so it needs namespaces of its own"
        );
        for line in [
            "hostname node",
            "ip link set lo up",
            &format!("ip address add {API_ADDRESS}/32 dev lo"),
            "ip link add pods type bridge",
            &format!("ip address add {ADDRESS}/24 dev pods"),
            // A bridge otherwise takes a pod's hardware address, and changes it as pods come and go.
            "ip link set pods address 02:00:0a:58:00:01 up",
            "mount --make-rshared /",
        ] {
            run(line).await?;
        }
        for folder in seal::FIXED_FOLDERS {
            fs::create_dir_all(folder)?;
            run(&format!("mount -t tmpfs tmpfs {folder}")).await?;
        }
        // The kubelet sets these for the whole machine. It gets copies to set.
        let settings = [
            "vm/overcommit_memory",
            "vm/panic_on_oom",
            "kernel/panic",
            "kernel/panic_on_oops",
            "kernel/keys/root_maxkeys",
            "kernel/keys/root_maxbytes",
        ];
        for (index, setting) in settings.into_iter().enumerate() {
            let (real, copy) = (
                format!("/proc/sys/{setting}"),
                format!("/run/sysctl-{index}"),
            );
            fs::write(&copy, fs::read(&real)?)?;
            run(&format!("mount --bind {copy} {real}")).await?;
        }
        Ok(())
    }

    /// Starts it with these images, and waits until pods can run.
    pub async fn start(images: &[Image]) -> Result<Self> {
        let folder = Scratch::new()?;
        let containerd = start_containerd(&folder)?;
        let inside = rcgen::generate_simple_self_signed([API_ADDRESS.to_owned()])?;
        let certificate = folder.write("inside.crt", inside.cert.pem())?;
        let key = folder.write("inside.key", inside.signing_key.serialize_pem())?;
        let cluster = ControlPlane::builder()
            .mount_tokens()
            .api_server_flag("--bind-address=0.0.0.0")
            .api_server_flag("--kubelet-preferred-address-types=InternalIP")
            .api_server_flag(format!(
                "--tls-sni-cert-key={},{}:{API_ADDRESS}",
                certificate.display(),
                key.display()
            ))
            .start();
        let (cluster, ()) = tokio::try_join!(cluster, import(images))?;

        // This stands in for kube-proxy.
        let server = Access::read(cluster.kubeconfig())?.server;
        let port = server
            .rsplit(':')
            .next()
            .context("the API server has no port")?;
        run(&format!("iptables -t nat -A PREROUTING -p tcp -d {API_ADDRESS} --dport 443 -j DNAT --to-destination {API_ADDRESS}:{port}")).await?;

        let component = |program| {
            anyhow::Ok(
                Process::command(programs::find(program)?)
                    .flag("--kubeconfig", cluster.kubeconfig())
                    .quiet(),
            )
        };
        let alone = ["--leader-elect=false", "--secure-port=0"];
        let controllers = "job,garbagecollector,serviceaccount,root-ca-cert-publisher,ttl-after-finished,namespace,nodelifecycle,deployment,replicaset,disruption,endpoint,endpointslice,clusterrole-aggregation";
        let daemons = vec![
            component(programs::KUBELET)?
                .flag("--config", kubelet_config(&folder)?)
                .flag("--node-ip", ADDRESS.to_string())
                .spawn()?,
            component(programs::KUBE_SCHEDULER)?.args(alone).spawn()?,
            component(programs::KUBE_CONTROLLER_MANAGER)?
                .args(alone)
                .flag("--controllers", controllers)
                .flag("--root-ca-file", certificate)
                .flag("--node-monitor-grace-period", "10m")
                .spawn()?,
            containerd,
        ];
        let node = Self {
            daemons,
            dns: dns::Server::start().await?,
            cluster,
            _folder: folder,
        };
        eventually("the node is ready", async || {
            if let Err(exit) = node.daemons.iter().try_for_each(Process::ensure_running) {
                return Ok(Err(exit));
            }
            let object = node.cluster.get("/api/v1/nodes/node").await?;
            ensure!(
                object["spec"]["taints"].is_null(),
                "it has the taints {}",
                object["spec"]["taints"]
            );
            Ok(Ok(()))
        })
        .await
        .map_err(|error| anyhow!("{error:#}\n{}", node.tails()))??;
        Ok(node)
    }

    /// Its control plane.
    pub fn cluster(&self) -> &ControlPlane {
        &self.cluster
    }

    /// Makes the [`host_name`] of `service` resolve to `address`.
    pub fn publish(&self, service: &str, address: Ipv4Addr) -> Result<()> {
        self.dns.publish(service, address)
    }

    /// Lets a server beside the node listen on a Service's cluster IP, since there is no kube-proxy.
    pub async fn take_address(&self, address: Ipv4Addr) -> Result<()> {
        run(&format!("ip address add {address}/32 dev lo")).await
    }

    /// Loads an image from an OCI archive.
    pub async fn load(&self, archive: &Path) -> Result<()> {
        import_archive(fs::read(archive)?)
            .await
            .with_context(|| format!("could not import {}", archive.display()))
    }

    /// The last lines that its programs logged.
    pub fn tails(&self) -> String {
        self.daemons.iter().map(Process::tail).collect()
    }
}

fn start_containerd(folder: &Scratch) -> Result<Process> {
    let addresses = json!({"type": "host-local", "subnet": format!("{}/24", Ipv4Addr::from_bits(ADDRESS.to_bits() - 1)), "routes": [{"dst": "0.0.0.0/0"}]});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isGateway": true, "ipam": addresses});
    folder.write(
        "cni/pods.conflist",
        json!({"name": "pods", "cniVersion": "0.4.0", "plugins": [bridge]}).to_string(),
    )?;
    let (root, cri) = (
        folder.path().display(),
        r#"plugins."io.containerd.grpc.v1.cri""#,
    );
    let config = [
        "version = 2".to_owned(),
        format!("root = '{root}/containerd'"),
        // It would create /opt/containerd.
        "disabled_plugins = ['io.containerd.internal.v1.opt']".to_owned(),
        format!("{cri}.sandbox_image = '{SANDBOX_IMAGE}'"),
        format!("{cri}.restrict_oom_score_adj = true"),
        format!("{cri}.cni.conf_dir = '{root}/cni'"),
        format!("{cri}.cni.bin_dir = '{}'", seal::CNI_PLUGINS),
    ];
    let config = folder.write("containerd.toml", config.join("\n") + "\n")?;
    Process::command("containerd")
        .flag("--config", config)
        .quiet()
        .spawn()
}

async fn import(images: &[Image]) -> Result<()> {
    let sleep = programs::on_path("sleep").context("sleep is not on PATH")?;
    let sandbox = Image::of(SANDBOX_IMAGE, &sleep, &["/sleep", "1000000"]).await?;
    eventually("containerd answers", async || run("ctr version").await).await?;
    for image in images.iter().chain([&sandbox]) {
        import_archive(image.archive()?)
            .await
            .with_context(|| format!("could not import {image:?}"))?;
    }
    Ok(())
}

async fn import_archive(archive: Vec<u8>) -> Result<()> {
    let import = Process::command("ctr").args(["--namespace=k8s.io", "images", "import", "-"]);
    let output = import.stdin(archive).quiet().output().await?;
    ensure!(output.status.success(), "{}", output.stderr);
    Ok(())
}

fn kubelet_config(folder: &Scratch) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{CONTAINERD_SOCKET}"),
        "volumePluginDir": folder.path().join("volume-plugins"),
        // Only this namespace can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        // The machine is not the kubelet's to manage.
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "clusterDNS": [ADDRESS],
        "clusterDomain": dns::DOMAIN,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
        // The first update is what makes the node ready.
        "nodeStatusUpdateFrequency": "2s",
    });
    folder.write("kubelet.json", config.to_string())
}

async fn run(line: &str) -> Result<()> {
    let mut words = line.split(' ');
    let output = Process::command(words.next().unwrap_or_default())
        .args(words)
        .quiet()
        .output()
        .await?;
    ensure!(
        output.status.success(),
        "`{line}` failed: {}",
        output.stderr.trim()
    );
    Ok(())
}
