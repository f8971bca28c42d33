//! Runs a rule of the core within the limits.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use regorus::Value;

use crate::{
    Error, Lens,
    compile::{Core, Goal, input_key},
    direct::Machine,
    interpreter::{Failure, Interpreter, Mode, stopped},
    memo::Memo,
    meter::{self, Stop},
};

/// How long an evaluation may run unmetered. It bounds what the interpreter can allocate unseen.
const FAST_SLICE: Duration = Duration::from_millis(100);

pub struct Runner {
    core: Arc<Core>,
    time_limit: Duration,
    /// For the direct evaluations.
    memo: Memo,
    fast: Option<Interpreter>,
    metered: Option<Interpreter>,
    /// The last evaluation outran the fast slice, so the next would probably waste it.
    slow: bool,
}

impl Runner {
    pub fn new(lens: &Lens) -> Self {
        Self {
            core: lens.core.clone(),
            time_limit: lens.time_limit,
            memo: Memo::default(),
            fast: None,
            metered: None,
            slow: false,
        }
    }

    /// Nearly every evaluation ends within the fast slice. One that does not starts again under
    /// the meter, which counts CPU time and so is not fooled by a throttled or frozen process.
    pub fn run(
        &mut self,
        goal: Goal,
        input: &Value,
        inventory_weight: u64,
    ) -> Result<Value, Error> {
        // A direct evaluation may be quick where a metered one is slow.
        if (!self.slow || self.core.plan.is_some())
            && let Some(ended) = self.run_unmetered(goal, input, inventory_weight)?
        {
            return Ok(ended);
        }
        let rule = self.core.rule(goal);
        let metered = loaded(&mut self.metered, &self.core, Mode::Metered)?;
        // The clock only backs the meter up, for slow code without loops or calls.
        let mut wall_limit = self.time_limit.max(FAST_SLICE);
        loop {
            wall_limit = wall_limit.saturating_mul(4);
            let started = meter::cpu_time();
            crate::outside::forget_prints();
            meter::start(inventory_weight, Some(self.time_limit));
            let result = metered.run(&rule, input, wall_limit);
            let used = meter::cpu_time().saturating_sub(started);
            self.slow = used > FAST_SLICE;
            match result {
                Ok(value) => return Ok(value),
                Err(Failure::Error(error)) => return Err(error),
                Err(Failure::Interrupted) if used >= self.time_limit => {
                    return Err(stopped(Stop::Time, meter::last_tick()));
                }
                Err(Failure::Interrupted) => {}
            }
        }
    }

    /// `None` if it needs the meter.
    fn run_unmetered(
        &mut self,
        goal: Goal,
        input: &Value,
        inventory_weight: u64,
    ) -> Result<Option<Value>, Error> {
        let slice = FAST_SLICE.min(self.time_limit);
        if let Some(plan) = &self.core.plan {
            meter::start(inventory_weight, None);
            let input = &input[input_key::INPUT];
            let machine = Machine::new(plan, input, &mut self.memo, Instant::now() + slice);
            return Ok(catch_unwind(AssertUnwindSafe(|| machine.run(goal))).unwrap_or(None));
        }
        let fast = loaded(&mut self.fast, &self.core, Mode::Fast)?;
        meter::start(inventory_weight, None);
        match fast.run(&self.core.rule(goal), input, slice) {
            Ok(value) => Ok(Some(value)),
            Err(Failure::Error(error)) if error.location.is_some() => Err(error),
            Err(_) => Ok(None),
        }
    }
}

fn loaded<'a>(
    slot: &'a mut Option<Interpreter>,
    core: &Arc<Core>,
    mode: Mode,
) -> Result<&'a mut Interpreter, Error> {
    match slot {
        Some(interpreter) => Ok(interpreter),
        None => Ok(slot.insert(Interpreter::load(core, mode)?)),
    }
}
