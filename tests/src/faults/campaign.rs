//! Records clean runs, then injects every fault at every write.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};

use super::run::{Played, Run, Settings};
use super::{Fault, Point, Program, Scenario, Stage};

/// A write that a race adds to some of these runs cannot be aimed at.
const CLEAN_RUNS: usize = 2;
/// How many runs may pass a point by before that counts as a failure.
const ATTEMPTS: u32 = 5;

/// Which points to try, and how.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// Only the points whose names contain all of these.
    pub filters: Vec<String>,
    /// Only the points at a call to the driver, or at a call of the driver to its store.
    pub driver_only: bool,
    /// Only this many points of each step, picked by the seed.
    pub sample: Option<usize>,
    /// Also decides which points share a run.
    pub seed: u64,
    /// How many runs overlap.
    pub jobs: usize,
    /// How long a step may take.
    pub patience: Duration,
    /// Prints the writes of each step, and the state after it in a clean run.
    pub verbose: bool,
}

/// What came of a [`Campaign`].
#[derive(Debug, Default)]
pub struct Outcome {
    /// How many points the scenarios have, tried or not.
    pub points: BTreeMap<Program, usize>,
    /// The fault fired, and all was well.
    pub passed: Vec<Point>,
    /// With the reason. A fault that never fired is among them.
    pub failed: Vec<(Point, String)>,
    /// How many secrets were searched for.
    pub secrets: usize,
}

/// A scenario with what its steps do when nothing fails.
struct Recording {
    scenario: Arc<Scenario>,
    steps: Vec<Played>,
}

/// What one run made of its points, of which there is at most one for each step.
#[derive(Default)]
struct Trial {
    played: Vec<Played>,
    fired: Vec<Point>,
    /// The step ended without the write.
    missed: Vec<Point>,
    secrets: usize,
    failure: Option<anyhow::Error>,
}

impl Campaign {
    /// Fails only if a clean run does. It tells `report` of each point as it is decided.
    pub async fn run(
        &self,
        stage: &Stage,
        scenarios: &[Arc<Scenario>],
        report: impl Fn(&Point, Option<&str>),
    ) -> Result<Outcome> {
        let recordings = self.record_all(stage, scenarios).await?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let points = recordings
            .iter()
            .flat_map(|it| self.points(it, &mut random));
        let mut pending: Vec<(Point, u32)> = points.map(|point| (point, 1)).collect();
        let mut outcome = Outcome::default();
        let steps = recordings.iter().flat_map(|recording| &recording.steps);
        for write in steps.flat_map(|played| &played.writes) {
            *outcome.points.entry(write.program).or_default() += Fault::ALL.len();
        }
        while !pending.is_empty() {
            random.shuffle(&mut pending);
            let plans = pack(std::mem::take(&mut pending), &recordings);
            let trials = stream::iter(plans).map(async |(recording, plan)| {
                let attempt = plan.iter().map(|(_, attempt)| *attempt).max().unwrap_or(1);
                let points = Vec::from_iter(plan.iter().map(|(point, _)| point));
                let (scenario, clean) = (&recording.scenario, &recording.steps);
                let trial = self.try_out(stage, scenario, &points, clean, attempt).await;
                (trial, plan)
            });
            let mut trials = trials.buffer_unordered(self.jobs);
            while let Some((trial, plan)) = trials.next().await {
                outcome.secrets += trial.secrets;
                let culprit = trial.fired.last().unwrap_or(&plan[0].0).clone();
                for (point, attempt) in plan {
                    let failure = match &trial.failure {
                        Some(failure) if point == culprit => Some(format!("{failure:#}")),
                        None if trial.fired.contains(&point) => None,
                        None if attempt == ATTEMPTS => {
                            Some(format!("the fault never fired in {ATTEMPTS} runs"))
                        }
                        // One that shared a failed run is judged again without the culprit.
                        _ => {
                            let missed = trial.missed.contains(&point) && attempt < ATTEMPTS;
                            pending.push((point, attempt + u32::from(missed)));
                            continue;
                        }
                    };
                    report(&point, failure.as_deref());
                    match failure {
                        Some(failure) => outcome.failed.push((point, failure)),
                        None => outcome.passed.push(point),
                    }
                }
            }
        }
        Ok(outcome)
    }

    /// The points that [`Self::run`] would try.
    pub async fn list(&self, stage: &Stage, scenarios: &[Arc<Scenario>]) -> Result<Vec<Point>> {
        let recordings = self.record_all(stage, scenarios).await?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let points = recordings.iter().map(|it| self.points(it, &mut random));
        let mut points = Vec::from_iter(points.flatten());
        points.sort_by_cached_key(Point::to_string);
        Ok(points)
    }

    async fn record_all(
        &self,
        stage: &Stage,
        scenarios: &[Arc<Scenario>],
    ) -> Result<Vec<Recording>> {
        let recordings = stream::iter(scenarios).map(|it| self.record(stage, it));
        recordings.buffered(self.jobs).try_collect().await
    }

