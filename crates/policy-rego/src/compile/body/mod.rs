//! Orders the steps of a body, checks that they are safe and well typed, and writes them out.
//!
//! regorus reorders statements too. It leaves tests and `variable := expression` where they are,
//! unless the expression is a literal, so a body is written with those alone.

mod lines;
mod safety;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    mem,
};

use super::{
    Operation,
    catalog::Catalog,
    expression::{Expression, Form, INVENTORY, Writer, bracket, join},
    input_key,
};
use crate::{
    Error, Location,
    builtins::{self, Builtin, internal},
    error::Result,
    meter,
    steps::{Action, Body, Computation, Operand, Override, Root, Step, Variable},
    value::{Kinds, Shape},
};

/// Ordering is quadratic, here and in regorus.
const MAX_STEPS: usize = 10_000;

/// The text of a body, without its braces, and of its outputs.
pub struct Written {
    pub statements: String,
    pub outputs: Vec<String>,
}

#[derive(Default)]
struct Lines {
    text: String,
    statements: usize,
    /// If the last statement assigns a function's result: the variable, where the statement starts,
    /// and its form with an output argument.
    last_call: Option<(String, usize, String)>,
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

    /// Also leaves the steps in the order in which they were written.
    pub fn write(&mut self, body: &mut Body) -> Result<Written> {
        if body.steps.len() > MAX_STEPS {
            return Err(Error::compile(body.at, "the body is too long"));
        }
        self.writer.at = body.at;
        self.tick(None);
        let own = body.variables(false);
        let mut waiting = mem::take(&mut body.steps);
        while !waiting.is_empty() {
            let count = waiting.len();
            let mut rest = VecDeque::from(mem::take(&mut waiting));
            while let Some(mut step) = rest.pop_front() {
                if !self.is_ready(&step, &own) {
                    waiting.push(step);
                    continue;
                }
                if step.calls_function() && !self.writer.prints {
                    self.filters_first(&mut rest, &own, &mut body.steps)?;
                }
                self.step(&mut step)?;
                body.steps.push(step);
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
        // That form takes half as many of regorus's 64 levels, but only what reads it waits for it.
        if let Some((name, start, compact)) = self.lines.last_call.take()
            && outputs == [name]
        {
            self.lines.text.replace_range(start.., &compact);
        }
        if self.lines.statements == 0 {
            self.line("true");
        }
        let bytes = self.lines.bytes + meter::NODE;
        let (name, tick) = (
            self.fresh(),
            self.writer.site(Operation::Tick { bytes, arity: 0 }, &[]),
        );
        self.lines.text += &format!("\n;{name} := {tick}\n");
        Ok(Written {
            statements: mem::take(&mut self.lines).text,
            outputs,
        })
    }

    /// Writes the cheap steps that can already run: if one fails, a costly call is saved.
    fn filters_first(
        &mut self,
        rest: &mut VecDeque<Step>,
        own: &BTreeSet<Variable>,
        written: &mut Vec<Step>,
    ) -> Result<()> {
        let count = rest.len();
        for mut step in mem::take(rest) {
            if step.is_cheap() && self.is_ready(&step, own) {
                self.step(&mut step)?;
                written.push(step);
            } else {
                rest.push_back(step)
            }
        }
        if rest.len() < count {
            self.flush();
        }
        Ok(())
    }

    fn step(&mut self, step: &mut Step) -> Result<()> {
        self.writer.at = step.at;
        if !step.overrides.is_empty() {
            self.flush();
            self.suffix = step.overrides.iter().map(|with| self.with(with)).collect();
        }
        match &mut step.action {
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

    fn not(&mut self, steps: &mut [Step], result: &Operand) -> Result<()> {
        self.flush();
        for step in steps {
            if let Action::Compute(temporary, computation) = &mut step.action {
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

    fn compute(&mut self, computation: &mut Computation) -> Result<Expression> {
        let input = |key: &str| Form::Path("input".into(), vec![Expression::constant(key.into())]);
        Ok(match computation {
            Computation::Load(root) => {
                let form = match root {
                    Root::Input => input(input_key::INPUT),
                    Root::Inventory if self.writer.inventory_in_input => {
                        input(input_key::INVENTORY)
                    }
                    Root::Inventory => Form::Path(INVENTORY.into(), Vec::new()),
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
        // OPA checks this for a statement (`eq`), but not for a nested `==` (`equal`).
        if builtin.name == "eq" {
            self.check_comparable(&operands[0], &operands[1])?;
        }
        for (position, operand) in operands.iter().enumerate() {
            let wanted = builtin.parameters[position];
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

    fn check_comparable(&self, a: &Expression, b: &Expression) -> Result<()> {
        if a.kinds.overlaps(b.kinds) {
            return Ok(());
        }
        let problem = format!("type error: {} and {} are never equal", a.kinds, b.kinds);
        Err(Error::compile(self.writer.at, problem))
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

    fn comprehension(&mut self, shape: Shape, body: &mut Body) -> Result<Expression> {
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
                let equal = self.builtin(builtins::known("eq"), &operands)?;
                self.test(&equal);
            }
        }
        Ok(())
    }
}
