//! Ordered steps into operations: each variable gets a slot, and each path becomes one term.

use std::collections::{BTreeMap, HashMap};

use regorus::Value;

use super::{Block, Branch, Join, Operation, Override, Plan, Rule, Slot, Source, Step, Term};
use crate::{
    Error, Location,
    builtins::{Builtin, internal},
    error::Result,
    meter::NODE,
    steps::{self, Action, Body, Computation, GroupKind, Operand, Root, Variable},
    value::Shape,
};

/// `entry` is the group of `violation`, which is defined `at` that line.
pub fn lower(
    rules: &BTreeMap<usize, steps::Rule>,
    (entry, at): (usize, Location),
    first_override: Option<Location>,
    joins: &[steps::Join],
) -> Result<Plan> {
    let positions: HashMap<_, _> = rules.keys().copied().zip(0..).collect();
    let branch = |body: &Body, arity: usize| {
        let mut lowering = Lowering {
            positions: &positions,
            has_overrides: first_override.is_some(),
            at: body.at,
            slots: arity,
            bytes: 0,
            bound: HashMap::new(),
            paths: BTreeMap::new(),
            steps: Vec::new(),
        };
        let block = lowering.block(body)?;
        let slots = lowering.slots;
        Ok(Branch { block, slots })
    };
    let rule = |rule: &steps::Rule| {
        let arity = match rule.kind {
            GroupKind::Function(arity) => arity,
            _ => 0,
        };
        let branch = |body| branch(body, arity);
        let definitions = rule.definitions.iter();
        Ok(Rule {
            kind: rule.kind,
            definitions: definitions
                .map(|bodies| bodies.iter().map(branch).collect())
                .collect::<Result<_>>()?,
            default: rule.default.as_ref().map(branch).transpose()?,
            agree: rule.agree,
            is_memoised: rule.is_memoised,
        })
    };
    let join = |join: &steps::Join| {
        let (path, keys) = (join.path.clone(), branch(&join.keys, 0)?);
        Ok(Join { path, keys })
    };
    Ok(Plan {
        rules: rules.values().map(rule).collect::<Result<_>>()?,
        entry: positions[&entry],
        at,
        first_override,
        joins: joins.iter().map(join).collect::<Result<_>>()?,
    })
}

/// A path that the next step may lengthen. The inventory is asked only once its path is whole.
struct Path {
    /// `None` for the inventory.
    root: Option<Term>,
    keys: Vec<Term>,
}

struct Lowering<'a> {
    /// The position of each group's rule in the plan.
    positions: &'a HashMap<usize, usize>,
    /// With `with`, even `input.review` may be undefined.
    has_overrides: bool,
    /// The line of the current step.
    at: Location,
    slots: usize,
    /// What the literals of the current block allocate.
    bytes: u64,
    bound: HashMap<Variable, Term>,
    /// The temporaries that nothing has read yet.
    paths: BTreeMap<Variable, Path>,
    steps: Vec<Step>,
}

