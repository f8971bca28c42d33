//! Ordered steps into operations: each variable gets a slot, and each path becomes one term.

use std::collections::{BTreeMap, HashMap};

use super::{Block, Branch, Operation, Plan, Rule, Slot, Source, Term};
use crate::{
    builtins::internal,
    compile::{
        GroupKind,
        steps::{self, Action, Body, Computation, Operand, Root, Step, Variable},
    },
    syntax::Shape,
};

/// The plan for a policy without `with`, or `None` if only regorus can run it.
pub fn lower(rules: &BTreeMap<usize, steps::Rule>, entry: usize, joins: &[Body]) -> Option<Plan> {
    let positions: HashMap<_, _> = rules.keys().copied().zip(0..).collect();
    let branch = |body: &Body, arity: usize| {
        let mut lowering = Lowering {
            positions: &positions,
            slots: arity,
            bound: HashMap::new(),
            paths: BTreeMap::new(),
            operations: Vec::new(),
        };
        let block = lowering.block(body)?;
        let slots = lowering.slots;
        Some(Branch { block, slots })
    };
    let rule = |rule: &steps::Rule| {
        let arity = match rule.kind {
            GroupKind::Function(arity) => arity,
            _ => 0,
        };
        let branch = |position: usize| branch(&rule.bodies[position], arity);
        let definitions = rule.definitions.iter().cloned();
        Some(Rule {
            kind: rule.kind,
            definitions: definitions
                .map(|bodies| bodies.map(branch).collect())
                .collect::<Option<_>>()?,
            default: match rule.default {
                Some(position) => Some(branch(position)?),
                None => None,
            },
            agree: rule.agree,
            is_memoised: rule.is_memoised,
        })
    };
    Some(Plan {
        rules: rules.values().map(rule).collect::<Option<_>>()?,
        entry: *positions.get(&entry)?,
        joins: (joins.iter().map(|keys| branch(keys, 0))).collect::<Option<_>>()?,
    })
}

/// A path that the next step may lengthen. The inventory is asked only once its path is whole.
struct Path {
    /// `None` for the inventory.
    root: Option<Term>,
    keys: Vec<Term>,
}

struct Lowering<'a> {
    /// Of the rules, by group.
    positions: &'a HashMap<usize, usize>,
    slots: usize,
    bound: HashMap<Variable, Term>,
    /// The temporaries that nothing has read yet.
    paths: BTreeMap<Variable, Path>,
    operations: Vec<Operation>,
}

