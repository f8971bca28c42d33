use std::{fs, path::Path};

use crate::{Locator, Step, read_bytes, read_file};

const YAML: &str = "\
# A comment.
apiVersion: v1
kind: ConfigMap
data: {a: b}
---
apiVersion: v1
kind: Pod
x: &shared
  image: a
spec:
  containers:
    - name: one
      <<: *shared
    - name: two
      image: old
      image: new
      args:
        - first
        - second
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Secret
  data: {}
- apiVersion: v1
  kind: Service
  spec:
    type: NodePort
";
const JSON: &str = "{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}
{
\t\"apiVersion\": \"v1\",
\t\"kind\": \"Pod\",
\t\"spec\": {\"containers\": [
\t\t{},
\t\t{\"image\": \"a\\/b\"}
\t]}
}";

#[test]
fn a_field_is_found_on_its_line_or_on_that_of_its_nearest_parent() {
    // A file's document without aliases is not parsed again, and a stream's always is.
    let plain = &*YAML.replace("<<: *shared", "image: own");
    let cases = [
        (plain, "Pod", "", 6),
        (plain, "Pod", "spec.hostPID", 10),
        (plain, "Pod", "spec.0", 10),
        (plain, "Pod", "spec.containers.image", 11),
        (plain, "Pod", "spec.containers.0.image", 13),
        (plain, "Pod", "spec.containers.1.image", 16),
        (plain, "Pod", "spec.containers.1.resources.limits", 14),
        (plain, "Pod", "spec.containers.1.args.1", 19),
        (plain, "Pod", "spec.containers.2.image", 11),
        (YAML, "ConfigMap", "data.a", 4),
        (YAML, "Pod", "", 6),
        (YAML, "Pod", "metadata.labels", 6),
        (YAML, "Pod", "spec.hostPID", 10),
        (YAML, "Pod", "spec.containers.0.image", 9),
        (YAML, "Pod", "spec.containers.1.image", 16),
        (YAML, "Pod", "spec.containers.1.resources.limits", 14),
        (YAML, "Pod", "spec.containers.1.args.1", 19),
        (YAML, "Pod", "spec.containers.7.image", 11),
        (YAML, "Secret", "spec.type", 24),
        (YAML, "Service", "spec.type", 30),
        (JSON, "Secret", "spec", 1),
        (JSON, "Pod", "spec.containers.1.image", 7),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (text, kind, field, line) in cases {
        let step = |it: &str| it.parse().map_or(it.into(), Step::Index);
        let path = Vec::from_iter(field.split_terminator('.').map(step));
        // Without line feeds, kubectl reads only a file's first document.
        let is_one_document = !text.contains("\n---");
        let ends = ["\n", "\r\n"].into_iter();
        for end in ends.chain(is_one_document.then_some("\r")) {
            let text = text.replace('\n', end);
            let (file, mut read) = (folder.path().join("f"), Vec::new());
            fs::write(&file, &text).unwrap();
            read_file(&file, &mut |it| read.push(it.unwrap()));
            read_bytes(Path::new("-"), text.into(), &mut |it| {
                read.push(it.unwrap())
            });
            read.retain(|it| it.value["kind"] == kind);
            let mut locator = Locator::default();
            let lines = read.iter().map(|it| locator.locate(&it.origin, &path).line);
            assert_eq!(Vec::from_iter(lines), [line; 2], "{kind} {field}");
        }
    }
}
