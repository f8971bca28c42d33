//! Turns a search of the inventory for equal values into a look-up.
//!
//! ```text
//! other := data.inventory.namespace[_][_].Ingress[_]
//! other.spec.rules[_].host == host
//! ```
//!
//! One side of the comparison depends on the inventory object alone. It becomes a rule that gives
//! an object's keys, by which the inventory is indexed. The other side does not depend on that
//! object. It is computed before the search, which then runs, unchanged, on only the objects
//! that have one of those keys.

mod graph;

use std::collections::{BTreeMap, BTreeSet};

use graph::Graph;
use regorus::Value;

use crate::{
    Location,
    builtins::internal,
    outside::object_depth,
    steps::{Action, Body, Computation, Join, Operand, Root, Step, Variable},
    value::Shape,
};

/// Each rewriting makes a body longer, and goes through all of it.
const MAX_JOINS: usize = 16;

pub struct Rewriter<'a> {
    /// The groups that depend on nothing but their arguments.
    pub pure: &'a BTreeSet<usize>,
    pub joins: &'a mut Vec<Join>,
    pub names: &'a mut Vec<String>,
}

/// The steps from `data.inventory` down to one object.
struct Search {
    /// Their positions, in order.
    steps: Vec<usize>,
    /// The position of the first that loops.
    first_loop: usize,
    path: Vec<Option<String>>,
}

/// A value that the object must have.
struct Equality {
    /// In terms of the object.
    key: Operand,
    probe: Operand,
}

