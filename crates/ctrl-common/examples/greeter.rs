//! Answers `name` with `greeting` in the ConfigMaps of its namespace that are labelled `greeter`.

use std::{process::ExitCode, sync::Arc};

use ctrl_common::{
    Args, Context, Controller, Defaults, Failure, Limits, Need, Next, Sharding, watch,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::Patch, runtime::watcher};

struct Greeter;

impl Defaults for Greeter {
    const NAME: &str = "greeter";
}

#[derive(clap::Parser)]
struct Cli {
    #[command(flatten)]
    shared: Args<Greeter>,
    #[command(flatten)]
    sharding: Sharding,
    /// Lead only once, and take no shards
    #[arg(long)]
    exit_on_loss: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut cli: Cli = ctrl_common::parse();
    if !cli.exit_on_loss {
        cli.shared.set_sharding(cli.sharding);
    }
    ctrl_common::run(&cli.shared, async |context| {
        let namespace = Some(context.namespace());
        let maps = Need::of::<ConfigMap>(&["list", "watch", "patch"]).within(namespace);
        context.require(&[maps]).await;
        let labelled = watcher::Config::default().labels("greeter");
        Controller::new(&context, "greeter", Limits::default())
            .watching(watch(context.client(), namespace, labelled))
            .run(move |map| greet(map, context.clone()))
            .await;
        Ok(())
    })
    .await
}

async fn greet(map: Arc<ConfigMap>, context: Context) -> Result<Next, Failure> {
    let value = |key| map.data.as_ref()?.get(key);
    let name = value("name").ok_or_else(|| Failure::Stall {
        reason: "NoName",
        field: "data.name",
        problem: "is missing".into(),
    })?;
    let greeting = format!("Hello, {name}");
    if value("greeting") != Some(&greeting) {
        // The cache may be stale, so the write carries the version that it was planned on.
        let patch = Patch::Merge(serde_json::json!({
            "metadata": {"resourceVersion": map.resource_version()},
            "data": {"greeting": greeting},
        }));
        Api::<ConfigMap>::namespaced(context.client().clone(), context.namespace())
            .patch(&map.name_any(), &Default::default(), &patch)
            .await
            .map_err(Failure::retry("write the greeting"))?;
    }
    Ok(Next::OnChange)
}