    async fn record(&self, stage: &Stage, scenario: &Arc<Scenario>) -> Result<Recording> {
        let mut steps: Vec<Played> = Vec::new();
        for _ in 0..CLEAN_RUNS {
            let Trial {
                mut played,
                failure,
                ..
            } = self.try_out(stage, scenario, &[], &steps, 2).await;
            if let Some(failure) = failure {
                return Err(failure.context(format!("a clean run of {} failed", scenario.name)));
            }
            for (now, before) in played.iter_mut().zip(&steps) {
                now.writes.retain(|write| before.writes.contains(write));
            }
            steps = played;
        }
        let faulted = regex::Regex::new(&scenario.faulted_writes)?;
        for step in &mut steps {
            step.writes.retain(|write| faulted.is_match(&write.label));
        }
        let scenario = scenario.clone();
        Ok(Recording { scenario, steps })
    }

    fn points(&self, recording: &Recording, random: &mut fastrand::Rng) -> Vec<Point> {
        let Recording { scenario, steps } = recording;
        let mut all = Vec::new();
        for (step, played) in scenario.steps.iter().zip(steps) {
            let pairs = played.writes.iter();
            let pairs = pairs.flat_map(|write| Fault::ALL.map(|fault| (write.clone(), fault)));
            let mut points = Vec::from_iter(pairs.map(|(write, fault)| Point {
                scenario: scenario.name.clone(),
                step: step.name.clone(),
                write,
                fault,
            }));
            points.retain(|point| self.filters.iter().all(|it| point.to_string().contains(it)));
            points.retain(|point| !self.driver_only || point.involves_driver());
            points.sort_by_cached_key(Point::to_string);
            random.shuffle(&mut points);
            all.extend(points.into_iter().take(self.sample.unwrap_or(usize::MAX)));
        }
        all
    }

    /// Each `attempt` gives the programs more time to get to a write.
    async fn try_out(
        &self,
        stage: &Stage,
        scenario: &Arc<Scenario>,
        points: &[&Point],
        clean: &[Played],
        attempt: u32,
    ) -> Trial {
        let settings = Settings {
            elect: false,
            patience: self.patience,
            calm: Duration::from_millis(if points.is_empty() {
                600
            } else {
                150 * u64::from(attempt)
            }),
            head_start: Duration::from_millis(150) * attempt,
        };
        let mut trial = Trial::default();
        let whole = async {
            let run = Run::new(stage, scenario, settings).await?;
            let lived = run
                .supervise(self.live(&run, points, clean, &mut trial))
                .await;
            // The step that failed, if one did, has not been accounted for.
            let step = scenario
                .steps
                .get(trial.played.len())
                .map(|step| &step.name);
            let point = points.iter().find(|point| Some(&point.step) == step);
            let point = point.filter(|_| run.has_fired());
            trial.fired.extend(point.map(|point| (*point).clone()));
            let lived = lived.map_err(|error| {
                let fired = Vec::from_iter(trial.fired.iter().map(Point::to_string));
                let (step, trace, tails) = (step.map_or("", |it| it), run.trace(), run.log_tails());
                anyhow!(
                    "in step {step}, after {fired:?}: {error:#}\n--- its writes ---\n{trace}{tails}"
                )
            });
            let secrets = lived.and_then(|()| run.search())?;
            run.act(&scenario.teardown).await.map(|()| secrets)
        };
        match whole.await {
            Ok(secrets) => trial.secrets = secrets,
            Err(failure) => trial.failure = Some(failure),
        }
        trial
    }

    async fn live(
        &self,
        run: &Run<'_>,
        points: &[&Point],
        clean: &[Played],
        trial: &mut Trial,
    ) -> Result<()> {
        run.begin_life().await?;
        for (index, step) in run.scenario.steps.iter().enumerate() {
            let point = points.iter().copied().find(|point| point.step == step.name);
            let clean = clean.get(index).map(|played| &played.state);
            let played = run.play(step, point, clean).await?;
            if self.verbose {
                let (scenario, step) = (&run.scenario.name, &step.name);
                let kind = if points.is_empty() {
                    "clean"
                } else {
                    "faulted"
                };
                print!("== {scenario}:{step}, in a {kind} run\n{}", run.trace());
                if clean.is_none() {
                    print!("It leaves this state:\n{}", played.state);
                }
            }
            match run.has_fired() {
                true => trial.fired.extend(point.cloned()),
                false => trial.missed.extend(point.cloned()),
            }
            trial.played.push(played);
        }
        Ok(())
    }
}

type Plan = Vec<(Point, u32)>;

/// Lets points of different steps share a run. Each step starts from the clean run's state.
fn pack(points: Plan, recordings: &[Recording]) -> Vec<(&Recording, Plan)> {
    let mut plans: Vec<(&Recording, Plan)> = Vec::new();
    for entry in points {
        let is_its = |recording: &Recording| recording.scenario.name == entry.0.scenario;
        let has_room = |plan: &Plan| plan.iter().all(|(other, _)| other.step != entry.0.step);
        match plans
            .iter_mut()
            .find(|(of, plan)| is_its(of) && has_room(plan))
        {
            Some((_, plan)) => plan.push(entry),
            None => plans.extend(
                recordings
                    .iter()
                    .find(|it| is_its(it))
                    .map(|it| (it, vec![entry])),
            ),
        }
    }
    plans
}