impl Lowering<'_> {
    fn block(&mut self, body: &Body) -> Option<Block> {
        self.steps(&body.steps)?;
        let outputs = self.terms(&body.outputs)?;
        let outputs = outputs.into_iter().map(|term| self.hold(term)).collect();
        self.follow_paths();
        Some(Block {
            operations: std::mem::take(&mut self.operations),
            outputs,
        })
    }

    /// What `fill` binds is not seen outside it.
    fn nested<T>(&mut self, fill: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.follow_paths();
        let outer = (self.bound.clone(), std::mem::take(&mut self.operations));
        let inner = fill(self);
        (self.bound, self.operations) = outer;
        inner
    }

    fn steps(&mut self, steps: &[Step]) -> Option<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Option<()> {
        match &step.action {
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
                    Some(std::mem::take(&mut this.operations))
                })?;
                self.operations.push(Operation::Not(negated));
                Some(())
            }
        }
    }

    fn test(&mut self, operand: &Operand) -> Option<()> {
        let term = self.term(operand)?;
        self.operations.push(Operation::Test(term));
        Some(())
    }

    fn compute(&mut self, result: Variable, computation: &Computation) -> Option<()> {
        let term = match computation {
            Computation::Load(Root::Inventory) => {
                let (root, keys) = (None, Vec::new());
                self.paths.insert(result, Path { root, keys });
                return Some(());
            }
            Computation::Index { base, key, .. } if self.is_ground(key) => {
                let mut path = self.path(base)?;
                path.keys.push(self.term(key)?);
                self.paths.insert(result, path);
                return Some(());
            }
            Computation::Index { base, key, .. } => self.each(base, key)?,
            Computation::Load(Root::Input) => Term::Input,
            Computation::Load(Root::Parameter(position)) => Term::Slot(*position),
            Computation::Load(Root::Rule(group)) => {
                self.store(Source::Rule(*self.positions.get(group)?))
            }
            Computation::Hold(operand) => {
                let term = self.term(operand)?;
                self.hold(term)
            }
            Computation::Builtin(builtin, operands) => {
                let arguments = self.terms(operands)?;
                self.store(Source::Builtin(builtin, arguments))
            }
            Computation::Function(group, operands) => {
                let arguments = self.terms(operands)?;
                self.store(Source::Function(*self.positions.get(group)?, arguments))
            }
            Computation::Comprehension(shape, body) => {
                let block = self.nested(|this| this.block(body))?;
                self.store(Source::Comprehension(*shape, block))
            }
        };
        self.bound.insert(result, term);
        Some(())
    }

    fn each(&mut self, base: &Operand, pattern: &Operand) -> Option<Term> {
        let collection = self.term(base)?;
        self.follow_paths();
        let (key, value) = (self.slot(), self.slot());
        self.operations.push(Operation::Each {
            collection,
            key,
            value,
        });
        self.unify(pattern, Term::Slot(key))?;
        Some(Term::Slot(value))
    }

    fn unify(&mut self, pattern: &Operand, value: Term) -> Option<()> {
        if self.is_ground(pattern) {
            let pattern = self.term(pattern)?;
            self.operations.push(Operation::Equal(pattern, value));
            return Some(());
        }
        let value = self.hold(value);
        let (check, parts): (_, Vec<_>) = match pattern {
            Operand::Variable(variable) => {
                self.bound.insert(*variable, value);
                return Some(());
            }
            Operand::Collection(Shape::Array, items) => {
                let keys = (0..items.len()).map(|position| Term::Constant(position.into()));
                (&internal::IS_ARRAY_OF, keys.zip(items).collect())
            }
            Operand::Collection(Shape::Object, pairs) => {
                let parts = (pairs.chunks(2)).map(|pair| Some((self.term(&pair[0])?, &pair[1])));
                (&internal::IS_OBJECT_OF, parts.collect::<Option<_>>()?)
            }
            _ => return None,
        };
        let length = Term::Constant(parts.len().into());
        let fits = self.store(Source::Builtin(check, vec![value.clone(), length]));
        self.operations.push(Operation::Test(fits));
        parts.into_iter().try_for_each(|(key, part)| {
            self.unify(part, Term::Lookup(value.clone().into(), vec![key]))
        })
    }

    fn is_ground(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Constant(_) => true,
            Operand::Variable(id) | Operand::Temporary(id) => {
                self.bound.contains_key(id) || self.paths.contains_key(id)
            }
            Operand::Collection(_, items) => items.iter().all(|item| self.is_ground(item)),
        }
    }

    fn terms(&mut self, operands: &[Operand]) -> Option<Vec<Term>> {
        operands.iter().map(|operand| self.term(operand)).collect()
    }

    fn term(&mut self, operand: &Operand) -> Option<Term> {
        let path = self.path(operand)?;
        Some(self.end(path))
    }

    fn path(&mut self, operand: &Operand) -> Option<Path> {
        let root = match operand {
            Operand::Constant(value) => Term::Constant(value.clone()),
            Operand::Variable(id) | Operand::Temporary(id) => match self.paths.remove(id) {
                Some(path) => return Some(path),
                None => self.bound.get(id)?.clone(),
            },
            Operand::Collection(shape, items) => {
                let items = self.terms(items)?;
                self.store(Source::Collection(*shape, items))
            }
        };
        let (root, keys) = (Some(root), Vec::new());
        Some(Path { root, keys })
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
        self.operations.push(Operation::Store(slot, source));
        Term::Slot(slot)
    }

    fn slot(&mut self) -> Slot {
        self.slots += 1;
        self.slots - 1
    }
}
