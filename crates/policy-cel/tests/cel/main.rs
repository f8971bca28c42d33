//! Tests of the engine through its public interface.

mod limits;
mod random;
mod tables;
mod templates;

use std::time::Duration;

use policy_cel::{Outcome, Params, Program, Review};
use serde_json::{Value, json};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The audit's review of the object that all the tests share.
fn review() -> Value {
    let object: Value = serde_json::from_str(include_str!("tables/object.json")).unwrap();
    json!({
        "uid": "", "operation": "", "userInfo": {}, "options": null,
        "kind": {"group": "example.com", "version": "v1", "kind": "Kiln"},
        "resource": {"group": "", "version": "", "resource": ""},
        "name": "east", "namespace": "default", "object": object, "oldObject": null,
    })
}

fn compile(source: &Value) -> Program {
    Program::compile(source, TIME_LIMIT).unwrap()
}

fn evaluate(program: &Program, review: &Value) -> Outcome {
    let constraint = json!({"metadata": {"name": "kilns"}});
    program.evaluate(&Review::new(review), &Params::new(&constraint))
}

fn run(source: &Value) -> Outcome {
    evaluate(&compile(source), &review())
}

fn validating(expression: &str) -> Value {
    json!({"validations": [{"expression": expression}]})
}

/// An expression's value as `format` prints it inside a list, or `error: <cause>`, or `invalid`
/// if it does not compile.
fn value_of(expression: &str, review: &Value) -> String {
    let program = compile(&json!({"validations": [{
        "expression": format!("[dyn({expression})].size() == 0"),
        "messageExpression": format!("'%s'.format([[dyn({expression})]])"),
    }]}));
    let Outcome {
        messages, error, ..
    } = evaluate(&program, review);
    assert_eq!((messages.len(), error), (1, None), "{expression}");
    let message = messages[0].as_str();
    let invalid = message.starts_with("compilation error: ");
    assert_eq!(program.compile_errors().len(), usize::from(invalid));
    match message.split_once("' resulted in error: ") {
        _ if invalid => "invalid".into(),
        Some((_, cause)) => format!("error: {cause}"),
        None if message.starts_with("failed expression") => "unprintable".into(),
        None => message[1..message.len() - 1].into(),
    }
}

/// Runs on the stack that the crate asks for.
fn on_large_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(64 << 20);
    thread.spawn(test).unwrap().join().unwrap();
}
