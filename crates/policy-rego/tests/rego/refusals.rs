//! Policies that do not load, and what their authors are told.

use policy_rego::{ErrorKind, Options, Program, Source, Syntax};

use crate::{compile, on_large_stack};

const VIOLATION: &str = r#"violation[{"msg": "m"}] { r }"#;

fn refusal(rules: &str, options: &Options) -> String {
    let error = compile(&format!("{rules}\n{VIOLATION}"), options)
        .err()
        .expect(rules);
    assert_eq!(error.kind, ErrorKind::Compile);
    error.to_string()
}

#[test]
fn invalid_rules_are_refused_with_their_line() {
    let cases = [
        (
            "r {\n1 +\n}",
            "rego line 4: expected a name or a value, found `}`",
        ),
        (
            "r { x := `a\nb`\n\"open }",
            "rego line 4: the string is not closed",
        ),
        (
            "r { 1 2 }",
            "rego line 2: expected a new line, `;` or `}`, found `2`",
        ),
        ("r {}", "rego line 2: expected a name or a value"),
        (
            "r { 1 in [1] }",
            "rego line 2: expected a new line, `;` or `}`, found `in`, which needs `import future.keywords.in`",
        ),
        ("r {\ntrue\nx > 1\n}", "rego line 4: var x is unsafe"),
        ("r { not input.list[_] }", "rego line 2: var _ is unsafe"),
        (
            "import future.keywords.not\nr { not input.list[_] == 1 }",
            "rego line 3: var _ is unsafe",
        ),
        (
            "import future.keywords.not\nr { not x = 1 }",
            "rego line 3: var x is unsafe",
        ),
        (
            "import future.keywords.not\nr { not { x = 1 }\nx > 0 }",
            "rego line 3: var x is unsafe",
        ),
        (
            "import future.keywords.not\nr { not x := 1 }",
            "rego line 3: cannot assign variables inside `not`",
        ),
        (
            "r { not x := 1 }",
            "rego line 2: cannot assign variables inside `not`",
        ),
        (
            "r = $\"a\"",
            "rego line 2: a template string needs `version: v1`",
        ),
        (
            "r = 2e308",
            "rego line 2: the number 2e308 is not supported",
        ),
        ("r = 2e", "rego line 2: invalid number 2e"),
        ("r = x { true }", "rego line 2: var x is unsafe"),
        ("r { [y | y := x] }", "rego line 2: var x is unsafe"),
        ("r { x = y }", "rego line 2: var x is unsafe"),
        (
            "r { x := 1\nx := 2 }",
            "rego line 3: var x is declared above",
        ),
        (
            "r { x > 1\nx := 2 }",
            "rego line 3: var x is referenced above",
        ),
        (
            "r { input.a := 1 }",
            "rego line 2: only variables can be assigned",
        ),
        (
            "r { s }\ns { r }",
            "rego line 2: rule r is recursive: r -> s -> r",
        ),
        (
            "r { true }\nunused(x) { unused(x) }",
            "rego line 3: rule unused is recursive",
        ),
        (
            "r { false\nnope(1) }",
            "rego line 3: undefined function nope",
        ),
        (
            "r { count() }",
            "rego line 2: count takes 1 argument, not 0",
        ),
        (
            "f(a, b) { true }\nr { f(1) }",
            "rego line 3: f takes 2 arguments, not 1",
        ),
        (
            "r { lower(1) }",
            "rego line 2: type error: argument 1 of lower must be string, not number",
        ),
        (
            "r { x := count(input)\nx == \"a\" }",
            "rego line 3: type error: number and string are never equal",
        ),
        (
            "r = 1\nr[x] { x := 1 }",
            "rego line 3: rule r conflicts with the rule at rego line 2",
        ),
        (
            "default r = 1\ndefault r = 2",
            "rego line 3: rule r has more than one default",
        ),
        (
            "default r = input.x",
            "rego line 2: a default value cannot contain references",
        ),
        (
            "import input.review\nr = 1",
            "rego line 2: bad import input.review",
        ),
        (
            "import data.inventory\nr = 1",
            "rego line 2: bad import data.inventory",
        ),
        (
            "r { data.constraints.a }",
            "rego line 2: disallowed reference data.constraints.a",
        ),
        ("r { data[x] }", "rego line 2: disallowed reference data:"),
        (
            "r { data.test.s }\ns = 1",
            "rego line 2: disallowed reference data.test.s",
        ),
        (
            "r {\nhttp.send({}) }",
            "rego line 3: the builtin http.send is not supported",
        ),
        (
            "r { net.lookup_ip_addr(\"a\") }",
            "rego line 2: the builtin net.lookup_ip_addr is not supported",
        ),
        (
            "r { opa.runtime() }",
            "rego line 2: the builtin opa.runtime is not supported",
        ),
        (
            "r { external_data({}) }",
            "rego line 2: the builtin external_data needs --enable-external-data",
        ),
        (
            "r { graphql.parse_query(\"\") }",
            "rego line 2: the builtin graphql.parse_query is not supported",
        ),
        (
            "r { count([]) with count as 1 }",
            "rego line 2: `with count` is not supported",
        ),
    ];
    for (rules, expected) in cases {
        let message = refusal(rules, &Options::default());
        assert!(message.starts_with(expected), "{rules}\n{message}");
    }
}

