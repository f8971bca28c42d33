//! Orders the steps of a body, checks that they are safe and well typed, and writes them out.
//!
//! regorus runs assignments in the alphabetical order of their variables, and each test as soon
//! as its variables are bound. So the variables are numbered in the order that OPA would use.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
};

use regorus::Value;

use super::{
    METERED, Operation,
    catalog::Catalog,
    expression::{Expression, Form, Writer, bracket, join},
    input_key, origin,
    steps::{Action, Body, Computation, Operand, Override, Root, Step, Variable},
};
use crate::{
    Error, Location,
    builtins::{self, Builtin, Kinds, internal},
    error::Result,
    meter,
    syntax::Shape,
};

/// Ordering is quadratic, here and in regorus.
const MAX_STEPS: usize = 10_000;
/// regorus allows 64 levels in all, across calls, so deeper expressions get a variable.
const MAX_DEPTH: usize = 2;

/// The text of a body, without its braces, and of its outputs.
pub struct Written {
    pub statements: String,
    pub outputs: Vec<String>,
}

#[derive(Default)]
struct Lines {
    text: String,
    has_statement: bool,
    /// Roughly what one pass through them allocates.
    bytes: u64,
}

pub struct BodyWriter<'a, 'w> {
    writer: &'a mut Writer<'w>,
    names: &'a [String],
    bound: HashMap<Variable, Expression>,
    /// Temporaries not yet written. Most end up inside the expression that reads them.
    pending: BTreeMap<Variable, (Location, Expression)>,
    lines: Lines,
    /// The `with` clauses of the current step.
    suffix: String,
    variables: usize,
}

impl<'a, 'w> BodyWriter<'a, 'w> {
    pub fn new(writer: &'a mut Writer<'w>, names: &'a [String]) -> Self {
        let (bound, pending, lines, suffix) = Default::default();
        Self {
            writer,
            names,
            bound,
            pending,
            lines,
            suffix,
            variables: 0,
        }
    }

    pub fn write(&mut self, body: &Body) -> Result<Written> {
        if body.steps.len() > MAX_STEPS {
            return Err(Error::compile(body.at, "the body is too long"));
        }
        self.writer.at = body.at;
        self.tick(None);
        let own = body.variables(false);
        let mut waiting: Vec<&Step> = body.steps.iter().collect();
        while !waiting.is_empty() {
            let count = waiting.len();
            for step in mem::take(&mut waiting) {
                if self.is_ready(step, &own) {
                    self.step(step)?
                } else {
                    waiting.push(step)
                }
            }
            if waiting.len() == count {
                return Err(self.unsafe_step(&waiting, &own));
            }
        }

        self.writer.at = body.at;
        let mut outputs = Vec::new();
        for output in &body.outputs {
            if !self.is_ground(output) {
                let mut variables = BTreeSet::new();
                output.variables(&mut variables);
                return Err(self.unsafe_variable(variables, body.at));
            }
            // An undefined output would make regorus drop the results that it already has.
            let output = self.take(output);
            let output = self.hold(output);
            let text = self.writer.text(&output);
            outputs.push(text);
        }
        self.flush();
        if !self.lines.has_statement {
            self.line("true");
        }
        let bytes = self.lines.bytes + meter::NODE;
        let (name, tick) = (
            self.fresh(),
            self.writer.site(Operation::Tick { bytes, arity: 0 }, &[]),
        );
        self.lines.text += &format!("\n{METERED};{name} := {tick}\n");
        Ok(Written {
            statements: mem::take(&mut self.lines).text,
            outputs,
        })
    }

    fn unsafe_step(&self, waiting: &[&Step], own: &BTreeSet<Variable>) -> Error {
        let unbound = |step: &Step| {
            let mut variables = BTreeSet::new();
            step.variables(true, &mut variables);
            variables
                .retain(|variable| own.contains(variable) && !self.bound.contains_key(variable));
            variables
        };
        let culprit = waiting
            .iter()
            .find(|step| !unbound(step).is_empty())
            .unwrap_or(&waiting[0]);
        self.unsafe_variable(unbound(culprit), culprit.at)
    }

    fn unsafe_variable(&self, candidates: BTreeSet<Variable>, at: Location) -> Error {
        let unbound = candidates
            .into_iter()
            .filter(|variable| !self.bound.contains_key(variable));
        let name = unbound
            .map(|variable| self.names[variable].as_str())
            .find(|name| !name.is_empty());
        Error::compile(
            at,
            format!(
                "var {} is unsafe: nothing gives it a value",
                name.unwrap_or("_")
            ),
        )
    }

