//! Plays the scenarios over and over, through a restart of the API server, an outage and a restore
//! of etcd.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::future::{join_all, try_join_all};
use tokio::sync::RwLock;
use tokio::time::sleep;

use super::run::{Run, Settings};
use super::{Program, Scenario, Stage, Trend};
use crate::{PATIENCE, eventually_within};

const SAMPLES: u32 = 240;

/// How long each part of a soak lasts.
#[derive(Clone, Copy, Debug)]
pub struct Soak {
    /// How long the API server is down after its restart.
    pub outage: Duration,
    /// How long memory is watched after that. Zero leaves it out.
    pub duration: Duration,
    /// How long each controller rests between two steps.
    pub pause: Duration,
}

/// What a [`Soak`] saw. That the controllers did their jobs and leaked no secret is implied.
#[derive(Debug, Default)]
pub struct SoakReport {
    /// By scenario, how long it took from the server's return to the end of a new step: after the
    /// restart, after the outage, and after the restore.
    pub recoveries: BTreeMap<String, Vec<Duration>>,
    /// By scenario, how often it was played while memory was watched.
    pub lives: BTreeMap<String, usize>,
    /// Of heap and stack.
    pub memory: BTreeMap<Program, Trend>,
    /// How many secrets were searched for.
    pub secrets: usize,
}

struct Churn<'a> {
    run: Run<'a>,
    steps: Cell<usize>,
    /// Shared by all churns, each of which reads it for the length of a life.
    lives: &'a RwLock<()>,
}

impl Churn<'_> {
    async fn for_ever(&self) -> Result<()> {
        let Self { run, steps, lives } = self;
        let play = async {
            run.begin_life().await?;
            loop {
                let _life = lives.read().await;
                for step in &run.scenario.steps {
                    run.play(step, None, None)
                        .await
                        .context(step.name.clone())?;
                    steps.set(steps.get() + 1);
                }
                run.begin_life().await?;
            }
        };
        run.supervise(play).await.map_err(|error| {
            let (name, trace, tails) = (&run.scenario.name, run.trace(), run.log_tails());
            anyhow!("{name}: {error:#}\n--- its writes ---\n{trace}{tails}")
        })
    }

    /// Waits until it has played each step once more, and returns how long the first took.
    async fn goes_round(&self) -> Result<Duration> {
        let (started, from) = (Instant::now(), self.steps.get());
        let mut first = Duration::ZERO;
        // The step that was under way does not count towards the round.
        for count in 1..=self.run.scenario.steps.len() + 1 {
            let what = format!("{} gets on", self.run.scenario.name);
            eventually_within(PATIENCE * 2, &what, async || {
                (self.steps.get() >= from + count)
                    .then_some(())
                    .context("it does not")
            })
            .await?;
            if count == 2 {
                first = started.elapsed();
            }
        }
        Ok(first)
    }
}

impl Soak {
    /// Fails if a step does, a process ends or a secret leaks. It tells `report` of each phase.
    pub async fn run(&self, binaries: Option<&Path>, report: impl Fn(&str)) -> Result<SoakReport> {
        let mut scenarios = Scenario::all()?;
        scenarios.retain(|scenario| scenario.soak);
        let stage = Stage::start(&scenarios, binaries, crate::StoreKind::SeaweedFs).await?;
        let settings = Settings {
            elect: true,
            // A step may have to wait for the server to start, and only then gets its own time.
            patience: self.outage + PATIENCE * 2,
            calm: self.pause,
            head_start: Duration::ZERO,
        };
        let (lives, mut churns) = (RwLock::new(()), Vec::new());
        for scenario in &scenarios {
            let run = Run::new(&stage, scenario, settings).await?;
            let steps = Cell::new(0);
            churns.push(Churn {
                run,
                steps,
                lives: &lives,
            });
        }
        let mut seen = SoakReport::default();
        tokio::select! {
            failure = try_join_all(churns.iter().map(Churn::for_ever)) => drop(failure?),
            outcome = self.phases(&stage, &churns, &lives, &mut seen, report) => outcome?,
        }
        for Churn { run, .. } in &churns {
            seen.secrets += run.search().context(run.scenario.name.clone())?;
        }
        Ok(seen)
    }

    async fn phases(
        &self,
        stage: &Stage,
        churns: &[Churn<'_>],
        lives: &RwLock<()>,
        seen: &mut SoakReport,
        report: impl Fn(&str),
    ) -> Result<()> {
        let all_go_round = || try_join_all(churns.iter().map(Churn::goes_round));
        let stop_api_server = async || {
            // A write that nobody gets the reply to would be missing from a run's history.
            let _turns = join_all(churns.iter().map(|churn| churn.run.between_writes())).await;
            stage.cluster.stop_api_server()
        };
        let mut recover = async || {
            for (churn, took) in churns.iter().zip(all_go_round().await?) {
                let name = churn.run.scenario.name.clone();
                seen.recoveries.entry(name).or_default().push(took);
            }
            anyhow::Ok(())
        };
        report("starting the churn");
        all_go_round().await?;
        // A run's history covers one life, so it holds only if etcd is saved and restored between two.
        let snapshot = {
            let _between_lives = lives.write().await;
            stage.cluster.snapshot().await?
        };
        for downtime in [Duration::ZERO, self.outage] {
            report(&format!(
                "killing the API server, to start it again after {downtime:?}"
            ));
            stop_api_server().await?;
            sleep(downtime).await;
            stage.cluster.start_api_server().await?;
            recover().await?;
        }
        report("restoring etcd as it was before the restart");
        {
            let _between_lives = lives.write().await;
            stop_api_server().await?;
            stage.cluster.restore(&snapshot, None).await?;
        }
        recover().await?;
        if self.duration.is_zero() {
            return Ok(());
        }

        report(&format!("watching memory for {:?}", self.duration));
        let before = Vec::from_iter(churns.iter().map(|churn| churn.steps.get()));
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for _ in 0..SAMPLES {
            sleep(self.duration / SAMPLES).await;
            for churn in churns {
                for (program, process) in churn.run.processes.borrow().iter() {
                    samples
                        .entry(*program)
                        .or_default()
                        .push(process.anonymous_rss()?);
                }
            }
        }
        for (Churn { run, steps, .. }, before) in churns.iter().zip(before) {
            let lives = (steps.get() - before) / run.scenario.steps.len();
            seen.lives.insert(run.scenario.name.clone(), lives);
        }
        for (program, samples) in samples {
            seen.memory
                .insert(program, Trend::of(&samples).context("too few samples")?);
        }
        Ok(())
    }
}
