//! Statements into steps.

use std::{collections::BTreeSet, mem};

use regorus::Value;

use super::{
    catalog::{Callee, Catalog},
    narrowing::Read,
    scopes::Scopes,
};
use crate::{
    Error, Location,
    builtins::{self, Builtin, internal},
    error::Result,
    steps::{Action, Body, Computation, Operand, Override, Root, Step},
    syntax::{Branch, Form, Iteration, Kind, Module, Overrides, Rule, Statement, Term},
    value::{Shape, object, set},
};

/// What the rules of a group depend on.
#[derive(Default)]
pub struct Uses {
    pub groups: BTreeSet<usize>,
    /// Each place where a set rule is read.
    pub reads: Vec<(usize, Read)>,
    pub inventory: bool,
    /// The line of the group's first `with`.
    pub first_override: Option<Location>,
    /// The group reads the input, the inventory, the clock or external data.
    pub varies: bool,
    /// The group reads the clock or external data.
    pub volatile: bool,
    /// The group calls `print`, and the lines are wanted.
    pub prints: bool,
    /// Valid Rego that cannot run here. It is an error only if `violation` needs the group.
    pub unsupported: Option<Error>,
}

pub struct Flattener<'a> {
    pub catalog: &'a Catalog<'a>,
    pub module: &'a Module,
    pub uses: &'a mut Uses,
    pub scopes: Scopes,
    pub at: Location,
    steps: Vec<Step>,
    overrides: Vec<Override>,
    /// False in a negated statement, where references cannot bind variables.
    may_bind: bool,
}

/// One branch of a rule, and the names of its variables. Its outputs are the keys, then the value.
pub fn branch<'a>(
    catalog: &'a Catalog<'a>,
    module: &'a Module,
    rule: &Rule,
    branch: &Branch,
    uses: &'a mut Uses,
) -> Result<(Body, Vec<String>)> {
    let mut flattener = Flattener {
        catalog,
        module,
        uses,
        scopes: Scopes::new(),
        at: rule.at,
        steps: Vec::new(),
        overrides: Vec::new(),
        may_bind: true,
    };
    rule.parameters
        .iter()
        .for_each(|pattern| flattener.scopes.declare_parameter(pattern));
    for (index, pattern) in rule.parameters.iter().enumerate() {
        let given = flattener.compute(Computation::Load(Root::Parameter(index)));
        let pattern = flattener.term(pattern)?;
        flattener.unify(pattern, given);
    }
    let body = flattener.body(&branch.body, rule.keys.iter().chain([&branch.value]))?;
    Ok((body, flattener.scopes.names))
}

