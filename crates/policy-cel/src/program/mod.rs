//! A policy's expressions, and the rules that turn their results into violations.

mod kyverno;
mod spec;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use bumpalo::Bump;
use policy_reads::{Facts, ReadSet};
use serde_json::Value as Json;

use crate::budget::Budget;
use crate::dialect::Dialect;
use crate::error::describe_panic;
use crate::eval::Machine;
use crate::expression::{Expression, Variable};
use crate::fault::{Fault, Limit};
use crate::parse::{self, Role};
use crate::reads::Reader;
use crate::source::{Entry, Source};
use crate::value::Value;
use crate::{Error, Params, Review};

const MAX_MESSAGE_BYTES: usize = 5 * 1024;
const OUT_OF_BUDGET: &str =
    "validation failed due to running out of cost budget, no further validation rules will be run";
const CANCELLED: &str = "operation cancelled: actual cost limit exceeded";
/// A thread keeps an arena up to this size for its next evaluation.
const MAX_KEPT_ARENA_BYTES: usize = 256 << 10;

thread_local! {
    static ARENA: Cell<Bump> = Cell::default();
}

/// What one policy makes of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The violations. Under `failurePolicy: Fail`, an expression that fails is one too.
    pub messages: Vec<String>,
    /// The messages of the expressions that failed, whatever the failure policy.
    pub failures: Vec<String>,
    /// Set when a limit or an internal fault stopped the evaluation, whatever the failure policy.
    pub error: Option<Error>,
    /// Whether a match condition or an exception kept the validations from running.
    pub is_skipped: bool,
    /// The failures of audit annotations, on which the API server denies whatever the binding says.
    pub denials: Vec<String>,
    /// The field of the parameter object that caused one of the failures, and the cause.
    pub params_fault: Option<(String, String)>,
}

impl Outcome {
    fn skipped() -> Self {
        Self {
            is_skipped: true,
            ..Self::default()
        }
    }
}

/// A compiled policy, which any number of threads can evaluate at once.
pub struct Program {
    dialect: Dialect,
    variables: Vec<Variable>,
    conditions: Vec<Expression>,
    validations: Vec<Validation>,
    annotations: Vec<Expression>,
    exceptions: Vec<Exception>,
    ignore_errors: bool,
    time_limit: Duration,
    compile_errors: Vec<Error>,
    warnings: Vec<String>,
}

struct Validation {
    predicate: Expression,
    message_expression: Option<Expression>,
    fallback_message: String,
}

/// One of Kyverno's PolicyExceptions. Without images and values it lifts the whole policy.
struct Exception {
    name: String,
    conditions: Vec<Expression>,
    images: Vec<Json>,
    values: Vec<Json>,
}

/// A limit that ended an evaluation, and the violations that this is under `failurePolicy: Fail`.
struct Stop {
    limit: Limit,
    messages: Vec<String>,
}

/// A predicate's truth, or the message of the violation that its failure is.
type Verdict = Result<bool, String>;

impl Program {
    /// Compiles the `source` of a template's `K8sNativeValidation` code. Each evaluation may use
    /// `time_limit` of CPU time.
    ///
    /// # Errors
    /// Only for what makes Gatekeeper refuse the template. An expression that does not compile
    /// is not among that: see [`Self::compile_errors`].
    pub fn compile(source: &Json, time_limit: Duration) -> Result<Self, Error> {
        Ok(Self::of_source(
            Source::read(source)?,
            Dialect::Gatekeeper,
            time_limit,
        ))
    }

    fn of_source(source: Source, dialect: Dialect, time_limit: Duration) -> Self {
        let compile = |entry: &Entry, role, variables: &[Variable]| {
            let (key, text) = match role {
                Role::Message => ("messageExpression", entry.message_expression),
                _ => ("expression", entry.expression),
            };
            parse::compile(
                format!("{}.{key}", entry.path),
                text,
                role,
                variables,
                &dialect,
            )
        };
        let mut variables = Vec::new();
        for entry in &source.variables {
            let expression = compile(entry, Role::Variable, &variables);
            let name = entry.name.to_owned();
            variables.push(Variable { name, expression });
        }
        let predicate = |entry: &Entry| compile(entry, Role::Predicate, &variables);
        let validation = |(index, entry): (usize, &Entry)| Validation {
            predicate: predicate(entry),
            message_expression: (!entry.message_expression.is_empty())
                .then(|| compile(entry, Role::Message, &variables)),
            fallback_message: match entry.message.trim() {
                "" if dialect.is_kyverno() => {
                    format!("CEL expression validation failed at index {index}")
                }
                "" => format!("failed expression: {}", entry.expression.trim()),
                message => message.to_owned(),
            },
        };
        // Only Gatekeeper's conditions can read the variables.
        let visible = if dialect == Dialect::Gatekeeper {
            &variables[..]
        } else {
            &[]
        };
        let condition = |entry: &Entry| compile(entry, Role::Predicate, visible);
        let conditions: Vec<_> = source.conditions.iter().map(condition).collect();
        let annotation = |Entry {
                              path, expression, ..
                          }: &Entry| {
            let field = format!("{path}.valueExpression");
            parse::compile(field, expression, Role::Variable, &variables, &dialect)
        };
        let annotations = source.annotations.iter().map(annotation).collect();
        let validations: Vec<_> = source
            .validations
            .iter()
            .enumerate()
            .map(validation)
            .collect();

        let compile_errors = (variables.iter().map(|variable| &variable.expression))
            .chain(&conditions)
            .chain(validations.iter().map(|validation| &validation.predicate))
            .filter_map(Expression::compile_error)
            .collect();
        let mut warnings = source.warnings;
        warnings.extend(validations.iter().filter_map(|validation| {
            let error = validation.message_expression.as_ref()?.compile_error()?;
            Some(format!("{error}; the plain message is used instead"))
        }));
        Self {
            dialect,
            annotations,
            exceptions: Vec::new(),
            variables,
            conditions,
            validations,
            ignore_errors: source.ignore_errors,
            time_limit,
            compile_errors,
            warnings,
        }
    }

