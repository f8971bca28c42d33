//! Turns operands into expressions, and expressions into statements.

use std::mem;

use regorus::Value;

use super::BodyWriter;
use crate::{
    compile::{
        Operation,
        core::origin,
        expression::{Expression, Form},
    },
    meter,
    steps::Operand,
};

/// regorus allows 64 levels in all, across calls, so deeper expressions get a variable.
const MAX_DEPTH: usize = 2;
/// A long body reports to the meter after this many statements, as each may compare large values.
const TICK_INTERVAL: usize = 32;

impl BodyWriter<'_, '_> {
    pub(super) fn take_all(&mut self, operands: &[Operand]) -> Vec<Expression> {
        operands.iter().map(|operand| self.take(operand)).collect()
    }

    /// The expression for a ground operand, fit to be part of a larger one.
    pub(super) fn take(&mut self, operand: &Operand) -> Expression {
        let expression = self.take_as_is(operand);
        let negated = matches!(operand, Operand::Temporary(t) if self.bound.contains_key(t));
        if negated {
            expression
        } else {
            self.shallow(expression)
        }
    }

    pub(super) fn shallow(&mut self, expression: Expression) -> Expression {
        let is_deep = expression.depth > MAX_DEPTH || matches!(expression.form, Form::OpenCall(_));
        if is_deep {
            self.hold(expression)
        } else {
            expression
        }
    }

    pub(super) fn take_as_is(&mut self, operand: &Operand) -> Expression {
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
    pub(super) fn hold(&mut self, expression: Expression) -> Expression {
        if expression.as_constant().is_some() {
            return expression;
        }
        let kinds = expression.kinds;
        Expression::new(Form::Variable(self.variable(expression)), kinds)
    }

    pub(super) fn variable(&mut self, expression: Expression) -> String {
        if let Form::Variable(name) = expression.form {
            return name;
        }
        let name = self.fresh();
        let text = match &expression.form {
            Form::Collection(text, _) => self.writer.weighed(text),
            _ => self.writer.text(&expression),
        };
        let statement = format!("{name} := {text}");
        self.line(&statement);
        if let (Form::OpenCall(call), "") = (expression.form, self.suffix.as_str()) {
            let start = self.lines.text.len() - statement.len();
            self.lines.last_call = Some((name.clone(), start, format!("{call}, {name})")));
        }
        name
    }

    /// Writes the pending temporaries, before something that would repeat or negate them.
    pub(super) fn flush(&mut self) {
        let at = self.writer.at;
        for (temporary, (origin, expression)) in mem::take(&mut self.pending) {
            self.writer.at = origin;
            let held = self.hold(expression);
            self.bound.insert(temporary, held);
        }
        self.writer.at = at;
    }

    pub(super) fn fresh(&mut self) -> String {
        self.variables += 1;
        format!("v{}", self.variables)
    }

    pub(super) fn test(&mut self, expression: &Expression) {
        if expression
            .as_constant()
            .is_none_or(|value| *value == Value::Bool(false))
        {
            let text = self.writer.statement(expression);
            self.line(&text);
        }
    }

    pub(super) fn line(&mut self, statement: &str) {
        let separator = if self.lines.statements > 0 { ";" } else { "" };
        self.lines.statements += 1;
        if self.lines.statements.is_multiple_of(TICK_INTERVAL) {
            let (bytes, arity) = (0, 0);
            let tick = self.writer.site(Operation::Tick { bytes, arity }, &[]);
            self.lines.text += &format!("\n;{tick}");
        }
        self.lines.text += &format!(
            "{}{separator}{statement}{}",
            origin(self.writer.at),
            self.suffix
        );
        self.lines.last_call = None;
    }

    /// Reports to the meter at the start of a body, or for each `element` of a loop.
    pub(super) fn tick(&mut self, element: Option<&String>) {
        let arguments = Vec::from_iter(element.cloned());
        let tick = self.writer.site(
            Operation::Tick {
                bytes: 0,
                arity: arguments.len() as u8,
            },
            &arguments,
        );
        self.lines.text += &match element {
            Some(_) => format!("\n;{tick}"),
            None => format!("\n{tick};"),
        };
    }
}
