//! One provider: asks it only for what is not known, and not at all while it is down.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::Value;

use super::{Reply, Response, Settings, cache::Cache, client::Client};

/// A provider that is down is left alone for this many times what the failure cost. So waiting for
/// it takes a tenth of an audit at most, however many objects there are.
const PAUSE_FACTOR: u32 = 10;
const LEAST_PAUSE: Duration = Duration::from_secs(1);

pub struct Provider {
    client: Client,
    is_cached: bool,
    state: Mutex<State>,
    answered: Condvar,
}

struct State {
    cache: Cache,
    /// Replicas reach several threads at once, with the same keys.
    in_flight: HashSet<String>,
    outage: Option<Outage>,
}

struct Outage {
    cause: String,
    retry_at: Instant,
}

impl Provider {
    pub fn load(spec: &Value, settings: Arc<Settings>) -> Result<Self, String> {
        Ok(Self {
            is_cached: !settings.cache_ttl.is_zero(),
            state: Mutex::new(State {
                cache: Cache::new(settings.cache_ttl),
                in_flight: HashSet::new(),
                outage: None,
            }),
            answered: Condvar::new(),
            client: Client::load(spec, settings)?,
        })
    }

    /// The cached items, then those of one request for the other keys.
    pub fn ask(&self, keys: &[String]) -> Result<Reply, String> {
        let mut state = self.state.lock();
        let is_awaited = |state: &mut State| keys.iter().any(|key| state.in_flight.contains(key));
        self.answered
            .wait_while_for(&mut state, is_awaited, self.client.timeout);

        let (mut items, mut idempotent, mut missing) = (Vec::new(), true, Vec::new());
        for key in keys {
            match state.cache.get(key, Instant::now()) {
                Some((item, was_idempotent)) => {
                    items.push(item);
                    idempotent &= was_idempotent;
                }
                None => missing.push(key.clone()),
            }
        }
        let mut reply = Reply {
            status: 0,
            response: Response::default(),
        };
        if !missing.is_empty() {
            reply = self.fetch(&mut state, &missing)?;
            idempotent &= reply.response.idempotent;
            items.append(&mut reply.response.items);
        }
        reply.response.items = items;
        reply.response.idempotent = idempotent;
        Ok(reply)
    }

    fn fetch(&self, state: &mut MutexGuard<State>, keys: &[String]) -> Result<Reply, String> {
        let started = Instant::now();
        match &mut state.outage {
            Some(outage) if started < outage.retry_at => return Err(outage.cause.clone()),
            // One thread finds out whether it is back.
            Some(outage) => outage.retry_at = started + self.client.timeout,
            None => {}
        }
        if self.is_cached {
            state.in_flight.extend(keys.iter().cloned());
        }
        let sent = MutexGuard::unlocked(state, || self.client.send(keys));
        for key in keys {
            state.in_flight.remove(key);
        }
        self.answered.notify_all();

        let (now, cost) = (Instant::now(), started.elapsed());
        let outage = |cause: &String| Outage {
            cause: cause.clone(),
            retry_at: now + (cost * PAUSE_FACTOR).max(LEAST_PAUSE),
        };
        state.outage = sent.as_ref().err().map(outage);
        let mut reply = sent?;
        if let Some(problem) = reply.problem() {
            // Cached items will join it, and would hide that it was empty.
            if reply.response.system_error.is_empty() {
                reply.response.system_error.clone_from(&problem);
            }
            // A quick refusal may concern just these keys. A slow one is a timeout further on.
            state.outage = (cost >= LEAST_PAUSE).then(|| outage(&problem));
        } else {
            for item in &reply.response.items {
                state.cache.put(item, reply.response.idempotent, now);
            }
        }
        Ok(reply)
    }
}