    /// The variables, conditions and validations that do not compile. Each fails when evaluated.
    pub fn compile_errors(&self) -> &[Error] {
        &self.compile_errors
    }

    /// Oddities that do no harm, such as an ignored field.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What the template can read under one constraint, of reviews of which the `facts` are true.
    pub fn reads(&self, params: &Params, facts: &Facts) -> ReadSet {
        let analyse = |folds| self.analyse(Reader::new(&self.variables, params, facts, folds));
        let mut read_set = analyse(true);
        // A validation that can only fail with an error still fires. Only constraints are warned of.
        if self.dialect == Dialect::Gatekeeper
            && read_set.live_rules != Some(self.validations.len())
        {
            read_set.live_rules = analyse(false).live_rules;
        }
        read_set
    }

    fn analyse(&self, mut reader: Reader) -> ReadSet {
        let (mut applies, mut live) = (true, 0);
        for condition in &self.conditions {
            applies &= !reader.expression(condition).is(false);
        }
        for validation in &self.validations {
            let always_holds = reader.expression(&validation.predicate).is(true);
            live += usize::from(applies && !always_holds);
            if let Some(message) = &validation.message_expression {
                reader.message(message);
            }
        }
        let conditions = self.exceptions.iter().flat_map(|it| &it.conditions);
        for expression in self.annotations.iter().chain(conditions) {
            reader.expression(expression);
        }
        reader.finish(live)
    }

    /// Evaluates one constraint on one object.
    pub fn evaluate(&self, review: &Review, params: &Params) -> Outcome {
        let mut arena = ARENA.take();
        let attempt = AssertUnwindSafe(|| {
            let budget = Budget::new(&arena, self.time_limit);
            let mut machine = Machine::new(budget, review, params, &self.variables);
            let finished = match self.dialect.is_kyverno() {
                true => self.first_violation(&mut machine, review.objects),
                false => self.violations(&mut machine),
            };
            let mut outcome = finished.unwrap_or_else(|stop| self.stopped(&machine, stop));
            // A false condition makes up for the failures of the others.
            outcome.params_fault = machine
                .params_failure
                .take()
                .filter(|_| !outcome.is_skipped);
            outcome
        });
        let outcome = panic::catch_unwind(attempt).unwrap_or_else(|payload| {
            let cause = describe_panic(&*payload);
            self.failed(
                vec![cause.clone()],
                Some(Error::new("validations", None, &cause)),
            )
        });
        if arena.allocated_bytes() <= MAX_KEPT_ARENA_BYTES {
            arena.reset();
            ARENA.set(arena);
        }
        outcome
    }

    /// Gatekeeper words running out of budget differently at each stage, so each makes its own
    /// [`Stop`].
    fn violations<'a>(&'a self, machine: &mut Machine<'a>) -> Result<Outcome, Stop> {
        let is_admission = self.dialect != Dialect::Gatekeeper;
        machine.hides_namespace = is_admission;
        if let Some(outcome) = self.unless_met(&self.conditions, machine)? {
            return Ok(outcome);
        }
        machine.hides_namespace = false;
        machine.budget.reset_cost();

