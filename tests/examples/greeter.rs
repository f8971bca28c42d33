//! The smallest controller, for the tests of ctrl-common. It answers `name` with `greeting` in the
//! ConfigMaps of its namespace that are labelled `greeter`.

use std::{process::ExitCode, sync::Arc};

use ctrl_common::{
    Args, Cluster, Controller, Defaults, Failure, Limits, Need, Next, Reconciler, Sharding, Watch,
};
use k8s_openapi::api::core::v1::ConfigMap;

struct Greeter(Cluster);

impl Defaults for Greeter {
    const NAME: &str = "greeter";
}

#[derive(clap::Parser)]
struct Cli {
    #[command(flatten)]
    shared: Args<Greeter>,
    #[command(flatten)]
    sharding: Sharding,
}

#[tokio::main]
async fn main() -> ExitCode {
    let mut cli: Cli = ctrl_common::parse();
    cli.shared.set_sharding(cli.sharding);
    ctrl_common::run(&cli.shared, async |context| {
        let namespace = Some(context.namespace());
        let need = Need::of::<ConfigMap>(&["list", "watch", "patch"]).within(namespace);
        context.require(&[need]).await;
        let maps = Watch::new(&context).within([namespace]).labels("greeter");
        Controller::new(&context, "greeter", Limits::default(), &maps.store())
            .run(Arc::new(Greeter(context.cluster().clone())))
            .await;
        Ok(())
    })
    .await
}

impl Reconciler<ConfigMap> for Greeter {
    async fn reconcile(&self, map: &mut ConfigMap) -> Result<Next, Failure> {
        let value = |key| map.data.as_ref()?.get(key);
        let missing = || Failure::stall("data.name", "is missing").because("NoName");
        let greeting = format!("Hello, {}", value("name").ok_or_else(missing)?);
        if value("greeting") != Some(&greeting) {
            let patch = serde_json::json!({"data": {"greeting": greeting}});
            *map = self.0.patch(&map.metadata, patch).await?;
        }
        Ok(Next::OnChange)
    }
}