impl Lowering<'_> {
    fn block(&mut self, body: &Body) -> Result<Block> {
        let outer_bytes = std::mem::take(&mut self.bytes);
        self.steps(&body.steps)?;
        self.at = body.at;
        let outputs = self.terms(&body.outputs)?;
        let outputs = outputs.into_iter().map(|term| self.hold(term)).collect();
        self.follow_paths();
        Ok(Block {
            at: body.at,
            bytes: std::mem::replace(&mut self.bytes, outer_bytes),
            steps: std::mem::take(&mut self.steps),
            outputs,
        })
    }

    /// What `fill` binds is not seen outside it.
    fn nested<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.follow_paths();
        let outer = (self.at, self.bound.clone(), std::mem::take(&mut self.steps));
        let inner = fill(self);
        (self.at, self.bound, self.steps) = outer;
        inner
    }

    fn steps(&mut self, steps: &[steps::Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &steps::Step) -> Result<()> {
        self.at = step.at;
        if step.overrides.is_empty() {
            return self.action(&step.action);
        }
        self.follow_paths();
        let lower = |with: &steps::Override| {
            let root = match with.root {
                Root::Rule(group) => Root::Rule(self.positions[&group]),
                ref root => root.clone(),
            };
            let (path, value) = (with.path.clone(), self.term(&with.value)?);
            Ok(Override { root, path, value })
        };
        let overrides = step.overrides.iter().map(lower);
        let (overrides, start) = (overrides.collect::<Result<Vec<_>>>()?, self.steps.len());
        self.action(&step.action)?;
        self.follow_paths();
        (self.steps[start..].iter_mut()).for_each(|step| step.overrides.clone_from(&overrides));
        Ok(())
    }

    fn action(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Compute(result, computation) => self.compute(*result, computation),
            Action::Unify(a, b) => {
                let (pattern, value) = if self.is_ground(b) { (a, b) } else { (b, a) };
                let value = self.term(value)?;
                self.unify(pattern, value)
            }
            Action::Test(operand) => self.test(operand),
            Action::Not(steps, result) => {
                let negated = self.nested(|this| {
                    this.steps(steps)?;
                    this.test(result)?;
                    this.follow_paths();
                    Ok(std::mem::take(&mut this.steps))
                })?;
                self.push(Operation::Not(negated));
                Ok(())
            }
        }
    }

    fn test(&mut self, operand: &Operand) -> Result<()> {
        let term = self.term(operand)?;
        self.push(Operation::Test(term));
        Ok(())
    }

    fn compute(&mut self, result: Variable, computation: &Computation) -> Result<()> {
        let term = match computation {
            Computation::Load(Root::Inventory) => {
                let (root, keys) = (None, Vec::new());
                self.paths.insert(result, Path { root, keys });
                return Ok(());
            }
            Computation::Index { base, key, .. } if self.is_ground(key) => {
                let mut path = self.path(base)?;
                let key = self.term(key)?;
                match (&path.root, &path.keys[..], input_field(&key)) {
                    (Some(Term::Input), [], Some(field)) => path.root = Some(field),
                    _ => path.keys.push(key),
                }
                self.paths.insert(result, path);
                return Ok(());
            }
            Computation::Index { base, key, .. } => self.each(base, key)?,
            Computation::Load(Root::Input) if self.has_overrides => {
                self.store(Source::Term(Term::Input))
            }
            Computation::Load(Root::Input) => Term::Input,
            Computation::Load(Root::Parameter(position)) => Term::Slot(*position),
            Computation::Load(Root::Rule(group)) => self.store(Source::Rule(self.positions[group])),
            Computation::Hold(operand) => {
                let term = self.term(operand)?;
                self.hold(term)
            }
            Computation::Builtin(builtin, operands)
                if std::ptr::eq(*builtin, &internal::CANDIDATES) =>
            {
                self.candidates(&operands[0])?
            }
            Computation::Builtin(builtin, operands) => {
                let arguments = self.terms(operands)?;
                self.builtin(builtin, arguments)
            }
            Computation::Function(group, operands) => {
                let arguments = self.terms(operands)?;
                self.store(Source::Function(self.positions[group], arguments))
            }
            Computation::Comprehension(shape, body) => {
                let block = self.nested(|this| this.block(body))?;
                self.store(Source::Comprehension(*shape, block))
            }
        };
        self.bound.insert(result, term);
        Ok(())
    }

    /// The commonest builtins get sources of their own, which need no call and copy nothing.
    fn builtin(&mut self, builtin: &'static Builtin, arguments: Vec<Term>) -> Term {
        let source = match (builtin.name, &arguments[..]) {
            ("eq" | "equal" | "neq", [a, b]) => {
                Source::Equal([a.clone(), b.clone()], builtin.name != "neq")
            }
            ("object.get", [object, key @ Term::Constant(Value::String(_)), default]) => {
                match (object, input_field(key)) {
                    (Term::Input, Some(field)) if !matches!(default, Term::Lookup(..)) => {
                        return field;
                    }
                    _ => Source::Get([object.clone(), key.clone(), default.clone()]),
                }
            }
            _ => Source::Builtin(builtin, arguments),
        };
        self.store(source)
    }

    /// Merges a look-up in a join's index with the step before it, which computes its keys.
    fn candidates(&mut self, join: &Operand) -> Result<Term> {
        let join = self.term(join)?;
        match self.steps.pop().map(|step| step.operation) {
            Some(Operation::Store(_, Source::Comprehension(_, probes))) => {
                Ok(self.store(Source::Candidates(join, probes)))
            }
            _ => Err(self.unsupported("a join without keys")),
        }
    }

    fn each(&mut self, base: &Operand, pattern: &Operand) -> Result<Term> {
        let collection = self.term(base)?;
        self.follow_paths();
        let (key, value) = (self.slot(), self.slot());
        self.push(Operation::Each {
            collection,
            key,
            value,
        });
        self.unify(pattern, Term::Slot(key))?;
        Ok(Term::Slot(value))
    }

    fn unify(&mut self, pattern: &Operand, value: Term) -> Result<()> {
        if self.is_ground(pattern) {
            let pattern = self.term(pattern)?;
            self.push(Operation::Equal(pattern, value));
            return Ok(());
        }
        let value = self.hold(value);
        let (check, parts): (_, Vec<_>) = match pattern {
            Operand::Variable(variable) => {
                self.bound.insert(*variable, value);
                return Ok(());
            }
            Operand::Collection(Shape::Array, items) => {
                let keys = (0..items.len()).map(|position| Term::Constant(position.into()));
                (&internal::IS_ARRAY_OF, keys.zip(items).collect())
            }
            Operand::Collection(Shape::Object, pairs) => {
                let parts = (pairs.chunks(2)).map(|pair| Ok((self.term(&pair[0])?, &pair[1])));
                (&internal::IS_OBJECT_OF, parts.collect::<Result<_>>()?)
            }
            _ => return Err(self.unsupported("a set as a pattern")),
        };
        let length = Term::Constant(parts.len().into());
        let fits = self.store(Source::Builtin(check, vec![value.clone(), length]));
        self.push(Operation::Test(fits));
        parts.into_iter().try_for_each(|(key, part)| {
            self.unify(part, Term::Lookup(value.clone().into(), vec![key]))
        })
    }

    fn is_ground(&self, operand: &Operand) -> bool {
        operand.is_ground(&|id| self.bound.contains_key(id) || self.paths.contains_key(id))
    }

    fn terms(&mut self, operands: &[Operand]) -> Result<Vec<Term>> {
        operands.iter().map(|operand| self.term(operand)).collect()
    }

    fn term(&mut self, operand: &Operand) -> Result<Term> {
        let path = self.path(operand)?;
        Ok(self.end(path))
    }

    fn path(&mut self, operand: &Operand) -> Result<Path> {
        let root = match operand {
            Operand::Constant(value) => Term::Constant(value.clone()),
            Operand::Variable(id) | Operand::Temporary(id) => match self.paths.remove(id) {
                Some(path) => return Ok(path),
                None => (self.bound.get(id).cloned())
                    .ok_or_else(|| self.unsupported("a variable before it is bound"))?,
            },
            Operand::Collection(shape, items) => {
                let items = self.terms(items)?;
                self.bytes += 2 * NODE * (items.len() as u64 + 1);
                self.store(Source::Collection(*shape, items))
            }
        };
        let (root, keys) = (Some(root), Vec::new());
        Ok(Path { root, keys })
    }

    fn end(&mut self, Path { root, keys }: Path) -> Term {
        match root {
            None => self.store(Source::Inventory(keys)),
            Some(root) if keys.is_empty() => root,
            Some(root) => Term::Lookup(root.into(), keys),
        }
    }

    /// Follows the waiting paths, before something that would repeat or negate them.
    fn follow_paths(&mut self) {
        for (temporary, path) in std::mem::take(&mut self.paths) {
            let term = self.end(path);
            let term = self.hold(term);
            self.bound.insert(temporary, term);
        }
    }

    /// An equal term that is never undefined.
    fn hold(&mut self, term: Term) -> Term {
        match term {
            Term::Lookup(..) => self.store(Source::Term(term)),
            defined => defined,
        }
    }

    fn store(&mut self, source: Source) -> Term {
        let slot = self.slot();
        self.push(Operation::Store(slot, source));
        Term::Slot(slot)
    }

    fn slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }

    fn push(&mut self, operation: Operation) {
        self.steps.push(Step {
            operation,
            at: self.at,
            overrides: Vec::new(),
        });
    }

    fn unsupported(&self, feature: &str) -> Error {
        Error::compile(self.at, format!("{feature} is not supported"))
    }
}

/// The term for `input[key]`, which spares building `input` itself.
fn input_field(key: &Term) -> Option<Term> {
    match key {
        Term::Constant(Value::String(key)) if &**key == "review" => Some(Term::Review),
        Term::Constant(Value::String(key)) if &**key == "parameters" => Some(Term::Parameters),
        _ => None,
    }
}
