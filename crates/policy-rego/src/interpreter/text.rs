//! Writes a [`Plan`] as the core, a small part of Rego on which regorus agrees with OPA.
//!
//! regorus does the loops, negations, comprehensions, calls and `with`. All else is a call back
//! into this crate, which knows its line in the author's text. regorus reorders statements too,
//! but it leaves tests and `variable := call` where they are, so a body has only those.

use std::{collections::HashMap, sync::Arc};

use regorus::Value;

use super::gather;
use crate::{
    Location,
    builtins::{self, Builtin, internal},
    meter::{self, Stop},
    outside,
    plan::{Block, Operation, Override, Plan, Rule, Slot, Source, Step, Term},
    steps::{GroupKind, Root},
    value::{Shape, follow},
};

/// What the core calls as `e0`, `e1` and so on, with all arguments in one array.
pub type Callback = Arc<dyn Fn(&[&Value]) -> Result<Value, Stop> + Send + Sync>;

pub struct Core {
    pub text: String,
    /// Each with the author's line that it stands for.
    pub callbacks: Vec<(Callback, Location)>,
    at: Location,
    /// Inside a negation, the expression that stands for each slot.
    inlined: HashMap<Slot, String>,
    /// Whether the inventory is part of the input, where `with` can replace it.
    has_overrides: bool,
}

impl Core {
    pub fn new(plan: &Plan) -> Self {
        let mut core = Self {
            text: "package p\nempty := true".into(),
            callbacks: Vec::new(),
            at: plan.at,
            inlined: HashMap::new(),
            has_overrides: plan.first_override.is_some(),
        };
        for (position, rule) in plan.rules.iter().enumerate() {
            core.rule(position, rule);
        }
        core
    }

    /// regorus words conflicts in its own way, and can swallow them. So a rule is one chain of
    /// `else`, whose branches hand their results to [`gather`] and fail, but for the last.
    fn rule(&mut self, position: usize, rule: &Rule) {
        let (kind, agree) = (rule.kind, rule.agree);
        let parameters = match kind {
            GroupKind::Function(arity) => list((0..arity).map(slot)),
            _ => String::new(),
        };
        let at = rule.bodies().next().map_or(self.at, |first| first.block.at);
        self.at = at;
        let open = self.call([], |_| gather::open());
        let name = format!("r{position}({parameters})").replace("()", "");
        self.line(format!("{name} := w if {{ w := {open}"));
        let default = rule.default.as_ref().map(std::slice::from_ref);
        let chains = rule.definitions.iter().map(Vec::as_slice).chain(default);
        for (chain, branches) in chains.enumerate() {
            // Only a definition that could conflict runs once there is a value.
            let is_default = chain == rule.definitions.len();
            let yields =
                is_default || (agree && !matches!(kind, GroupKind::Set | GroupKind::Keyed));
            for block in branches.iter().map(|branch| &branch.block) {
                self.at = block.at;
                let is_due = self.call([], move |_| gather::is_due(chain, yields));
                self.line(format!("}} else := w if {{ {is_due}"));
                self.block(block);
                let output = self.term(&block.outputs[0]);
                self.at = branches[0].block.at;
                let offer = self.call([output], move |it| gather::offer(kind, chain, it[0]));
                self.line(format!("; w := {offer}"));
            }
        }
        self.at = at;
        let close = self.call([], move |_| gather::close(kind));
        self.line(format!("}} else := w if {{ w := {close} }}"));
    }

    fn block(&mut self, block: &Block) {
        block.steps.iter().for_each(|step| self.step(step));
        self.at = block.at;
        let bytes = block.bytes + meter::NODE;
        let charge = self.call([], move |_| meter::charge(bytes).map(|()| true.into()));
        self.line(format!("; c{} := {charge}", self.callbacks.len()));
    }

    fn step(&mut self, step: &Step) {
        self.at = step.at;
        let with: String = step.overrides.iter().map(|it| self.with(it)).collect();
        let statement = match &step.operation {
            Operation::Store(result, Source::Comprehension(shape, block)) => {
                let (opening, closing) = brackets(*shape);
                let outputs = self.items(*shape, &block.outputs);
                self.line(format!("; s{result} := {opening}{outputs} | true"));
                self.block(block);
                self.line(format!("{closing}{with}"));
                self.at = step.at;
                self.call([slot(*result)], |it| {
                    meter::weigh(it[0]).map(|_| true.into())
                })
            }
            Operation::Store(result, source) => {
                format!("s{result} := {}{with}", self.source(source))
            }
            Operation::Each {
                collection,
                key,
                value,
            } => {
                let collection = self.term(collection);
                let collection = self.look_up(collection, &[]);
                self.line(format!("; of{value} := {collection}{with}"));
                self.line(format!("; s{value} := of{value}[s{key}]"));
                // Any callback checks the time.
                self.call([slot(*value)], |_| Ok(true.into()))
            }
            test => format!("{}{with}", self.test(test)),
        };
        self.line(format!("; {statement}"));
    }

