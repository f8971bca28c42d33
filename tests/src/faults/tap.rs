//! Sees every call of a run's programs: counts the writes, and injects the fault.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use http_body_util::{BodyExt, Full};
use tokio::sync::{mpsc, oneshot};

use super::call::{Call, Exchange, Server};
use super::gate::{Reply, Upstream, boxed, refusal};
use super::leaks::Leaks;
use super::point::Write;
use super::scenario::masked;
use super::watches::Watches;
use super::{Fault, Point, Program, Scenario};
use crate::proxy::lock;

/// Lists and watches of these in all namespaces show only the run's.
const CONFINED: [&str; 5] = [
    "bucketaccesses",
    "bucketclaims",
    "configmaps",
    "secrets",
    "serviceaccounts",
];

/// A write that has been applied. Its writer waits until this is dropped.
pub(super) struct Applied {
    pub exchange: Exchange,
    pub kill: bool,
    _waiting: oneshot::Sender<()>,
}

/// What has happened since the step began.
#[derive(Default)]
pub(super) struct Progress {
    /// The fault that has yet to fire.
    pub armed: Option<Point>,
    pub fired: bool,
    pub forbidden: Option<String>,
    pub writes: Vec<Write>,
    /// Every attempt to write, with its outcome.
    pub trace: Vec<String>,
}

/// Calls in flight.
pub(super) struct Activity(Mutex<(usize, Instant)>);

pub(super) struct Busy(Arc<Activity>);

impl Activity {
    fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new((0, Instant::now()))))
    }

    pub fn begin(self: &Arc<Self>) -> Busy {
        lock(&self.0).0 += 1;
        Busy(self.clone())
    }

    /// When the last call ended, if none is in flight.
    pub fn idle_since(&self) -> Option<Instant> {
        let (calls, since) = *lock(&self.0);
        (calls == 0).then_some(since)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.0);
        *activity = (activity.0 - 1, Instant::now());
    }
}

pub(super) struct Tap {
    run: String,
    scenario: Arc<Scenario>,
    /// How long the other programs must have been idle before a bystander may write.
    head_start: Duration,
    applied: mpsc::UnboundedSender<Applied>,
    faulted_activity: Arc<Activity>,
    pub activity: Arc<Activity>,
    /// Held from a write until the invariants have been checked on it.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub progress: Mutex<Progress>,
    pub watches: Mutex<Watches>,
    pub leaks: Mutex<Leaks>,
}

impl Tap {
    pub fn new(
        run: &str,
        scenario: &Arc<Scenario>,
        head_start: Duration,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<Applied>) {
        let (applied, receiver) = mpsc::unbounded_channel();
        let tap = Self {
            run: run.to_owned(),
            scenario: scenario.clone(),
            head_start,
            applied,
            faulted_activity: Activity::new(),
            activity: Activity::new(),
            turn: Arc::default(),
            progress: Mutex::default(),
            watches: Mutex::default(),
            leaks: Mutex::default(),
        };
        (Arc::new(tap), receiver)
    }

    pub async fn pass(
        self: Arc<Self>,
        from: Program,
        mut call: Call,
        to: Upstream,
    ) -> Result<Reply> {
        if call.is_background() {
            return to.send(&call).await;
        }
        let is_faulted = !self.scenario.bystanders.contains(&from);
        let busy = (
            self.activity.begin(),
            is_faulted.then(|| self.faulted_activity.begin()),
        );
        lock(&self.leaks).note_request(&call);
        if call.is_list() {
            if lock(&self.progress).forbidden.as_deref() == Some(call.resource()) {
                return refusal(call.server, 403);
            }
            call.uri = self.confined(&call).parse()?;
        }
        if call.is_watch() {
            let reply = to.send(&call).await?;
            return Ok(match reply.status().is_success() {
                true => lock(&self.watches).follow(from, call.resource(), reply),
                false => reply,
            });
        }
        let mut lists = self.scenario.faulted_lists.iter();
        if !(call.is_write() || call.is_list() && lists.any(|list| list == call.resource())) {
            return to.send(&call).await;
        }
        // Where either of two programs may make a write, the one under test gets to.
        let arrived = Instant::now();
        let is_ahead = |since: Instant| since.max(arrived).elapsed() >= self.head_start;
        while !is_faulted && !self.faulted_activity.idle_since().is_some_and(is_ahead) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // The driver's own writes take their turns within a call to it.
        let turn = match call.server {
            Server::Driver => None,
            _ => Some(self.turn.clone().lock_owned().await),
        };
        // A write that has begun is seen to its end, even if its writer dies.
        let write = tokio::spawn(async move {
            let _held = (busy, turn);
            self.write(from, call, &to).await
        });
        write.await?
    }

