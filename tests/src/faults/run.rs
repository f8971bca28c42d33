//! Plays a scenario with processes, gates and a namespace of its own.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard, mpsc};

use super::call::{Call, Exchange};
use super::gate::Gates;
use super::history::History;
use super::invariants::Invariants;
use super::leaks::Kind;
use super::point::Write;
use super::scenario::{Action, Step};
use super::stage::Launcher;
use super::stand_ins::next_chore;
use super::state::State;
use super::store::Made;
use super::tap::{Applied, Progress, Tap};
use super::{Point, Program, Scenario, Stage};
use crate::proxy::lock;
use crate::{Process, Signal, eventually_within, scan};

const POLL: Duration = Duration::from_millis(25);
/// How often the state is read again while the programs do nothing.
const SECOND_LOOK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub elect: bool,
    /// How long a step may take.
    pub patience: Duration,
    /// How long the programs must have been idle for a step to be over.
    pub calm: Duration,
    /// How long the others must have been idle before a bystander writes. A step whose fault has
    /// not fired waits four times that longer.
    pub head_start: Duration,
}

/// What a step did and left.
pub(super) struct Played {
    pub writes: Vec<Write>,
    pub state: State,
}

pub(super) struct Run<'a> {
    pub scenario: Arc<Scenario>,
    pub processes: RefCell<BTreeMap<Program, Process>>,
    stage: &'a Stage,
    settings: Settings,
    name: String,
    life: Cell<usize>,
    tap: Arc<Tap>,
    applied: Mutex<mpsc::UnboundedReceiver<Applied>>,
    witness: Mutex<(History, Invariants)>,
    launchers: BTreeMap<Program, Launcher>,
    _gates: Gates,
}

impl<'a> Run<'a> {
    pub async fn new(
        stage: &'a Stage,
        scenario: &Arc<Scenario>,
        settings: Settings,
    ) -> Result<Self> {
        let name = stage.name_run();
        let (tap, applied) = Tap::new(&name, scenario, settings.head_start);
        let (mut gates, mut launchers) = (Gates::default(), BTreeMap::new());
        for program in scenario.programs.keys().copied() {
            launchers.insert(
                program,
                stage.launcher(program, &name, &tap, &mut gates).await?,
            );
        }
        let run = Self {
            scenario: scenario.clone(),
            processes: RefCell::default(),
            stage,
            settings,
            name,
            life: Cell::new(0),
            tap,
            applied: Mutex::new(applied),
            witness: Mutex::default(),
            launchers,
            _gates: gates,
        };
        let namespace = json!({"metadata": {"name": "RUN"}});
        run.send("POST", "/api/v1/namespaces", &namespace).await?;
        run.act(&scenario.setup).await?;
        for program in scenario.programs.keys() {
            run.launch(*program)?;
        }
        Ok(run)
    }

    /// Runs `script`, and meanwhile checks every write of the programs and that they keep running.
    pub async fn supervise<T>(&self, script: impl Future<Output = Result<T>>) -> Result<T> {
        let inspect = async {
            let mut applied = self.applied.lock().await;
            loop {
                if let Ok(Some(mut write)) = tokio::time::timeout(SECOND_LOOK, applied.recv()).await
                {
                    if let Some(program) = write.exchange.call.from.filter(|_| write.kill) {
                        self.kill(program)?;
                        self.launch(program)?;
                    }
                    self.inspect(&mut write.exchange).await?;
                }
                let processes = self.processes.borrow();
                processes.values().try_for_each(Process::ensure_running)?;
            }
        };
        tokio::select! {
            outcome = script => outcome,
            failure = inspect => failure,
        }
    }

    /// Gives `LIFE` a new meaning, once the programs are at rest.
    pub async fn begin_life(&self) -> Result<()> {
        self.life.set(self.life.get() + 1);
        self.settle(async || Ok(())).await?;
        *self.witness.lock().await = Default::default();
        Ok(())
    }

    /// Ends when the state is as the step expects, and equal to `clean`.
    pub async fn play(
        &self,
        step: &Step,
        point: Option<&Point>,
        clean: Option<&State>,
    ) -> Result<Played> {
        *lock(&self.tap.progress) = Progress {
            armed: point.cloned(),
            forbidden: step.forbid.clone(),
            ..Progress::default()
        };
        self.witness.lock().await.0.begin_step();
        self.act(&step.actions).await?;
        let collections = Vec::from_iter(self.scenario.compare.iter().map(|it| self.filled(it)));
        let state = self.settle(async || {
            let history = self.witness.lock().await.0.clone();
            let (scenario, run) = (&self.scenario, &self.name);
            let state = State::read(self.stage, scenario, run, &collections, &history).await?;
            clean.map_or(Ok(()), |clean| state.equals(clean))?;
            state.meets(&step.expect).map(|()| state)
        });
        let state = state.await?;
        let writes = std::mem::take(&mut lock(&self.tap.progress).writes);
        Ok(Played { writes, state })
    }

