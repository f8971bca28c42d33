//! Makes a template of one of OPA's cases.
//!
//! Its modules become libs, its input the reviewed object, and its data one object of the
//! inventory. Its query becomes the body of `violation`, whose details hold the query's variables.

use std::{collections::BTreeSet, sync::LazyLock};

use policy_rego::Syntax;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::opa::{Case, Policy};

const INPUT: &str = "input.review.object";
const DATA: &str = "data.inventory.cluster.v1.Case.base.data";

/// `input`, or `data` with its first key, unless it is itself a field.
const DOCUMENT: &str = r"(?<field>\.)?\b(?:(?<input>input)\b|(?<data>data)\b(?:\.(?<root>\w+))?)";

static PACKAGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^package (\w+)").unwrap());
static ANYWHERE: LazyLock<Regex> = LazyLock::new(|| Regex::new(DOCUMENT).unwrap());
/// Also matches strings and comments, to pass over them. Template strings nest, so from the first
/// one on it takes the rest of the text.
static IN_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let others = r#"(?<rest>\$["`](?s:.*))|"(?:[^"\\]|\\.)*"|`[^`]*`|#.*"#;
    Regex::new(&format!("{others}|{DOCUMENT}")).unwrap()
});

/// The error is the reason why the case does not fit.
pub fn of(given: &Value) -> Result<(Policy, Case), &'static str> {
    let items = |key: &str| given[key].as_array().into_iter().flatten();
    let modules: Vec<_> = items("modules").filter_map(Value::as_str).collect();
    let roots = modules
        .iter()
        .filter_map(|module| Some(PACKAGE.captures(module)?.get(1)?.as_str()));
    let mut mover = Mover {
        packages: roots.collect(),
        reads_all_data: false,
    };
    if mover
        .packages
        .iter()
        .any(|root| given["data"].get(root).is_some())
    {
        return Err("mix data and rules under one key");
    }
    if modules.iter().any(|module| module.contains("test.sleep(")) {
        return Err("call a builtin that only OPA's test runner has");
    }
    let libs = (modules.iter())
        .map(|module| {
            PACKAGE
                .replace(&mover.moved(module, &IN_CODE), "package lib.$1")
                .into()
        })
        .collect();
    let mut query = mover.moved(given["query"].as_str().unwrap_or_default(), &IN_CODE);
    if mover.reads_all_data {
        return Err("read `data` as a whole");
    }

    let mut review = json!({});
    if let Some(input) = given.get("input") {
        review["object"] = input.clone();
    }
    if let Some(term) = given["input_term"].as_str() {
        match serde_json::from_str(term) {
            Ok(input) => review["object"] = input,
            // An input with sets in it can only be written in Rego.
            Err(_) => query = format!("{query} with {INPUT} as {term}"),
        }
    }
    let variables: BTreeSet<_> = match given["want_result"][0].as_object() {
        Some(bindings) => bindings.keys().map(String::as_str).collect(),
        None => query.contains(" = x").then_some("x").into_iter().collect(),
    };
    let details: Vec<_> = variables
        .iter()
        .map(|name| format!("\"{name}\": {name}"))
        .collect();
    let head = format!(r#"{{"msg": "", "details": {{{}}}}}"#, details.join(", "));
    let policy = Policy {
        module: format!("package main\nviolation contains {head} if {{\n{query}\n}}"),
        libs,
        syntax: Syntax::V1,
    };
    let data = given.get("data").cloned().unwrap_or(json!({}));
    let case = Case {
        name: given["note"].as_str().unwrap_or_default().into(),
        review,
        parameters: json!({}),
        inventory: vec![
            json!({"apiVersion": "v1", "kind": "Case", "metadata": {"name": "base"}, "data": data}),
        ],
    };
    Ok((policy, case))
}

/// Points references to where a template finds the case's documents.
struct Mover<'a> {
    /// The first name of each package.
    packages: BTreeSet<&'a str>,
    reads_all_data: bool,
}

impl Mover<'_> {
    fn moved(&mut self, text: &str, pattern: &Regex) -> String {
        let moved = |found: &Captures| {
            let part = |name| found.name(name).map(|part| part.as_str());
            match (part("rest"), part("root")) {
                (Some(rest), _) => self.moved(rest, &ANYWHERE),
                _ if part("field").is_some() => found[0].into(),
                _ if part("input").is_some() => INPUT.into(),
                (_, Some(root)) if self.packages.contains(root) => format!("data.lib.{root}"),
                (_, Some(root)) => format!("{DATA}.{root}"),
                _ => {
                    self.reads_all_data |= part("data").is_some();
                    found[0].into()
                }
            }
        };
        pattern.replace_all(text, moved).into()
    }
}