impl Rewriter<'_> {
    /// Rewrites the searches of an ordered body, in which `outer` is bound from the start.
    pub fn rewrite(&mut self, body: &mut Body, outer: &BTreeSet<Variable>) {
        let graph = Graph::new(body, outer);
        let mut bound = outer.clone();
        let binds: Vec<_> = graph.binds().cloned().collect();
        for (step, binds) in body.steps.iter_mut().zip(binds) {
            if let Action::Compute(_, Computation::Comprehension(_, inner)) = &mut step.action {
                self.rewrite(inner, &bound);
            }
            bound.extend(binds);
        }
        while self.joins.len() < MAX_JOINS
            && let Some(steps) = self.with_one_join(body, outer)
        {
            body.steps = steps;
        }
    }

    fn with_one_join(&mut self, body: &Body, outer: &BTreeSet<Variable>) -> Option<Vec<Step>> {
        let graph = Graph::new(body, outer);
        (0..body.steps.len())
            .filter_map(|position| Search::starting_at(position, body, &graph))
            .find_map(|search| self.join(&search, body, &graph))
    }

    fn join(&mut self, search: &Search, body: &Body, graph: &Graph) -> Option<Vec<Step>> {
        let mut steps: BTreeMap<usize, Step> = (search.steps.iter())
            .map(|position| (*position, body.steps[*position].clone()))
            .collect();
        let is_probe = |operand: &Operand| {
            let needed = graph.slice([operand], |_| false);
            // A later search would have to run in full to give it.
            let is_later_search = |position: &usize| {
                let action = &body.steps[*position].action;
                *position > search.steps[0]
                    && matches!(
                        action,
                        Action::Compute(_, Computation::Load(Root::Inventory))
                    )
            };
            !search.steps.iter().any(|step| needed.contains(step))
                && !needed.iter().any(is_later_search)
        };

        // A key that the body supplies is an equality too: the index tries every key there.
        let (mut equalities, mut narrows) = (Vec::new(), false);
        for (position, step) in &mut steps {
            if let Action::Compute(_, Computation::Index { key, may_bind, .. }) = &mut step.action
                && !matches!(key, Operand::Constant(_))
                && !graph.loops(*position)
            {
                let any = Operand::Variable(self.fresh());
                let probe = std::mem::replace(key, any.clone());
                *may_bind = true;
                if is_probe(&probe) {
                    narrows |= *position > search.first_loop;
                    equalities.push(Equality { key: any, probe });
                }
            }
        }

        let in_search = |position: usize| search.steps.contains(&position);
        for (a, b) in graph.equalities(body) {
            for (key, probe) in [(a, b), (b, a)] {
                let needed = graph.slice_to([key], in_search);
                let is_own = |position: &usize| {
                    in_search(*position)
                        || (!graph.reads_outer(*position) && self.is_pure(&body.steps[*position]))
                };
                if needed.iter().any(|position| in_search(*position))
                    && needed.iter().all(is_own)
                    && !graph.is_outer(key)
                    && is_probe(probe)
                {
                    for position in needed {
                        (steps.entry(position)).or_insert_with(|| body.steps[position].clone());
                    }
                    narrows = true;
                    equalities.push(Equality {
                        key: key.clone(),
                        probe: probe.clone(),
                    });
                }
            }
        }
        if !narrows {
            return None;
        }

        let (keys, probes) = (equalities.into_iter())
            .map(|equality| (equality.key, equality.probe))
            .unzip();
        let at = body.steps[search.first_loop].at;
        self.joins.push(Join {
            path: search.path.clone(),
            keys: Body {
                at,
                steps: steps.into_values().collect(),
                outputs: vec![Operand::Collection(Shape::Array, keys)],
            },
            names: self.names.clone(),
        });
        let probes = self.probes(probes, search, body, graph, at);
        Some(self.looked_up(search, body, probes, at))
    }

    /// A body that gives the probes, with copies of the steps that have not run by the first loop.
    fn probes(
        &mut self,
        probes: Vec<Operand>,
        search: &Search,
        body: &Body,
        graph: &Graph,
        at: Location,
    ) -> Body {
        let copied = graph.slice(&probes, |binding| {
            binding.position < search.first_loop && !binding.is_temporary
        });
        let mut renamed = BTreeMap::new();
        for (variable, binding) in graph.bindings() {
            let is_late = binding.position >= search.first_loop || binding.is_temporary;
            if copied.contains(&binding.position) && is_late {
                renamed.insert(variable, self.fresh());
            } else if copied.contains(&binding.position) {
                // The copy reads this key, which as `_` would not be given a value.
                self.names[variable].clear();
            }
        }
        let mut copy = Body {
            at,
            steps: copied.iter().map(|at| body.steps[*at].clone()).collect(),
            outputs: vec![Operand::Collection(Shape::Array, probes)],
        };
        copy.visit(&mut |id| *id = renamed.get(id).copied().unwrap_or(*id));
        copy
    }

    /// The body's steps, with the search starting from the candidates.
    fn looked_up(&mut self, search: &Search, body: &Body, probes: Body, at: Location) -> Vec<Step> {
        let keys = self.fresh();
        let join = Operand::Constant(Value::from(self.joins.len() - 1));
        let compute_keys = Action::Compute(keys, Computation::Comprehension(Shape::Set, probes));
        let mut moved = vec![Step::new(at, compute_keys)];
        let mut steps = Vec::new();
        for (position, step) in body.steps.iter().enumerate() {
            let mut step = step.clone();
            if position == search.steps[0]
                && let Action::Compute(_, root) = &mut step.action
            {
                let operands = vec![join.clone(), Operand::Temporary(keys)];
                *root = Computation::Builtin(&internal::CANDIDATES, operands);
            }
            if position == search.first_loop {
                steps.append(&mut moved);
            }
            if position < search.first_loop && search.steps.contains(&position) {
                moved.push(step);
            } else {
                steps.push(step);
            }
        }
        steps
    }

    fn is_pure(&self, step: &Step) -> bool {
        let all = |steps: &[Step]| steps.iter().all(|step| self.is_pure(step));
        match &step.action {
            Action::Compute(_, computation) => match computation {
                Computation::Load(Root::Rule(group)) | Computation::Function(group, _) => {
                    self.pure.contains(group)
                }
                Computation::Load(_) => false,
                Computation::Builtin(builtin, _) => !builtin.varies(),
                Computation::Comprehension(_, body) => all(&body.steps),
                Computation::Hold(_) | Computation::Index { .. } => true,
            },
            Action::Not(steps, _) => all(steps),
            Action::Unify(..) | Action::Test(_) => true,
        }
    }

    fn fresh(&mut self) -> Variable {
        self.names.push(String::new());
        self.names.len() - 1
    }
}

impl Search {
    /// The search that this step starts, if each value on the way is used for nothing else.
    fn starting_at(start: usize, body: &Body, graph: &Graph) -> Option<Self> {
        let Action::Compute(root, Computation::Load(Root::Inventory)) = body.steps[start].action
        else {
            return None;
        };
        let (mut steps, mut current, mut path) = (vec![start], root, Vec::new());
        while Some(path.len()) != depth_of(&path) {
            let position = graph.only_reader(current)?;
            let is_current = |operand: &Operand| matches!(operand, Operand::Variable(id) | Operand::Temporary(id) if *id == current);
            current = match &body.steps[position].action {
                Action::Compute(result, Computation::Index { base, key, .. })
                    if is_current(base) && path.len() < 5 =>
                {
                    path.push(match key {
                        Operand::Constant(key) => Some(key.as_string().ok()?.to_string()),
                        Operand::Collection(..) => return None,
                        _ => None,
                    });
                    *result
                }
                Action::Unify(Operand::Variable(alias), value)
                    if is_current(value) && graph.is_bound_by(*alias, position) =>
                {
                    *alias
                }
                _ => return None,
            };
            steps.push(position);
        }
        Some(Self {
            first_loop: *steps.iter().find(|position| graph.loops(**position))?,
            steps,
            path,
        })
    }
}

fn depth_of(path: &[Option<String>]) -> Option<usize> {
    object_depth(path.first()?.as_deref()?)
}
