//! Each line of a table is `expression  =>  value`, with the value that Kubernetes gives for
//! `tables/object.json`. A bare `error` stands where our wording of the cause is our own.

use crate::{review, value_of};

fn check(table: &str) {
    let review = review();
    let mut wrong = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        let (expression, expected) = line.split_once("  =>  ").expect(line);
        let value = value_of(expression, &review);
        if value != expected && !(expected == "error" && value.starts_with("error: ")) {
            wrong.push(format!("{line}\n    but got {value}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn language() {
    check(include_str!("tables/language.txt"));
}

#[test]
fn strings() {
    check(include_str!("tables/strings.txt"));
}

#[test]
fn lists() {
    check(include_str!("tables/lists.txt"));
}

#[test]
fn time() {
    check(include_str!("tables/time.txt"));
}

#[test]
fn kubernetes_libraries() {
    check(include_str!("tables/kubernetes.txt"));
}

/// Here gator refuses the expression, rounds the integer or picks an order at random.
#[test]
fn documented_differences() {
    check(
        r#"object.spec.big  =>  9007199254740993
[object.spec.count, 'a']  =>  [3, "a"]
object.spec.lit ? null : {'a': 1}  =>  null
quantity('-1m').sign()  =>  -1
object.metadata.labels.map(key, key)  =>  ["a.b/c", "tier"]
{'b': object.kind, 'c': object.kind, 'a': object.kind}.map(key, key)  =>  ["a", "b", "c"]
{10: 0, 9: 0, -1: 0}.transformList(key, value, key)  =>  [-1, 9, 10]
quantity('1e60').add(1)  =>  error: the quantity needs more than 38 digits"#,
    );
}
