//! The files that `audit-manager check` reads.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use testbed::Scratch;

use crate::cap::{MEBIBYTES, chain, nested};
use crate::check::Expect::{Refused, Works};
use crate::check::{check, check_all};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: hostile}\n";

#[tokio::test]
async fn nesting_ends_at_127_levels() -> Result<()> {
    // The object itself is the first level.
    let json = |levels: usize| {
        let spec = nested("[", "", "]", levels - 1);
        format!(
            r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{"name":"hostile"}},"spec":{spec}}}"#
        )
    };
    let flow = |levels: usize| format!("{POD}spec: {}\n", nested("{a: ", "1", "}", levels - 1));
    let block = |levels: usize| format!("{POD}spec:\n{}x\n", "- ".repeat(levels - 1));
    let aliases =
        |levels: usize| format!("{POD}l0: &l0 x\n{}", chain("l#: &l# [*l@]\n", levels - 1));
    let too_deep = Refused("nested deeper than the limit of 127 levels");
    let mut cases = Vec::new();
    let notations: [(&str, &dyn Fn(usize) -> String); 4] = [
        ("JSON", &json),
        ("flow", &flow),
        ("block", &block),
        ("aliases", &aliases),
    ];
    for (name, write) in notations {
        cases.extend([
            (name, write(127), Works),
            (name, write(128), too_deep),
            (name, write(50_000), too_deep),
        ]);
    }
    check_all(cases).await
}

#[tokio::test]
async fn aliases_copy_no_more_than_their_allowance() -> Result<()> {
    // The anchor is one copy. A file of 64 KiB may copy 33 MiB, which is 528 times as much.
    let copies = |count: usize| {
        let (text, aliases) = ("x".repeat(64 << 10), "*a,".repeat(count - 1));
        format!(
            "{POD}---\napiVersion: v1\nkind: Other\nmetadata: {{name: o}}\na: &a {text}\nb: [{aliases}]\n"
        )
    };
    let explode = |first: &str, step: &str| format!("{POD}l0: &l0 {first}\n{}", chain(step, 60));
    let too_much = Refused("its aliases expand past the limit");
    check_all(vec![
        ("at the limit", copies(527), Works),
        ("beyond it", copies(529), too_much),
        ("lists", explode("x", "l#: &l# [*l@, *l@]\n"), too_much),
        (
            "small maps",
            explode("{a: 1}", "l#: &l# {a: *l@, b: *l@}\n"),
            too_much,
        ),
        (
            "merges",
            explode("{a: 1}", "l#: &l# {<<: [*l@, *l@], k#: *l@}\n"),
            too_much,
        ),
        ("over many documents", copies(300).repeat(30), too_much),
    ])
    .await
}

#[tokio::test]
async fn a_list_does_not_multiply_a_long_type() -> Result<()> {
    let list = |api_version: &str, kind: &str, items: usize| {
        let items = vec!["{}"; items].join(",");
        format!("{POD}---\n{{apiVersion: {api_version}, kind: {kind}List, items: [{items}]}}\n")
    };
    let long = "x".repeat(200_000);
    check_all(vec![
        ("at the limit", list(&long[..317], "Thing", 2), Works),
        (
            "beyond it",
            list(&long[..318], "Thing", 2),
            Refused("apiVersion: it is longer than"),
        ),
        (
            "a long version",
            list(&long, "Thing", 20_000),
            Refused("apiVersion: it is longer than"),
        ),
        (
            "a long kind",
            list("v1", &long, 20_000),
            Refused("kind: it is longer than"),
        ),
    ])
    .await
}

#[tokio::test]
async fn a_file_ends_at_one_gibibyte() -> Result<()> {
    const ROOM_FOR_IT: usize = 6144;
    let folder = Scratch::new()?;
    let zeros = |length| {
        let path = folder.path().join("zeros");
        File::create(&path)?.set_len(length)?;
        anyhow::Ok(path)
    };
    let too_large = Refused("larger than the limit of 1 GiB");
    check(&zeros(1 << 30)?, ROOM_FOR_IT, "5s", Refused("not text")).await?;
    let starved = check(&zeros(1 << 30)?, 64, "5s", Refused("not text")).await;
    assert!(starved.is_err(), "the cap on memory does not hold");
    check(&zeros((1 << 30) + 1)?, MEBIBYTES, "5s", too_large).await?;
    check(Path::new("/dev/zero"), ROOM_FOR_IT, "5s", too_large).await
}