    fn test(&mut self, operation: &Operation) -> String {
        match operation {
            Operation::Test(term) => self.term(term),
            Operation::Equal(a, b) => self.builtin(builtins::known("eq"), [a, b]),
            Operation::Not(steps) => {
                let tests = steps.iter().map(|step| self.test(&step.operation));
                let last = tests.fold(String::new(), |_, last| last);
                self.inlined.clear();
                format!("not {last}")
            }
            Operation::Store(result, source) => {
                let expression = self.source(source);
                self.inlined.insert(*result, expression);
                String::new()
            }
            Operation::Each { .. } => unreachable!("a negation has no loop"),
        }
    }

    fn source(&mut self, source: &Source) -> String {
        match source {
            Source::Term(term) => self.term(term),
            Source::Collection(shape, terms) => {
                let ((opening, closing), items) = (brackets(*shape), self.items(*shape, terms));
                // Repeating a part doubles the size of a value at no cost.
                let literal = format!("{opening}{items}{closing}");
                self.call([literal], |it| internal::WEIGH.call(it))
            }
            Source::Inventory(keys) if self.has_overrides => {
                self.look_up("input.inventory".into(), keys)
            }
            Source::Inventory(keys) => {
                let keys = self.terms(keys);
                self.call(keys, outside::inventory)
            }
            Source::Equal(terms, true) => self.builtin(builtins::known("equal"), terms),
            Source::Equal(terms, false) => self.builtin(builtins::known("neq"), terms),
            Source::Get(terms) => self.builtin(builtins::known("object.get"), terms),
            Source::Builtin(builtin, terms) => self.builtin(builtin, terms),
            Source::Rule(position) => format!("r{position}"),
            Source::Function(position, terms) => {
                format!("r{position}({})", list(self.terms(terms))).replace("()", "")
            }
            Source::Comprehension(..) | Source::Candidates(..) => {
                unreachable!("a negation has no comprehension, and only a tuned plan has joins")
            }
        }
    }

    fn term(&mut self, term: &Term) -> String {
        match term {
            Term::Constant(value) => {
                let value = value.clone();
                self.call([], move |_| Ok(value.clone()))
            }
            Term::Input => "input.input".into(),
            Term::Review => "input.input.review".into(),
            Term::Parameters => "input.input.parameters".into(),
            Term::Slot(id) => self.inlined.get(id).cloned().unwrap_or_else(|| slot(*id)),
            Term::Lookup(root, keys) => {
                let root = self.term(root);
                self.look_up(root, keys)
            }
        }
    }

    /// regorus would take a variable in brackets for a loop, whenever it could run one.
    fn look_up(&mut self, root: String, keys: &[Term]) -> String {
        let path = [vec![root], self.terms(keys)].concat();
        self.call(
            path,
            |it| Ok(follow(it[0], it[1..].iter().copied()).clone()),
        )
    }

    fn terms<'a>(&mut self, terms: impl IntoIterator<Item = &'a Term>) -> Vec<String> {
        terms.into_iter().map(|term| self.term(term)).collect()
    }

    fn items(&mut self, shape: Shape, terms: &[Term]) -> String {
        let items = self.terms(terms);
        let width = if shape == Shape::Object { 2 } else { 1 };
        list(items.chunks(width).map(|item| item.join(": ")))
    }

    fn with(&mut self, with: &Override) -> String {
        let root = match with.root {
            Root::Rule(position) => format!("data.p.r{position}"),
            Root::Inventory => "input.inventory".into(),
            _ => "input.input".into(),
        };
        let key = |key: &String| format!("[{}]", serde_json::Value::from(key.as_str()));
        let path: String = with.path.iter().map(key).collect();
        format!(" with {root}{path} as {}", self.term(&with.value))
    }

    fn builtin<'a>(
        &mut self,
        builtin: &'static Builtin,
        terms: impl IntoIterator<Item = &'a Term>,
    ) -> String {
        let arguments = self.terms(terms);
        self.call(arguments, |it| builtin.call(it))
    }

    fn call(
        &mut self,
        arguments: impl IntoIterator<Item = String>,
        callback: impl Fn(&[&Value]) -> Result<Value, Stop> + Send + Sync + 'static,
    ) -> String {
        self.callbacks.push((Arc::new(callback), self.at));
        format!("e{}([{}])", self.callbacks.len() - 1, list(arguments))
    }

    fn line(&mut self, text: String) {
        self.text.extend(["\n", &text]);
    }
}

fn slot(id: Slot) -> String {
    format!("s{id}")
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

fn brackets(shape: Shape) -> (char, char) {
    match shape {
        Shape::Array => ('[', ']'),
        Shape::Set | Shape::Object => ('{', '}'),
    }
}
