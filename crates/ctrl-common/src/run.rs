//! The life of a controller's process: start, stand by, lead, drain.

use std::process::ExitCode;

use anyhow::Context as _;
use kube::Api;
use tokio::{
    runtime::{Builder, Handle},
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Args, Context, Defaults, client,
    election::{
        Timing,
        campaign::{self, Campaign, DRAIN, Milestones},
    },
    fence::Fence,
    log,
    server::{Address, Pages},
};

/// When the body starts.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Elected,
    AtOnce,
}

/// Runs a controller: starts logs, probes and metrics, waits for the Lease, then runs `body`.
///
/// It ends when `body` returns or on SIGTERM or SIGINT, and logs any error itself. Return its
/// result from `main`.
///
/// A replica that loses the Lease stands by. Its body runs on, with its writes refused and its
/// [`Controller`](crate::Controller)s at rest, so only a reconcile may change anything outside Kubernetes.
///
/// The Lease, probes and signals have their own thread, so a body that keeps every core busy
/// does not starve them.
pub async fn run<D, Body>(args: &Args<D>, body: impl FnOnce(Context) -> Body) -> ExitCode
where
    D: Defaults,
    Body: Future<Output = anyhow::Result<()>>,
{
    let default_lease = async |_| Ok((D::LEASE_NAME.to_owned(), ()));
    run_prepared(args, default_lease, |context, ()| body(context)).await
}

/// Like [`run`], but `body` starts at once on every replica, so that a standby is warm.
///
/// It waits for [`Context::elected`] before it writes.
pub async fn run_warm<D, Body>(args: &Args<D>, body: impl FnOnce(Context) -> Body) -> ExitCode
where
    D: Defaults,
    Body: Future<Output = anyhow::Result<()>>,
{
    let default_lease = async |_| Ok((D::LEASE_NAME.to_owned(), ()));
    host(args, Start::AtOnce, default_lease, |context, ()| {
        body(context)
    })
    .await
}

/// Like [`run`], for a controller that learns the name of its Lease only once it runs.
///
/// Every replica runs `prepare`, with probes served and before the election. It returns the name,
/// which `--leader-election-id` overrides, and a value for `body`.
pub async fn run_prepared<D, T, Prepare, Body>(
    args: &Args<D>,
    prepare: impl FnOnce(Context) -> Prepare,
    body: impl FnOnce(Context, T) -> Body,
) -> ExitCode
where
    D: Defaults,
    Prepare: Future<Output = anyhow::Result<(String, T)>>,
    Body: Future<Output = anyhow::Result<()>>,
{
    host(args, Start::Elected, prepare, body).await
}

