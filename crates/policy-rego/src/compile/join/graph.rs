//! Which step of an ordered body gives each variable its value, and which steps read it.

use std::collections::{BTreeMap, BTreeSet};

use crate::steps::{Action, Body, Computation, Operand, Variable};

#[derive(Clone, Copy)]
pub struct Binding {
    pub position: usize,
    pub is_temporary: bool,
}

#[derive(Default)]
struct Node {
    reads: BTreeSet<Variable>,
    binds: BTreeSet<Variable>,
    loops: bool,
}

pub struct Graph {
    nodes: Vec<Node>,
    bindings: BTreeMap<Variable, Binding>,
    /// Each mention of a variable that has its value. The outputs count as one more step.
    readers: BTreeMap<Variable, Vec<usize>>,
    outer: BTreeSet<Variable>,
}

impl Graph {
    pub fn new(body: &Body, outer: &BTreeSet<Variable>) -> Self {
        let mut graph = Self {
            nodes: Vec::new(),
            bindings: BTreeMap::new(),
            readers: BTreeMap::new(),
            outer: outer.clone(),
        };
        for (position, step) in body.steps.iter().enumerate() {
            let (mut node, mut own) = (Node::default(), BTreeSet::new());
            step.variables(false, &mut own);
            step.clone().visit(&mut |id| {
                if graph.bindings.contains_key(id) || outer.contains(id) {
                    node.reads.insert(*id);
                    graph.readers.entry(*id).or_default().push(position);
                }
            });
            node.binds = &own - &node.reads;
            let mut bind = |id: Variable, is_temporary| {
                let binding = Binding {
                    position,
                    is_temporary,
                };
                graph.bindings.insert(id, binding);
            };
            node.binds.iter().for_each(|id| bind(*id, false));
            if let Action::Compute(result, _) = step.action {
                bind(result, true);
                node.loops = !node.binds.is_empty();
                node.binds.insert(result);
            }
            graph.nodes.push(node);
        }
        for id in body.outputs.iter().flat_map(mentions) {
            graph.readers.entry(id).or_default().push(usize::MAX);
        }
        graph
    }

    /// What each step binds.
    pub fn binds(&self) -> impl Iterator<Item = &BTreeSet<Variable>> {
        self.nodes.iter().map(|node| &node.binds)
    }

    pub fn bindings(&self) -> impl Iterator<Item = (Variable, Binding)> {
        self.bindings.iter().map(|(id, binding)| (*id, *binding))
    }

    pub fn loops(&self, position: usize) -> bool {
        self.nodes[position].loops
    }

    pub fn is_bound_by(&self, variable: Variable, position: usize) -> bool {
        self.nodes[position].binds.contains(&variable)
    }

    pub fn only_reader(&self, variable: Variable) -> Option<usize> {
        match self.readers.get(&variable)?[..] {
            [position] if position < self.nodes.len() => Some(position),
            _ => None,
        }
    }

    pub fn reads_outer(&self, position: usize) -> bool {
        !self.nodes[position].reads.is_disjoint(&self.outer)
    }

    pub fn is_outer(&self, operand: &Operand) -> bool {
        mentions(operand).iter().any(|id| self.outer.contains(id))
    }

    /// The pairs that every solution of the body has equal.
    pub fn equalities<'b>(&self, body: &'b Body) -> Vec<(&'b Operand, &'b Operand)> {
        let is_tested = |result| {
            let reader = self.only_reader(result);
            reader.is_some_and(|reader| {
                matches!(
                    body.steps[reader].action,
                    Action::Test(Operand::Temporary(_))
                )
            })
        };
        let steps = body.steps.iter().zip(&self.nodes);
        steps
            .filter_map(|(step, node)| match &step.action {
                Action::Unify(a, b) if node.binds.is_empty() => Some((a, b)),
                Action::Compute(result, Computation::Builtin(builtin, operands))
                    if builtin.comparison() == Some("==") && is_tested(*result) =>
                {
                    Some((&operands[0], &operands[1]))
                }
                _ => None,
            })
            .collect()
    }

    /// The steps that the operands need, but for the variables that `is_given` picks.
    pub fn slice<'o>(
        &self,
        operands: impl IntoIterator<Item = &'o Operand>,
        is_given: impl Fn(Binding) -> bool,
    ) -> BTreeSet<usize> {
        self.search(operands, is_given, |_| false)
    }

    /// The steps that the operands need, up to and including those that `is_end` picks.
    pub fn slice_to<'o>(
        &self,
        operands: impl IntoIterator<Item = &'o Operand>,
        is_end: impl Fn(usize) -> bool,
    ) -> BTreeSet<usize> {
        self.search(operands, |_| false, is_end)
    }

    fn search<'o>(
        &self,
        operands: impl IntoIterator<Item = &'o Operand>,
        is_given: impl Fn(Binding) -> bool,
        is_end: impl Fn(usize) -> bool,
    ) -> BTreeSet<usize> {
        let mut wanted: Vec<_> = operands.into_iter().flat_map(mentions).collect();
        let mut needed = BTreeSet::new();
        while let Some(id) = wanted.pop() {
            if let Some(binding) = self.bindings.get(&id)
                && !is_given(*binding)
                && needed.insert(binding.position)
                && !is_end(binding.position)
            {
                wanted.extend(&self.nodes[binding.position].reads);
            }
        }
        needed
    }
}

fn mentions(operand: &Operand) -> Vec<Variable> {
    let mut found = Vec::new();
    operand.clone().visit(&mut |id| found.push(*id));
    found
}