    /// No write is under way while this is held.
    pub async fn between_writes(&self) -> MutexGuard<'_, ()> {
        self.tap.turn.lock().await
    }

    /// Whether the step has had its fault.
    pub fn has_fired(&self) -> bool {
        lock(&self.tap.progress).fired
    }

    /// The step's writes so far.
    pub fn trace(&self) -> String {
        let trace = &lock(&self.tap.progress).trace;
        trace.iter().map(|line| format!("  {line}\n")).collect()
    }

    pub fn log_tails(&self) -> String {
        self.processes
            .borrow()
            .values()
            .map(Process::tail)
            .collect()
    }

    /// Stops the programs and searches all that they wrote. Returns the number of secrets.
    pub fn search(&self) -> Result<usize> {
        self.launchers.keys().try_for_each(|it| self.kill(*it))?;
        lock(&self.tap.leaks).search(self.scenario.issues)
    }

    fn launch(&self, program: Program) -> Result<()> {
        let flags = self.scenario.programs[&program].iter();
        let elect = format!("--leader-elect={}", self.settings.elect);
        let process = self.launchers[&program]()
            .env("SSL_CERT_FILE", &self.stage.roots)
            .env("SSL_CERT_DIR", self.stage.roots.with_file_name(""))
            .arg("--log-level=debug")
            .args(program.namespace().map(|_| elect))
            .args(flags.map(|flag| self.filled(flag)))
            .quiet()
            .spawn()?;
        self.processes.borrow_mut().insert(program, process);
        Ok(())
    }

    fn kill(&self, program: Program) -> Result<()> {
        let process = self.processes.borrow_mut().remove(&program);
        let process = process.with_context(|| format!("{program} is not running"))?;
        process.signal(Signal::SIGKILL)?;
        lock(&self.tap.watches).forget(program);
        let log = process.logs();
        ensure!(!log.contains("panicked"), "{program} panicked:\n{log}");
        lock(&self.tap.leaks).expose(format!("the log of {program}"), log);
        Ok(())
    }

    async fn inspect(&self, write: &mut Exchange) -> Result<()> {
        if write.object["kind"] == "PartialObjectMetadata" {
            let path = write.call.object_path(&write.object);
            let whole = self.stage.get(&path).await?;
            if whole.is_object() {
                write.object = whole;
            }
        }
        lock(&self.tap.leaks).note_reply(write);
        let made = Made::by(write, self.stage.store())?;
        if let Some(key) = &made.key {
            lock(&self.tap.leaks).issue(Kind::Key, &key.secret);
        }
        let (history, invariants) = &mut *self.witness.lock().await;
        history.record_made(made);
        history.record(write);
        let checked = invariants.check(write, history, self.stage).await;
        checked.with_context(|| format!("an invariant broke at {}", write.call.label()))
    }

    /// Does the chores until `check` passes while the programs are at rest.
    async fn settle<T>(&self, check: impl AsyncFn() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let (mut looked, mut problem) = (None, anyhow!("the programs never came to rest"));
        while started.elapsed() < self.settings.patience {
            let chore = next_chore(&self.witness.lock().await.0);
            if let Some(chore) = chore {
                if let Some(job) = &chore.upload {
                    scan::upload(job).await?;
                }
                self.send(chore.method, &chore.path, &chore.body).await?;
            }
            let is_due = |rest: &Instant| {
                looked.is_none_or(|at: Instant| at < *rest || at.elapsed() > SECOND_LOOK)
            };
            if let Some(rest) = self.at_rest_since().filter(is_due) {
                match check().await {
                    Ok(value) if self.at_rest_since() == Some(rest) => return Ok(value),
                    Ok(_) => {}
                    Err(error) => problem = error,
                }
                looked = Some(Instant::now());
            }
            tokio::time::sleep(POLL).await;
        }
        Err(problem.context(format!("gave up after {:?}", self.settings.patience)))
    }

    /// A controller without a watch is still starting.
    fn at_rest_since(&self) -> Option<Instant> {
        let Settings {
            calm, head_start, ..
        } = self.settings;
        let is_armed = lock(&self.tap.progress).armed.is_some();
        let calm = if is_armed {
            calm + head_start * 4
        } else {
            calm
        };
        let watches = lock(&self.tap.watches);
        let mut controllers = self.launchers.keys().filter(|it| it.namespace().is_some());
        let have_started = controllers.all(|program| watches.has(*program));
        let since = self.tap.activity.idle_since();
        since.filter(|since| have_started && since.elapsed() >= calm)
    }

    pub async fn act(&self, actions: &[Action]) -> Result<()> {
        for Action { send, body } in actions {
            let (method, path) = send.split_once(' ').context("`send` is not METHOD /path")?;
            self.send(method, path, body).await?;
        }
        Ok(())
    }

    /// Writes as the administrator, through any outage.
    async fn send(&self, method: &str, path: &str, body: &Value) -> Result<()> {
        let body = Some(body).filter(|body| !body.is_null());
        let body = self.filled(&body.map(Value::to_string).unwrap_or_default());
        let call = Call::by_administrator(method, &self.filled(path), &body)?;
        let _busy = self.tap.activity.begin();
        // The outer result is "not yet", the inner one "never".
        let attempt = async || {
            let _turn = self.between_writes().await;
            let (status, reply) = self.stage.send(&call).await?;
            let refused = || anyhow!("{status}: {}", String::from_utf8_lossy(&reply));
            match (method, status) {
                (_, 200..300) | ("DELETE", 404) => {
                    Ok(self.inspect(&mut Exchange::new(call.clone(), &reply)).await)
                }
                // A chore that a program's write has overtaken is worked out again.
                ("PATCH", 404 | 409) if call.resource() == "jobs" => Ok(Ok(())),
                (_, 404 | 429 | 500..) => Err(refused()),
                _ => Ok(Err(refused())),
            }
        };
        let what = format!("{method} {path} works");
        let sent = eventually_within(self.settings.patience, &what, attempt).await?;
        sent.with_context(|| format!("{method} {path}"))
    }

    fn filled(&self, text: &str) -> String {
        let life = format!("life{:05}", self.life.get());
        text.replace("RUN", &self.name).replace("LIFE", &life)
    }
}
