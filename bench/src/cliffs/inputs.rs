//! The inputs for `check -f`, each in any size.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Scratch;

use crate::policy::{Policy, bad_object, json_lines};

pub const OBJECTS_PER_KIND: usize = 3;
const KINDS_PER_GROUP: usize = 10;

/// A file or folder with a policy and objects.
pub struct Input {
    pub path: PathBuf,
    /// How many violations a check has to find.
    pub violations: usize,
}

/// A Deployment's Pod, each of whose environment variables is a violation.
pub fn owned_pod(folder: &Scratch, variables: usize) -> Result<Input> {
    const REGO: &str = r#"package novariables
violation[{"msg": msg}] {
  variable := input.review.object.spec.containers[_].env[_]
  msg := sprintf("%v sets %v", [input.review.object.metadata.name, variable.name])
}"#;
    let variable = |number| json!({"name": format!("V{number}"), "value": "on"});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "web-5d4f8c7b9-x2x7k", "namespace": "default",
            "labels": {"pod-template-hash": "5d4f8c7b9"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d4f8c7b9", "uid": "1", "controller": true}],
        },
        "spec": {"containers": [{"name": "web", "env": Vec::from_iter((0..variables).map(variable))}]},
    });
    let policy = Policy::new("NoVariables", REGO, &[""], &["Pod"]);
    one_file(folder, &policy, [pod], variables)
}

/// ConfigMaps of which each is in another namespace than the one before, and a policy that reads
/// all those of the object's namespace.
pub fn alternating_namespaces(folder: &Scratch, namespaces: usize) -> Result<Input> {
    const OBJECTS_PER_NAMESPACE: usize = 100;
    const REGO: &str = r#"package fewconfigmaps
violation[{"msg": msg}] {
  all := data.inventory.namespace[input.review.object.metadata.namespace].v1.ConfigMap
  count(all) > 10
  msg := sprintf("its namespace has %v ConfigMaps", [count(all)])
}"#;
    let config_map = |number| {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {
            "name": format!("map-{number}"),
            "namespace": format!("team-{}", number % namespaces),
        }})
    };
    let objects = namespaces * OBJECTS_PER_NAMESPACE;
    let policy = Policy::new("FewConfigMaps", REGO, &[""], &["ConfigMap"]);
    one_file(folder, &policy, (0..objects).map(config_map), objects)
}

/// A few objects of each of many kinds.
pub fn many_kinds(folder: &Scratch, kinds: usize) -> Result<Input> {
    let policy = Policy::flag_bad(&["*"], &["*"]);
    let objects = (0..kinds).flat_map(objects_of_kind);
    one_file(folder, &policy, objects, kinds * OBJECTS_PER_KIND)
}

/// Folders with two links each to the next, so that each level doubles the paths to a file.
pub fn meeting_symlinks(folder: &Scratch, levels: usize) -> Result<Input> {
    const FILES_PER_LEVEL: usize = 20;
    const OBJECTS_PER_FILE: usize = 100;
    let policy = Policy::flag_bad(&[""], &["ConfigMap"]);
    // A link may not lead out of the repository.
    folder.write(".git/HEAD", "ref: refs/heads/main\n")?;
    folder.write("level-0/policy.json", json_lines(policy.documents()))?;
    for level in 0..levels {
        for file in 0..FILES_PER_LEVEL {
            let object =
                |number| bad_object("v1", "ConfigMap", &format!("map-{level}-{file}-{number}"));
            let objects = json_lines((0..OBJECTS_PER_FILE).map(object));
            folder.write(format!("level-{level}/maps-{file}.json"), objects)?;
        }
    }
    for level in 1..levels {
        for name in ["left", "right"] {
            let link = folder.path().join(format!("level-{}/{name}", level - 1));
            symlink(format!("../level-{level}"), link)?;
        }
    }
    Ok(Input {
        path: folder.path().join("level-0"),
        violations: levels * FILES_PER_LEVEL * OBJECTS_PER_FILE,
    })
}

/// The API group and the name of the kind with this number.
pub fn group_and_kind(number: usize) -> (String, String) {
    (
        format!("group{}.example.com", number / KINDS_PER_GROUP),
        format!("Kind{number}"),
    )
}

/// The objects of the kind with this number. Each violates [`Policy::flag_bad`].
pub fn objects_of_kind(number: usize) -> [Value; OBJECTS_PER_KIND] {
    let (group, kind) = group_and_kind(number);
    std::array::from_fn(|index| {
        bad_object(&format!("{group}/v1"), &kind, &format!("object-{index}"))
    })
}

fn one_file(
    folder: &Scratch,
    policy: &Policy,
    objects: impl IntoIterator<Item = Value>,
    violations: usize,
) -> Result<Input> {
    let documents = policy.documents().into_iter().chain(objects);
    Ok(Input {
        path: folder.write("input.json", json_lines(documents))?,
        violations,
    })
}