    async fn write(&self, program: Program, call: Call, to: &Upstream) -> Result<Reply> {
        let label = masked(&call.label());
        let (write, fault) = self.next(program, label);
        let note = |what: &dyn std::fmt::Display| {
            let line = format!("{program} {}:{} {what}", write.label, write.nth);
            lock(&self.progress).trace.push(line);
        };
        let fire = |fault: Fault| {
            note(&format_args!("<== {fault}"));
            let mut progress = lock(&self.progress);
            (progress.armed, progress.fired) = (None, true);
        };
        if let Some(fault) = fault {
            if let Fault::Refuse(code) = fault {
                fire(fault);
                return refusal(call.server, code);
            }
            let spared = &self.scenario.bystanders;
            if let Some(rest) = lock(&self.watches).disturb(fault, call.resource(), spared) {
                if !fault.takes_the_reply() {
                    fire(fault);
                }
                let busy = self.activity.begin();
                tokio::spawn(async move {
                    rest.await;
                    drop(busy);
                });
            }
        }

        let (head, body) = to.send(&call).await?.into_parts();
        let body = body.collect().await?;
        let (trailers, body) = (body.trailers().cloned(), body.to_bytes());
        let grpc = trailers
            .as_ref()
            .unwrap_or(&head.headers)
            .get("grpc-status");
        let succeeded = head.status.is_success() && grpc.is_none_or(|status| status == "0");
        match grpc {
            Some(status) => note(&format_args!("gRPC {status:?}")),
            None => note(&head.status.as_u16()),
        }
        if succeeded {
            let exchange = Exchange::new(call, &body);
            if !self.scenario.bystanders.contains(&program) {
                lock(&self.progress).writes.push(write.clone());
            }
            let fault = fault.filter(|fault| fault.takes_the_reply());
            fault.into_iter().for_each(fire);
            let (_waiting, inspected) = oneshot::channel();
            let kill = fault == Some(Fault::Kill);
            // Nobody listens once the run is over.
            let _ = self.applied.send(Applied {
                exchange,
                kill,
                _waiting,
            });
            let _ = inspected.await;
            if let Some(fault) = fault {
                bail!("no reply: {fault}");
            }
        }
        let body = Full::new(body).with_trailers(std::future::ready(trailers.map(Ok)));
        Ok(Reply::from_parts(head, boxed(body)))
    }

    /// Which write this is if it succeeds, and the fault that waits for that one.
    fn next(&self, program: Program, label: String) -> (Write, Option<Fault>) {
        let progress = lock(&self.progress);
        let is_alike = |write: &&Write| write.program == program && write.label == label;
        let nth = progress.writes.iter().filter(is_alike).count() + 1;
        let write = Write {
            program,
            label,
            nth,
        };
        let point = progress.armed.as_ref().filter(|point| point.write == write);
        (write, point.map(|point| point.fault))
    }

    /// The URI of a list or a watch that shows nothing of other runs.
    fn confined(&self, call: &Call) -> String {
        let (mut path, resource) = (call.uri.path().to_owned(), call.resource());
        if CONFINED.contains(&resource) && !path.contains("/namespaces/") {
            let start = path.len() - resource.len();
            path.insert_str(start, &format!("namespaces/{}/", self.run));
        }
        let mut query = call.uri.query().unwrap_or_default().to_owned();
        for (part, (parameter, selector)) in &self.scenario.selectors {
            if format!("{}$", call.uri.path()).contains(part) {
                let selector = selector.replace("RUN", &self.run).replace('=', "%3D");
                let ours = format!("{parameter}={selector}");
                query = match call.query(parameter) {
                    Some(_) => query.replace(&format!("{parameter}="), &format!("{ours},")),
                    None => format!("{query}&{ours}"),
                };
            }
        }
        format!("{path}?{query}")
    }
}