        let mut outcome = Outcome::default();
        let in_message = |limit| Stop {
            limit,
            messages: vec![
                format!("failed messageExpression: {OUT_OF_BUDGET}");
                self.validations.len()
            ],
        };
        let Outcome {
            messages, failures, ..
        } = &mut outcome;
        for validation in &self.validations {
            let in_validation = |limit| match is_admission {
                true => cancelled(&validation.predicate, limit),
                false => Stop {
                    limit,
                    messages: vec![OUT_OF_BUDGET.into()],
                },
            };
            // The API server has this budget for each expression, and Gatekeeper for all.
            if is_admission {
                machine.budget.reset_cost();
            }
            match run_predicate(machine, &validation.predicate).map_err(in_validation)? {
                Ok(false) => messages.push(validation.message(machine).map_err(in_message)?.into()),
                Err(error) => {
                    messages.extend((!self.ignore_errors).then(|| error.clone()));
                    failures.push(error);
                }
                Ok(true) => {}
            }
        }
        let errors = self.annotation_errors(machine)?;
        outcome.failures.extend_from_slice(&errors);
        if !self.ignore_errors {
            outcome.denials = errors;
        }
        Ok(outcome)
    }

    /// The outcome of the whole evaluation, unless all the conditions hold.
    fn unless_met<'a>(
        &self,
        conditions: &'a [Expression],
        machine: &mut Machine<'a>,
    ) -> Result<Option<Outcome>, Stop> {
        let mut errors = Vec::new();
        for condition in conditions {
            match run_predicate(machine, condition).map_err(|limit| cancelled(condition, limit))? {
                Ok(false) => return Ok(Some(Outcome::skipped())),
                Err(error) if !errors.contains(&error) => errors.push(error),
                _ => {}
            }
        }
        Ok(match errors.len() {
            0 => None,
            1 => Some(self.failed(errors, None)),
            _ => Some(self.failed(vec![format!("[{}]", errors.join(", "))], None)),
        })
    }

    /// An audit publishes no annotation, but one that fails has an effect on admission.
    fn annotation_errors<'a>(&'a self, machine: &mut Machine<'a>) -> Result<Vec<String>, Stop> {
        let mut errors = Vec::new();
        for annotation in &self.annotations {
            machine.budget.reset_cost();
            let value = run(machine, annotation).map_err(|limit| cancelled(annotation, limit))?;
            errors.extend(value.err().map(|cause| failure(annotation, &cause)));
        }
        Ok(errors)
    }

    fn stopped(&self, machine: &Machine, Stop { limit, messages }: Stop) -> Outcome {
        let cause = limit.describe(self.time_limit);
        let error = match machine.stopped_in {
            Some(expression) => expression.error(machine.stopped_at, &cause),
            None => Error::new("validations", None, &cause),
        };
        self.failed(messages, Some(error))
    }

    fn failed(&self, failures: Vec<String>, error: Option<Error>) -> Outcome {
        let messages = failures.iter().filter(|_| !self.ignore_errors);
        Outcome {
            messages: messages.cloned().collect(),
            failures,
            error,
            ..Outcome::default()
        }
    }
}

fn failure(Expression { text, .. }: &Expression, cause: &str) -> String {
    format!("expression '{text}' resulted in error: {cause}")
}

fn cancelled(expression: &Expression, limit: Limit) -> Stop {
    Stop {
        limit,
        messages: vec![failure(expression, CANCELLED)],
    }
}

/// An expression's value, or the cause of its error as that may be shown.
fn run<'a>(
    machine: &mut Machine<'a>,
    expression: &'a Expression,
) -> Result<Result<Value<'a>, Rc<String>>, Limit> {
    let cause = match &expression.tree {
        Err(rejection) => expression.explain(rejection).into(),
        Ok(tree) => match machine.run(expression, tree) {
            Ok(value) => return Ok(Ok(value)),
            Err(Fault::Error(cause)) => cause,
            Err(Fault::Stopped(limit)) => return Err(limit),
        },
    };
    // An operator may have absorbed the error that the parameter caused.
    let fault = machine
        .params_fault
        .clone()
        .filter(|(_, own)| cause.ends_with(&**own));
    let cause = machine.without_secrets(cause, expression);
    if let Some((field, _)) = fault {
        machine.params_failure = Some((field, cause.to_string()));
    }
    // A cause can quote a long string, and each validation can repeat it.
    if let Err(Fault::Stopped(limit)) = machine.budget.reserve(cause.len()) {
        machine.stopped_in = Some(expression);
        return Err(limit);
    }
    Ok(Err(cause))
}

fn run_predicate<'a>(
    machine: &mut Machine<'a>,
    predicate: &'a Expression,
) -> Result<Verdict, Limit> {
    if let Err(rejection) = &predicate.tree {
        let cause = predicate.explain(rejection);
        return Ok(Err(format!("compilation error: {cause}")));
    }
    let cause = match run(machine, predicate)? {
        Ok(Value::Bool(truth)) => return Ok(Ok(truth)),
        Ok(other) => format!("must evaluate to bool but got {}", other.kind()).into(),
        Err(cause) => cause,
    };
    Ok(Err(failure(predicate, &cause)))
}

impl Validation {
    fn message<'a>(&'a self, machine: &mut Machine<'a>) -> Result<&'a str, Limit> {
        if let Some(expression) = &self.message_expression
            && let Ok(tree) = &expression.tree
        {
            let text = match machine.run(expression, tree) {
                Ok(Value::Str(text)) => text.trim(),
                Err(Fault::Stopped(limit)) => return Err(limit),
                _ => "",
            };
            if (1..=MAX_MESSAGE_BYTES).contains(&text.len()) && !text.contains('\n') {
                return Ok(text);
            }
        }
        Ok(&self.fallback_message)
    }
}