#[test]
fn invalid_template_strings_are_refused_with_their_line() {
    let cases = [
        (
            "$\"a\nb\"",
            "rego line 2: the template string is not closed",
        ),
        (
            "$`a\n{1}b",
            "rego line 3: the template string is not closed",
        ),
        (
            r#"$"a{1"#,
            "rego line 2: expected `}`, found the end of the source",
        ),
        (r#"$"{}""#, "rego line 2: expected a name or a value"),
        (r#"$"{x := 1}""#, "rego line 2: expected `}`, found `:=`"),
        (r#"$"\}""#, "rego line 2: the string has an invalid escape"),
        (
            "$`\n{count(input.list[_])}`",
            "rego line 3: var _ is unsafe",
        ),
        (
            r#"abs($"{1}")"#,
            "rego line 2: type error: argument 1 of abs must be number",
        ),
    ];
    for (text, expected) in cases {
        let source = Source {
            module: &format!("package test\nviolation contains {text}"),
            libs: &[],
            syntax: Syntax::V1,
        };
        let message = Program::compile(&source, &Options::default(), None)
            .err()
            .expect(text)
            .to_string();
        assert!(message.starts_with(expected), "{text}\n{message}");
    }
}

#[test]
fn options_forbid_builtins_and_the_inventory() {
    let options = Options {
        disabled_builtins: ["lower".into()].into(),
        referential: false,
        ..Options::default()
    };
    assert_eq!(
        refusal("r = 1\nunused = lower(\"A\")", &options),
        "rego line 3: the builtin lower is disabled"
    );
    assert!(
        refusal("r = data.inventory.cluster", &options).contains("referential rules are disabled")
    );
}

#[test]
fn modules_and_libs_are_checked() {
    let v1 = "package a\nviolation contains 1 if data.lib.b.r";
    let cases = [
        (
            "package a\nallow := true",
            "package lib.b",
            "rego line 1: no rule is named violation",
        ),
        (
            "violation contains 1",
            "package lib.b",
            "rego line 1: expected `package`",
        ),
        (
            "package a\nviolation[1] { true }",
            "package lib.b",
            "rego line 2: in Rego v1 a set rule needs",
        ),
        (
            v1,
            "package lib",
            "libs[1] line 1: package lib must be below lib",
        ),
        (
            v1,
            "package other.b",
            "libs[1] line 1: package other.b must be below lib",
        ),
        (
            v1,
            "package lib.b\n\nr { true }",
            "libs[1] line 3: in Rego v1 a rule body needs `if`",
        ),
        (
            v1,
            "package lib.b\nr if re_match(``, ``)",
            "libs[1] line 2: the builtin re_match does not exist in Rego v1",
        ),
    ];
    for (module, lib, expected) in cases {
        let libs = ["package lib.first".into(), lib.into()];
        let error = Program::compile(
            &Source {
                module,
                libs: &libs,
                syntax: Syntax::V1,
            },
            &Options::default(),
            None,
        );
        let message = error.err().expect(expected).to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn only_what_violation_needs_counts() {
    let unused = "unused { http.send(data.inventory.cluster) }";
    let program = |rule| {
        compile(
            &format!("{unused}\n{rule}\n{VIOLATION}"),
            &Options::default(),
        )
        .unwrap()
    };
    assert!(!program("r = 1").reads_inventory());
    assert!(program("r = data.inventory.cluster").reads_inventory());
}

#[test]
fn oversized_source_is_refused() {
    on_large_stack(|| {
        let cases = [
            format!("r = {}", "[".repeat(100_000)),
            format!("r = 1{}", " + 1".repeat(100_000)),
            format!("r = {}1{}", "[a | ".repeat(60), ", 1]".repeat(60)),
            format!("r = input{}", ".a".repeat(100_000)),
            format!("r {{ {} }}", "input.a\n".repeat(20_000)),
            format!("r = 1 # {}", "x".repeat(3 << 20)),
        ];
        for rules in cases {
            assert!(refusal(&rules, &Options::default()).starts_with("rego line "));
        }
    });
}

/// Whatever a damaged policy turns into is refused in the author's terms, or runs.
#[test]
fn damaged_policies_never_reach_the_interpreter_broken() {
    let mut rng = fastrand::Rng::with_seed(11);
    let policies = [
        (include_str!("policies/negation.rego"), Syntax::V0),
        (include_str!("policies/v1.rego"), Syntax::V1),
        (include_str!("policies/templates.rego"), Syntax::V1),
        (include_str!("policies/future_not.rego"), Syntax::V0),
    ];
    let mut loaded = 0;
    for round in 0..400 {
        let (policy, syntax) = policies[round % policies.len()];
        let mut words: Vec<_> = policy
            .split_inclusive([' ', '\n', '(', ')', '[', ']', ','])
            .collect();
        let (target, other) = (rng.usize(..words.len()), rng.usize(..words.len()));
        words[target] = if rng.bool() { words[other] } else { "" };
        let module = words.concat();
        match Program::compile(
            &Source {
                module: &module,
                libs: &[],
                syntax,
            },
            &Options::default(),
            None,
        ) {
            Ok(_) => loaded += 1,
            Err(error) => assert!(
                error.location.is_some() && !error.message.contains("interpreter"),
                "{error}\n{module}"
            ),
        }
    }
    assert!(loaded > 20, "only {loaded} loaded");
}
