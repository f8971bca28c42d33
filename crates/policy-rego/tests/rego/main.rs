//! Tests of the public API.

mod arguments;
mod builtins;
mod engines;
mod every_builtin;
mod language;
mod limits;
mod opa;
mod refusals;
mod results;
#[path = "../../../manifests/tests/kubectl/writer.rs"]
mod yaml_writer;

use policy_reads::{Projection, Selection};
use policy_rego::{
    Document, Error, Evaluator, Inventory, Options, Outcome, Program, Source, Syntax, Topic,
};
use serde_json::{Value, json};

/// Compiles rules that start on line 2.
fn compile(rules: &str, options: &Options) -> Result<Program, Error> {
    let module = format!("package test\n{rules}");
    Program::compile(
        &Source {
            module: &module,
            libs: &[],
            syntax: Syntax::V0,
        },
        options,
        None,
    )
}

/// The program on the direct evaluator, and on regorus.
fn on_both(program: &Program) -> [Program; 2] {
    let both = [program.clone(), program.plain()];
    assert_eq!(
        both.each_ref().map(|it| it.interpreter_reason().is_some()),
        [false, true],
        "{:?}",
        program.interpreter_reason()
    );
    both
}

/// The outcome that both evaluators must give, errors and their lines included.
fn evaluate_on_both(program: &Program, inventory: &Inventory, review: &Document) -> Outcome {
    let [direct, interpreted] = on_both(program).map(|it| {
        it.evaluator()
            .evaluate(inventory, review, &no_parameters())
            .outcome
    });
    assert_eq!(direct, interpreted, "the evaluators differ");
    direct
}

fn evaluate(rules: &str, object: &Value) -> Outcome {
    let program =
        compile(rules, &Options::default()).unwrap_or_else(|error| panic!("{error}\n{rules}"));
    evaluate_on_both(&program, &Inventory::default(), &review(object))
}

/// Evaluates an object without parameters or inventory.
fn run(evaluator: &mut Evaluator, object: &Value) -> Outcome {
    (evaluator.evaluate(&Inventory::default(), &review(object), &no_parameters())).outcome
}

/// Adds an object that has no namespace, and returns the topics that it touches.
fn put(inventory: &mut Inventory, kind: &str, name: &str, object: &Value) -> Vec<Topic> {
    let object = Projection::of(object, &Selection::whole());
    inventory.put("v1", kind, None, name, Some(object))
}

fn review(object: &Value) -> Document {
    Document::from_json(&json!({"object": object}))
}

fn no_parameters() -> Document {
    Document::from_json(&json!({}))
}

fn messages(outcome: &Outcome) -> Vec<&str> {
    outcome
        .violations
        .iter()
        .map(|violation| violation.message.as_str())
        .collect()
}

/// Runs on a stack of the size that the crate asks for.
fn on_large_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(test)
        .unwrap();
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Fails with every disagreement, or if OPA found fewer violations than make the test meaningful.
fn assert_agrees_with_opa(policy: &opa::Policy, cases: &[opa::Case], at_least: usize) {
    let overrides = (policy.module.lines()).any(|it| it.contains(" with ") && it.contains(" as "));
    let reason = (policy.compile(&Options::default()).unwrap()).interpreter_reason();
    assert_eq!(
        reason.is_some(),
        overrides,
        "the engine is wrong: {reason:?}"
    );
    let verdicts = opa::compare(policy, cases).unwrap();
    let disagreements: Vec<_> = verdicts
        .iter()
        .filter_map(|verdict| verdict.disagreement.clone())
        .collect();
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    let violations: usize = verdicts.iter().map(|verdict| verdict.violations).sum();
    assert!(
        violations >= at_least,
        "OPA found only {violations} violations"
    );
}