async fn host<D, T, Prepare, Body>(
    args: &Args<D>,
    start: Start,
    prepare: impl FnOnce(Context) -> Prepare,
    body: impl FnOnce(Context, T) -> Body,
) -> ExitCode
where
    D: Defaults,
    Prepare: Future<Output = anyhow::Result<(String, T)>>,
    Body: Future<Output = anyhow::Result<()>>,
{
    let prepared = log::init(&args.log).and_then(|()| {
        Ok(Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("housekeeping")
            .enable_all()
            .build()?)
    });
    let housekeeping = match prepared {
        Ok(runtime) => runtime,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    // A plain drop would block, which an async caller may not.
    let housekeeping = Background(Some(housekeeping));
    let code = match live(args, start, housekeeping.handle(), prepare, body).await {
        Ok(()) => {
            tracing::info!("stopped");
            ExitCode::SUCCESS
        }
        Err(error) => {
            tracing::error!("{}", client::chain(error.as_ref()));
            ExitCode::FAILURE
        }
    };
    log::flush();
    code
}

struct Background(Option<tokio::runtime::Runtime>);

impl Background {
    fn handle(&self) -> &Handle {
        self.0
            .as_ref()
            .expect("only drop takes the runtime")
            .handle()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

async fn live<D, T, Prepare, Body>(
    args: &Args<D>,
    start: Start,
    housekeeping: &Handle,
    prepare: impl FnOnce(Context) -> Prepare,
    body: impl FnOnce(Context, T) -> Body,
) -> anyhow::Result<()>
where
    D: Defaults,
    Prepare: Future<Output = anyhow::Result<(String, T)>>,
    Body: Future<Output = anyhow::Result<()>>,
{
    let timing = Timing::new(
        args.leader_elect_lease_duration,
        args.leader_elect_renew_deadline,
        args.leader_elect_retry_period,
    )?;
    let config = args.cluster().config()?;
    let context = Context::new(args, config.clone())?;
    let shared = &context.0;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        identity = shared.identity,
        server = client::host_of(&config),
        "starting {}",
        D::NAME
    );

    {
        let _entered = housekeeping.enter();
        watch_signals(shared.shutdown.clone()).context("cannot handle signals")?;
    }
    let (probes, metrics) = (
        args.health_probe_bind_address.clone(),
        args.metrics_bind_address.clone(),
    );
    let starting = context.readiness().hold("starting");
    housekeeping
        .spawn(serve(context.clone(), probes, metrics))
        .await??;
    let preparing = prepare(context.clone());
    let Some(prepared) = shared.shutdown.run_until_cancelled(preparing).await else {
        return Ok(());
    };
    let (lease, prepared) = prepared?;

    let campaign = {
        let _entered = housekeeping.enter();
        if args.leader_elect {
            // The election has a client of its own, whose writes need no Lease.
            let client = client::build(
                config,
                D::NAME,
                Fence::open(),
                Some(shared.metrics.requests.clone()),
            )?;
            let namespace = args
                .leader_election_namespace
                .as_deref()
                .filter(|namespace| !namespace.is_empty());
            let api = Api::namespaced(client, namespace.unwrap_or(&shared.namespace));
            let chosen = Some(&args.leader_election_id).filter(|id| *id != D::LEASE_NAME);
            let name = chosen.cloned().unwrap_or(lease);
            Some(Campaign::new(&context, &api, &name, timing))
        } else {
            None
        }
    };

    drop(starting);
    let milestones = Milestones::default();
    let mut supervisor =
        housekeeping.spawn(supervise(context.clone(), campaign, milestones.clone()));
    let work = async {
        let _ended = [&milestones.finished, &shared.shutdown].map(|it| it.clone().drop_guard());
        if start == Start::Elected {
            milestones.elected.cancelled().await;
        }
        let result = body(context.clone(), prepared).await;
        // A standby's Events would be refused, and its supervisor waits for nothing.
        if context.is_leading() {
            let _ = timeout(DRAIN, context.events().flush()).await;
        }
        result
    };
    tokio::select! {
        biased;
        result = work => supervisor.await.map_err(Into::into).and(result),
        ended = &mut supervisor => Ok(ended?),
    }
}

fn watch_signals(shutdown: CancellationToken) -> std::io::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        log::stop_waiting_after(DRAIN);
        tracing::info!("shutting down");
        shutdown.cancel();
    });
    Ok(())
}

async fn serve(context: Context, probes: Address, metrics: Address) -> anyhow::Result<()> {
    let (readiness, registry) = (
        Some(context.readiness().clone()),
        Some(context.registry().clone()),
    );
    let listeners = if probes == metrics {
        vec![(
            "probes and metrics",
            "--health-probe-bind-address",
            probes,
            Pages {
                probes: readiness,
                metrics: registry,
            },
        )]
    } else {
        vec![
            (
                "probes",
                "--health-probe-bind-address",
                probes,
                Pages {
                    probes: readiness,
                    metrics: None,
                },
            ),
            (
                "metrics",
                "--metrics-bind-address",
                metrics,
                Pages {
                    probes: None,
                    metrics: registry,
                },
            ),
        ]
    };
    for (what, flag, address, pages) in listeners {
        if let Some(listener) = address
            .bind()
            .await
            .with_context(|| format!("cannot listen on {flag} {address}"))?
        {
            tracing::info!(address = %listener.local_addr()?, "serving {what}");
            tokio::spawn(pages.serve(listener));
        }
    }
    Ok(())
}

/// Decides when the body may work and when it must stop. The fence is closed when this returns.
async fn supervise(context: Context, campaign: Option<Campaign>, milestones: Milestones) {
    let elections = async {
        match campaign {
            Some(campaign) => campaign.run(milestones).await,
            None => {
                campaign::lead(&context, &milestones).await;
                context.0.fence.close();
            }
        }
    };
    let not_ready = async {
        context.shutdown().cancelled().await;
        context.readiness().hold("shutting down")
    };
    let _not_ready = tokio::join!(elections, not_ready);
}