impl Flattener<'_> {
    fn push(&mut self, action: Action) {
        self.steps.push(Step {
            at: self.at,
            action,
            overrides: self.overrides.clone(),
        });
    }

    pub fn compute(&mut self, computation: Computation) -> Operand {
        self.uses.varies |= match &computation {
            Computation::Load(root) => matches!(root, Root::Input | Root::Inventory),
            Computation::Builtin(builtin, _) => builtin.varies(),
            _ => false,
        };
        self.uses.volatile |=
            matches!(&computation, Computation::Builtin(builtin, _) if builtin.is_volatile());
        let result = self.scopes.fresh("");
        self.push(Action::Compute(result, computation));
        Operand::Temporary(result)
    }

    pub fn builtin(&mut self, builtin: &'static Builtin, operands: Vec<Operand>) -> Operand {
        self.compute(Computation::Builtin(builtin, operands))
    }

    pub fn index(&mut self, base: Operand, key: Operand) -> Operand {
        self.compute(Computation::Index {
            base,
            key,
            may_bind: self.may_bind,
        })
    }

    fn unify(&mut self, left: Operand, right: Operand) {
        use Operand::Collection;
        let keys = |items: &[Operand]| -> Option<Vec<Value>> {
            let keys = items.iter().step_by(2);
            keys.map(|key| key.as_constant().cloned()).collect()
        };
        match (left, right) {
            // Pair by pair, so that each side can bind variables of the other.
            (Collection(Shape::Array, a), Collection(Shape::Array, b)) if a.len() == b.len() => {
                a.into_iter().zip(b).for_each(|(a, b)| self.unify(a, b));
            }
            (Collection(Shape::Object, a), Collection(Shape::Object, b))
                if keys(&a).is_some() && keys(&a) == keys(&b) =>
            {
                a.into_iter()
                    .zip(b)
                    .skip(1)
                    .step_by(2)
                    .for_each(|(a, b)| self.unify(a, b));
            }
            (left, right) => self.push(Action::Unify(left, right)),
        }
    }

    fn body<'t>(
        &mut self,
        statements: &[Statement],
        outputs: impl IntoIterator<Item = &'t Term>,
    ) -> Result<Body> {
        let at = self.at;
        statements
            .iter()
            .try_for_each(|statement| self.statement(statement))?;
        let outputs = outputs
            .into_iter()
            .map(|term| self.term(term))
            .collect::<Result<_>>()?;
        Ok(Body {
            at,
            steps: mem::take(&mut self.steps),
            outputs,
        })
    }

    /// A comprehension of the body that `fill` returns.
    pub fn nested(
        &mut self,
        shape: Shape,
        fill: impl FnOnce(&mut Self) -> Result<Body>,
    ) -> Result<Operand> {
        let outer = (
            mem::take(&mut self.steps),
            mem::take(&mut self.overrides),
            self.may_bind,
            self.at,
        );
        self.may_bind = true;
        self.scopes.enter();
        let body = fill(self)?;
        self.scopes.leave();
        (self.steps, self.overrides, self.may_bind, self.at) = outer;
        Ok(self.compute(Computation::Comprehension(shape, body)))
    }

    /// Ends a body whose steps have been pushed.
    pub fn yielding(&mut self, output: Operand) -> Body {
        Body {
            at: self.at,
            steps: mem::take(&mut self.steps),
            outputs: vec![output],
        }
    }

    /// Applies `with` to the steps that follow.
    fn set_overrides(&mut self, overrides: &Overrides) -> Result<()> {
        self.overrides = (overrides.iter())
            .filter_map(|(target, value)| self.with(target, value).transpose())
            .collect::<Result<_>>()?;
        Ok(())
    }

    /// Like [`Self::nested`], but the body around it must bind each variable that it names.
    fn nested_without_variables(
        &mut self,
        shape: Shape,
        fill: impl FnOnce(&mut Self) -> Result<Body>,
    ) -> Result<Operand> {
        let mut variables = BTreeSet::new();
        let result = self.nested(shape, |this| {
            fill(this).inspect(|body| variables = body.variables(false))
        })?;
        variables.retain(|variable| !self.scopes.names[*variable].is_empty());
        for variable in variables {
            self.compute(Computation::Hold(Operand::Variable(variable)));
        }
        Ok(result)
    }

    /// A part of a template string or an argument of `print`, as `[value]`, or `[]` if it is undefined.
    fn printed(&mut self, term: &Term, overrides: &Overrides) -> Result<Operand> {
        if let Kind::Constant(value) = &term.kind {
            return Ok(Operand::Constant(vec![value.clone()].into()));
        }
        self.at = term.at;
        self.nested_without_variables(Shape::Array, |this| {
            this.set_overrides(overrides)?;
            let value = this.term(term)?;
            Ok(this.yielding(value))
        })
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        self.at = statement.at;
        self.set_overrides(&statement.overrides)?;
        self.may_bind = !statement.negated;
        match &statement.form {
            Form::Assign(pattern, value) => {
                let value = self.term(value)?;
                self.scopes.declare_assigned(pattern, self.module.v1)?;
                let pattern = self.term(pattern)?;
                self.unify(pattern, value);
            }
            Form::Some(names) => names
                .iter()
                .try_for_each(|name| self.scopes.declare(name))?,
            Form::SomeIn(iteration) => {
                let collection = self.term(&iteration.collection)?;
                self.iterate(iteration, collection)?;
            }
            Form::Every(iteration, body) => self.every(iteration, body)?,
            Form::Not { body, has_braces } => {
                let found = Term::constant(self.at, true);
                let fill = |this: &mut Self| this.body(body, [&found]);
                let solutions = match has_braces {
                    true => self.nested(Shape::Set, fill)?,
                    false => self.nested_without_variables(Shape::Set, fill)?,
                };
                self.unify(solutions, Operand::Constant(Value::new_set()));
            }
            Form::Unify(left, right) => self.equality(left, right, statement.negated, true)?,
            Form::Term(term) => self.test(term, statement.negated)?,
        }
        self.overrides.clear();
        self.may_bind = true;
        Ok(())
    }

    fn iterate(&mut self, iteration: &Iteration, collection: Operand) -> Result<()> {
        self.scopes.declare(&iteration.key)?;
        self.scopes.declare(&iteration.value)?;
        let (key, value) = (self.term(&iteration.key)?, self.term(&iteration.value)?);
        let element = self.index(collection, key);
        self.unify(value, element);
        Ok(())
    }

    /// No element lacks a solution. regorus's own `every` may run before the variables it reads are bound.
    fn every(&mut self, iteration: &Iteration, body: &[Statement]) -> Result<()> {
        let none = || Operand::Constant(Value::new_array());
        let domain = Operand::Variable(self.scopes.fresh(""));
        let collection = self.term(&iteration.collection)?;
        self.unify(domain.clone(), collection);
        let iterable = self.builtin(&internal::IS_COLLECTION, vec![domain.clone()]);
        self.push(Action::Test(iterable));
        let failures = self.nested(Shape::Array, |this| {
            this.iterate(iteration, domain)?;
            let found = Term::constant(this.at, true);
            let solutions = this.nested(Shape::Array, |this| this.body(body, [&found]))?;
            this.unify(solutions, none());
            Ok(this.yielding(Operand::Constant(Value::Bool(true))))
        })?;
        self.unify(failures, none());
        Ok(())
    }

    fn test(&mut self, term: &Term, negated: bool) -> Result<()> {
        let result = match &term.kind {
            Kind::Operator(builtin, operands) if builtin.name == "equal" => {
                return self.equality(&operands[0], &operands[1], negated, false);
            }
            Kind::Operator(builtin, operands) => {
                let operands = self.terms(operands)?;
                self.builtin(builtin, operands)
            }
            Kind::Call(path, arguments) => {
                let callee = self.callee(path, term.at)?;
                if let Some((output, inputs)) = arguments.split_last()
                    && callee.arity() == Some(inputs.len())
                {
                    let output = self.term(output)?;
                    if negated
                        && let Callee::Builtin(walk) = callee
                        && walk.name == "walk"
                    {
                        // `not` cannot cover a loop, so the pair is looked for among all pairs.
                        let root = self.terms(inputs)?;
                        let pairs = self.builtin(walk, root);
                        let found =
                            self.builtin(builtins::known("internal.member_2"), vec![output, pairs]);
                        self.unify(found, Operand::Constant(Value::Bool(false)));
                        return Ok(());
                    }
                    let result = self.call(callee, inputs, term.at)?;
                    if !negated {
                        self.unify(output, result);
                        return Ok(());
                    }
                    let call = self.negated_steps(&result, false);
                    self.negate_equality(call, output, result);
                    return Ok(());
                }
                self.call(callee, arguments, term.at)?
            }
            _ => self.term(term)?,
        };
        if negated {
            let is_call = matches!(term.kind, Kind::Call(..) | Kind::Operator(..));
            let steps = self.negated_steps(&result, !is_call);
            let result = self.without_literal(result);
            self.push(Action::Not(steps, result));
        } else {
            self.push(Action::Test(result));
        }
        Ok(())
    }

    fn equality(&mut self, left: &Term, right: &Term, negated: bool, binds: bool) -> Result<()> {
        let mut steps = Vec::new();
        let mut side = |term: &Term| -> Result<Operand> {
            let operand = self.term(term)?;
            if negated && matches!(term.kind, Kind::Name(_) | Kind::Ref(..)) {
                steps.extend(self.negated_steps(&operand, true));
            }
            Ok(operand)
        };
        let (left, right) = (side(left)?, side(right)?);
        if negated {
            self.negate_equality(steps, left, right);
        } else if binds {
            self.unify(left, right);
        } else {
            let equal = self.builtin(builtins::known("eq"), vec![left, right]);
            self.push(Action::Test(equal));
        }
        Ok(())
    }

    fn negate_equality(&mut self, mut steps: Vec<Step>, left: Operand, right: Operand) {
        let operands = vec![self.without_literal(left), self.without_literal(right)];
        let equal = self.builtin(builtins::known("eq"), operands);
        steps.extend(self.steps.pop());
        self.push(Action::Not(steps, equal));
    }

    /// Takes back the steps that `not` covers: the outermost call, or the spine of a reference.
    /// Arguments and keys stay outside, so that if one is undefined the whole statement fails.
    fn negated_steps(&mut self, result: &Operand, is_reference: bool) -> Vec<Step> {
        let mut covered = Vec::new();
        let mut wanted = result.clone();
        while let Operand::Temporary(temporary) = wanted {
            let produces =
                |step: &Step| matches!(step.action, Action::Compute(t, _) if t == temporary);
            let Some(position) = self.steps.iter().rposition(produces) else {
                break;
            };
            let mut step = self.steps.remove(position);
            wanted = Operand::Constant(Value::Null);
            match &mut step.action {
                Action::Compute(_, Computation::Load(_)) => {}
                Action::Compute(_, Computation::Index { base, key, .. }) => {
                    wanted = base.clone();
                    (*base, *key) = (
                        self.without_literal(base.clone()),
                        self.without_literal(key.clone()),
                    );
                }
                Action::Compute(
                    _,
                    Computation::Builtin(_, operands) | Computation::Function(_, operands),
                ) if !is_reference => {
                    *operands = operands
                        .drain(..)
                        .map(|operand| self.without_literal(operand))
                        .collect();
                }
                _ => {
                    self.steps.insert(position, step);
                    break;
                }
            }
            covered.insert(0, step);
        }
        covered
    }

    fn without_literal(&mut self, operand: Operand) -> Operand {
        match operand {
            Operand::Collection(..) => self.compute(Computation::Hold(operand)),
            simple => simple,
        }
    }

    pub fn terms(&mut self, terms: &[Term]) -> Result<Vec<Operand>> {
        terms.iter().map(|term| self.term(term)).collect()
    }

    pub fn term(&mut self, term: &Term) -> Result<Operand> {
        self.at = term.at;
        let may_bind = self.may_bind;
        // A nested call is a statement of its own, outside any `not`.
        self.may_bind |= matches!(term.kind, Kind::Call(..) | Kind::Operator(..));
        let operand = match &term.kind {
            Kind::Constant(value) => Operand::Constant(value.clone()),
            Kind::Name(_) | Kind::Ref(..) => self.reference(term)?,
            Kind::Collection(shape, items) => collection(*shape, self.terms(items)?),
            Kind::Comprehension(shape, head, body) => {
                self.nested(*shape, |this| this.body(body, head))?
            }
            Kind::Template(parts) => {
                let parts = (parts.iter())
                    .map(|(part, overrides)| self.printed(part, overrides))
                    .collect::<Result<_>>()?;
                self.builtin(&internal::TEMPLATE, vec![collection(Shape::Array, parts)])
            }
            Kind::Operator(builtin, operands) => {
                let operands = self.terms(operands)?;
                self.at = term.at;
                self.builtin(builtin, operands)
            }
            Kind::Call(path, arguments) => {
                let callee = self.callee(path, term.at)?;
                self.call(callee, arguments, term.at)?
            }
        };
        self.may_bind = may_bind;
        Ok(operand)
    }

    fn call(&mut self, callee: Callee, arguments: &[Term], at: Location) -> Result<Operand> {
        let Some(arity) = callee.arity() else {
            return self.print(arguments);
        };
        if arity != arguments.len() {
            let (name, given) = (callee.name(self.catalog), arguments.len());
            let plural = if arity == 1 { "" } else { "s" };
            return Err(Error::compile(
                at,
                format!("{name} takes {arity} argument{plural}, not {given}"),
            ));
        }
        let mut operands = self.terms(arguments)?;
        self.at = at;
        Ok(match callee {
            Callee::Rule { group, arity: 0 } => self.compute(Computation::Load(Root::Rule(group))),
            Callee::Rule { group, .. } => match &self.catalog.groups[group].table {
                Some(table) => {
                    operands.insert(0, Operand::Constant(table.clone()));
                    self.builtin(&internal::TABLE, operands)
                }
                None => self.compute(Computation::Function(group, operands)),
            },
            Callee::Builtin(builtin) if builtin.name == "walk" => {
                let pairs = self.builtin(builtin, operands);
                let any = Operand::Variable(self.scopes.fresh(""));
                self.index(pairs, any)
            }
            Callee::Builtin(builtin) => self.builtin(builtin, operands),
        })
    }

    /// Unless its lines are wanted, `print` is left out, arguments and all.
    fn print(&mut self, arguments: &[Term]) -> Result<Operand> {
        if !self.catalog.options.prints {
            return Ok(Operand::Constant(Value::Bool(true)));
        }
        self.uses.prints = true;
        let parts = (arguments.iter())
            .map(|argument| self.printed(argument, &Vec::new()))
            .collect::<Result<_>>()?;
        Ok(self.builtin(&internal::PRINT, vec![collection(Shape::Array, parts)]))
    }
}

/// A collection of constants is itself a constant.
fn collection(shape: Shape, items: Vec<Operand>) -> Operand {
    let constant = |item: &Operand| item.as_constant().cloned();
    let Some(values) = items.iter().map(constant).collect::<Option<Vec<_>>>() else {
        return Operand::Collection(shape, items);
    };
    Operand::Constant(match shape {
        Shape::Array => Value::from(values),
        Shape::Set => set(values),
        Shape::Object => object(
            values
                .chunks(2)
                .map(|pair| (pair[0].clone(), pair[1].clone())),
        ),
    })
}