    fn is_ground(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Constant(_) => true,
            Operand::Variable(variable) | Operand::Temporary(variable) => {
                self.bound.contains_key(variable) || self.pending.contains_key(variable)
            }
            Operand::Collection(_, items) => items.iter().all(|item| self.is_ground(item)),
        }
    }

    /// Whether matching it against a value would leave none of it unbound.
    fn is_pattern(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Variable(_) => true,
            Operand::Collection(Shape::Array, items) => {
                items.iter().all(|item| self.is_pattern(item))
            }
            Operand::Collection(Shape::Object, items) => items
                .chunks(2)
                .all(|pair| self.is_ground(&pair[0]) && self.is_pattern(&pair[1])),
            _ => self.is_ground(operand),
        }
    }

    fn is_ready(&mut self, step: &Step, own: &BTreeSet<Variable>) -> bool {
        if !step
            .overrides
            .iter()
            .all(|with| self.is_ground(&with.value))
        {
            return false;
        }
        match &step.action {
            Action::Test(operand) => self.is_ground(operand),
            Action::Unify(a, b) => {
                (self.is_ground(a) && self.is_pattern(b))
                    || (self.is_ground(b) && self.is_pattern(a))
            }
            Action::Not(steps, result) => {
                // Its steps feed each other, so for this check their results count as known.
                let inner = steps.iter().filter_map(|step| match step.action {
                    Action::Compute(temporary, _) => Some(temporary),
                    _ => None,
                });
                self.bound.extend(
                    inner
                        .clone()
                        .map(|t| (t, Expression::constant(Value::Null))),
                );
                let ready =
                    steps.iter().all(|step| self.is_ready(step, own)) && self.is_ground(result);
                for temporary in inner {
                    self.bound.remove(&temporary);
                }
                ready
            }
            Action::Compute(_, computation) => match computation {
                Computation::Load(_) => true,
                Computation::Hold(operand) => self.is_ground(operand),
                Computation::Index {
                    base,
                    key,
                    may_bind,
                } => {
                    self.is_ground(base)
                        && if *may_bind {
                            self.is_pattern(key)
                        } else {
                            self.is_ground(key)
                        }
                }
                Computation::Builtin(_, operands) | Computation::Function(_, operands) => {
                    operands.iter().all(|operand| self.is_ground(operand))
                }
                Computation::Comprehension(_, body) => body
                    .variables(true)
                    .intersection(own)
                    .all(|shared| self.bound.contains_key(shared)),
            },
        }
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        self.writer.at = step.at;
        if !step.overrides.is_empty() {
            self.flush();
            self.suffix = step.overrides.iter().map(|with| self.with(with)).collect();
        }
        match &step.action {
            Action::Compute(result, computation) => {
                let expression = self.compute(computation)?;
                if matches!(expression.form, Form::Variable(_)) {
                    self.bound.insert(*result, expression);
                } else {
                    self.pending.insert(*result, (step.at, expression));
                }
            }
            Action::Unify(a, b) => {
                let (pattern, value) = if self.is_ground(b) { (a, b) } else { (b, a) };
                let value = self.take_as_is(value);
                self.unify(pattern, value)?;
            }
            Action::Test(operand) => {
                let test = self.take_as_is(operand);
                self.test(&test);
            }
            Action::Not(steps, result) => self.not(steps, result)?,
        }
        if !step.overrides.is_empty() {
            self.flush();
            self.suffix.clear();
        }
        Ok(())
    }

    fn not(&mut self, steps: &[Step], result: &Operand) -> Result<()> {
        self.flush();
        for step in steps {
            if let Action::Compute(temporary, computation) = &step.action {
                // Not pending: nothing may write a part of it outside the negation.
                let expression = self.compute(computation)?;
                self.bound.insert(
                    *temporary,
                    Expression {
                        depth: 0,
                        ..expression
                    },
                );
            }
        }
        let test = self.take_as_is(result);
        let text = self.writer.statement(&test);
        self.line(&format!("not {text}"));
        Ok(())
    }

    fn with(&mut self, with: &Override) -> String {
        let root = match with.root {
            Root::Rule(group) => format!("data.p.{}", Catalog::core_name(group)),
            Root::Inventory => format!("input.{}", input_key::INVENTORY),
            _ => format!("input.{}", input_key::INPUT),
        };
        let quoted = |key: &String| {
            serde_json::Value::from(key.as_str())
                .to_string()
                .replace('#', "\\u0023")
        };
        let path: String = with
            .path
            .iter()
            .map(|key| format!("[{}]", quoted(key)))
            .collect();
        let value = self.take(&with.value);
        format!(" with {root}{path} as {}", self.writer.text(&value))
    }

    fn compute(&mut self, computation: &Computation) -> Result<Expression> {
        let input = |key: &str| Form::Path("input".into(), vec![Expression::constant(key.into())]);
        Ok(match computation {
            Computation::Load(root) => {
                let form = match root {
                    Root::Input => input(input_key::INPUT),
                    Root::Inventory => input(input_key::INVENTORY),
                    Root::Rule(group) => Form::Path(Catalog::core_name(*group), Vec::new()),
                    Root::Parameter(index) => Form::Variable(format!("p{index}")),
                };
                Expression::new(form, Kinds::ANY)
            }
            Computation::Hold(operand) => {
                let value = self.take(operand);
                self.hold(value)
            }
            Computation::Index { base, key, .. } if self.is_ground(key) => {
                let (base, key) = (self.take(base), self.take(key));
                self.index(base, key)
            }
            Computation::Index { base, key, .. } => self.iterate(base, key)?,
            Computation::Builtin(builtin, operands) => {
                let operands = self.take_all(operands);
                self.builtin(builtin, &operands)?
            }
            Computation::Function(group, operands) => {
                let operands = self.take_all(operands);
                self.writer.function(&Catalog::core_name(*group), &operands)
            }
            Computation::Comprehension(shape, body) => self.comprehension(*shape, body)?,
        })
    }

    fn builtin(
        &mut self,
        builtin: &'static Builtin,
        operands: &[Expression],
    ) -> Result<Expression> {
        for (position, operand) in operands.iter().enumerate() {
            let wanted = builtin.parameter(position);
            if !operand.kinds.overlaps(wanted) {
                let (name, position, given) = (builtin.name, position + 1, operand.kinds);
                let problem = format!(
                    "type error: argument {position} of {name} must be {wanted}, not {given}"
                );
                return Err(Error::compile(self.writer.at, problem));
            }
        }
        Ok(self.writer.builtin(builtin, operands))
    }

    fn index(&mut self, base: Expression, key: Expression) -> Expression {
        match base.form {
            Form::Path(root, keys) => self.writer.index(root, keys, key),
            _ => {
                let root = self.variable(base);
                self.writer.index(root, Vec::new(), key)
            }
        }
    }

    fn iterate(&mut self, base: &Operand, key: &Operand) -> Result<Expression> {
        let base = self.take(base);
        let written = match &base.form {
            Form::Path(root, keys) => self.writer.written_path(root, keys),
            _ => None,
        };
        let collection = written.unwrap_or_else(|| self.variable(base));
        self.flush();
        let ignored = matches!(key, Operand::Variable(variable) if self.names[*variable] == "_");
        let key_name = if ignored { "_".into() } else { self.fresh() };
        let element = self.fresh();
        self.line(&format!("{element} := {collection}[{key_name}]"));
        self.tick(Some(&element));
        self.unify(key, Expression::new(Form::Variable(key_name), Kinds::ANY))?;
        Ok(Expression::new(Form::Variable(element), Kinds::ANY))
    }

    fn comprehension(&mut self, shape: Shape, body: &Body) -> Result<Expression> {
        self.flush();
        let outer = (
            self.bound.clone(),
            mem::take(&mut self.lines),
            mem::take(&mut self.suffix),
        );
        let Written {
            statements,
            outputs,
        } = self.write(body)?;
        (self.bound, self.lines, self.suffix) = outer;
        let text = bracket(shape, &format!("{} |{statements}", join(shape, &outputs)));
        let result = self.hold(Expression::new(Form::Other(text), Kinds::of_shape(shape)));
        if !body
            .outputs
            .iter()
            .all(|output| matches!(output, Operand::Constant(_)))
        {
            let weighed = self
                .writer
                .builtin(&internal::WEIGH, std::slice::from_ref(&result));
            self.test(&weighed);
        }
        Ok(result)
    }

    fn unify(&mut self, pattern: &Operand, value: Expression) -> Result<()> {
        match pattern {
            Operand::Variable(variable) if !self.is_ground(pattern) => {
                let value = self.hold(value);
                self.bound.insert(*variable, value);
            }
            Operand::Collection(shape, items) if !self.is_ground(pattern) => {
                let value = self.hold(value);
                let (check, length) = match shape {
                    Shape::Object => (&internal::IS_OBJECT_OF, items.len() / 2),
                    _ => (&internal::IS_ARRAY_OF, items.len()),
                };
                let fits = self
                    .writer
                    .builtin(check, &[value.clone(), Expression::constant(length.into())]);
                self.test(&fits);
                for position in 0..length {
                    let (key, item) = match shape {
                        Shape::Object => {
                            (self.take(&items[2 * position]), &items[2 * position + 1])
                        }
                        _ => (Expression::constant(position.into()), &items[position]),
                    };
                    let part = self.index(value.clone(), key);
                    self.unify(item, part)?;
                }
            }
            _ => {
                let operands = [self.take(pattern), self.shallow(value)];
                let equal = self.builtin(builtins::known("equal"), &operands)?;
                self.test(&equal);
            }
        }
        Ok(())
    }

    fn take_all(&mut self, operands: &[Operand]) -> Vec<Expression> {
        operands.iter().map(|operand| self.take(operand)).collect()
    }

    /// The expression for a ground operand, fit to be part of a larger one.
    fn take(&mut self, operand: &Operand) -> Expression {
        let expression = self.take_as_is(operand);
        let negated = matches!(operand, Operand::Temporary(t) if self.bound.contains_key(t));
        if negated {
            expression
        } else {
            self.shallow(expression)
        }
    }

    fn shallow(&mut self, expression: Expression) -> Expression {
        let is_deep = expression.depth > MAX_DEPTH || matches!(expression.form, Form::OpenCall(_));
        if is_deep {
            self.hold(expression)
        } else {
            expression
        }
    }

    fn take_as_is(&mut self, operand: &Operand) -> Expression {
        match operand {
            Operand::Constant(value) => Expression::constant(value.clone()),
            Operand::Variable(variable) | Operand::Temporary(variable) => self
                .pending
                .remove(variable)
                .map_or_else(|| self.bound[variable].clone(), |(_, value)| value),
            Operand::Collection(shape, items) => {
                let items = self.take_all(items);
                self.lines.bytes += 2 * meter::NODE * (items.len() as u64 + 1);
                self.writer.collection(*shape, &items)
            }
        }
    }

    /// Evaluates an expression now, giving one that can be read any number of times.
    fn hold(&mut self, expression: Expression) -> Expression {
        if expression.as_constant().is_some() {
            return expression;
        }
        let kinds = expression.kinds;
        Expression::new(Form::Variable(self.variable(expression)), kinds)
    }

    fn variable(&mut self, expression: Expression) -> String {
        if let Form::Variable(name) = expression.form {
            return name;
        }
        let name = self.fresh();
        let statement = match &expression.form {
            // This form takes half as many of regorus's 64 levels.
            Form::OpenCall(call) => format!("{call}, {name})"),
            _ => format!("{name} := {}", self.writer.text(&expression)),
        };
        self.line(&statement);
        name
    }

    /// Writes the pending temporaries, before something that would repeat or negate them.
    fn flush(&mut self) {
        let at = self.writer.at;
        for (temporary, (origin, expression)) in mem::take(&mut self.pending) {
            self.writer.at = origin;
            let held = self.hold(expression);
            self.bound.insert(temporary, held);
        }
        self.writer.at = at;
    }

    fn fresh(&mut self) -> String {
        self.variables += 1;
        format!("v{:05}", self.variables)
    }

    fn test(&mut self, expression: &Expression) {
        if expression
            .as_constant()
            .is_none_or(|value| *value == Value::Bool(false))
        {
            let text = self.writer.statement(expression);
            self.line(&text);
        }
    }

    fn line(&mut self, statement: &str) {
        let separator = if self.lines.has_statement { ";" } else { "" };
        self.lines.text += &format!(
            "{}{separator}{statement}{}",
            origin(self.writer.at),
            self.suffix
        );
        self.lines.has_statement = true;
    }

    /// Reports to the meter at the start of a body, or for each `element` of a loop.
    fn tick(&mut self, element: Option<&String>) {
        let arguments = Vec::from_iter(element.cloned());
        let tick = self.writer.site(
            Operation::Tick {
                bytes: 0,
                arity: arguments.len() as u8,
            },
            &arguments,
        );
        self.lines.text += &match element {
            Some(_) => format!("\n{METERED};{tick}"),
            None => format!("\n{METERED}{tick};"),
        };
    }
}
