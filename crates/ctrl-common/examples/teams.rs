//! A ConfigMap with the key `contact` stands for a team. The team gets a ServiceAccount of the
//! same name, and the Namespace of that name gets the contact as an annotation.

use std::{process::ExitCode, sync::Arc};

use ctrl_common::{
    Args, Cluster, Context, Controller, Defaults, Failure, Key, Limits, Meta, Need, Next,
    Reconciler, Store, Watch,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use kube::{Resource, ResourceExt, core::OwnerRefExt};

const CONTACT: &str = "example.com/contact";
/// Keeps a deleted ConfigMap until its Namespace has lost the annotation.
const FINALIZER: &str = "example.com/teams";

struct Program;

impl Defaults for Program {
    const NAME: &str = "teams";
}

#[derive(clap::Parser)]
struct Cli {
    #[command(flatten)]
    shared: Args<Program>,
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli: Cli = ctrl_common::parse();
    ctrl_common::run(&cli.shared, run).await
}

async fn run(context: Context) -> anyhow::Result<()> {
    let home = Some(context.namespace());
    let needs = [
        Need::of::<ConfigMap>(&["list", "watch", "update"]).within(home),
        Need::of::<ServiceAccount>(&["list", "watch", "create"]).within(home),
        Need::of::<Namespace>(&["get", "list", "watch", "update"]),
    ];
    context.require(&needs).await;
    let maps = Watch::<ConfigMap>::new(&context).within([home]).store();
    let teams = Arc::new(Teams {
        cluster: context.cluster().clone(),
        accounts: Watch::new(&context).within([home]).store(),
        namespaces: Watch::new(&context).store(),
    });
    let home = context.namespace().to_owned();
    Controller::new(&context, "team", Limits::default(), &maps)
        .owns(&teams.accounts)
        .watches(&teams.namespaces, move |change| {
            vec![Key::new(&home, change.key.name())]
        })
        .run(teams)
        .await;
    Ok(())
}

struct Teams {
    cluster: Cluster,
    accounts: Store<ServiceAccount>,
    namespaces: Store<Namespace>,
}

impl Reconciler<ConfigMap> for Teams {
    async fn reconcile(&self, map: &mut ConfigMap) -> Result<Next, Failure> {
        let seen = self.observe(map).await?;
        self.act(plan(map, seen), map).await?;
        Ok(Next::OnChange)
    }
}

struct Observed {
    has_account: bool,
    namespace: Option<Namespace>,
}

/// One write. Its watch event brings the ConfigMap back for the next.
enum Plan {
    Keep,
    AwaitNamespace,
    AddFinalizer,
    CreateAccount,
    /// An empty contact removes the annotation.
    Annotate(Box<Namespace>, String),
    RemoveFinalizer,
}

fn contact(map: &ConfigMap) -> Option<&str> {
    let contact = map.data.as_ref()?.get("contact")?;
    (!contact.is_empty() && !map.is_deleted()).then_some(contact)
}

fn plan(map: &ConfigMap, seen: Observed) -> Plan {
    let contact = contact(map);
    match (contact, map.has_finalizer(FINALIZER), seen.namespace) {
        (None, false, _) => Plan::Keep,
        (Some(_), false, _) => Plan::AddFinalizer,
        (Some(_), ..) if !seen.has_account => Plan::CreateAccount,
        (.., Some(namespace)) if namespace.annotation(CONTACT) != contact => {
            Plan::Annotate(namespace.into(), contact.unwrap_or_default().into())
        }
        (None, ..) => Plan::RemoveFinalizer,
        (.., None) => Plan::AwaitNamespace,
        (.., Some(_)) => Plan::Keep,
    }
}

impl Teams {
    async fn observe(&self, map: &ConfigMap) -> Result<Observed, Failure> {
        let key = Key::global(&map.name_any());
        // A store may lag behind our own annotation, so the finalizer's removal needs a live read.
        let namespace = match map.has_finalizer(FINALIZER) && contact(map).is_none() {
            true => self.cluster.get(&key).await?,
            false => self.namespaces.get(&key).map(Arc::unwrap_or_clone),
        };
        let account = self.accounts.get(&Key::of(map));
        Ok(Observed {
            has_account: account.is_some_and(|it| it.has_owner_reference(map.id())),
            namespace,
        })
    }

    async fn act(&self, plan: Plan, map: &mut ConfigMap) -> Result<(), Failure> {
        let api = &self.cluster;
        match plan {
            Plan::Keep => Ok(()),
            Plan::AwaitNamespace => Err(Failure::wait(format!("Namespace {}", map.name_any()))),
            Plan::AddFinalizer => api.update(map, |it| it.add_finalizer(FINALIZER)).await,
            Plan::RemoveFinalizer => api.update(map, |it| it.remove_finalizer(FINALIZER)).await,
            Plan::Annotate(mut namespace, contact) => {
                let annotate = |it: &mut Namespace| it.annotate(CONTACT, &contact);
                api.update(&mut *namespace, annotate).await
            }
            Plan::CreateAccount => {
                let mut account = ServiceAccount::default();
                account.metadata.namespace = map.namespace();
                account.metadata.name = Some(map.name_any());
                account.metadata.owner_references = map.owner_ref(&()).map(|owner| vec![owner]);
                api.create(&account).await.map(drop)
            }
        }
    }
}
