//! The shape and the name of each Job.

use serde_json::{Value, json};

use super::{built, scan_type};
use crate::{
    fixtures::changed,
    job::{Step, label_value, shape},
};

fn names(list: &Value) -> String {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_scan_job_merges_type_and_scan_in_upstreams_order() {
    let kind = scan_type(json!({
        "volumes": [{"name": "own"}],
        "initContainers": [{"name": "first"}],
        "nodeSelector": {"a": "type", "b": "type"},
        "tolerations": [{"key": "type"}],
        "affinity": {"nodeAffinity": {}},
    }));
    let changes = json!({"spec": {
        "env": [{"name": "B"}],
        "volumes": [{"name": "extra"}],
        "volumeMounts": [{"name": "extra", "mountPath": "/x"}],
        "initContainers": [{"name": "second"}],
        "resources": {"limits": {"cpu": "1"}},
        "nodeSelector": {"b": "scan"},
        "tolerations": [],
        "affinity": {},
    }});
    let job = built(changes, "lurker: {runAsUser: 7}", |builder| {
        let mut job = shape::scanner::job(builder, &builder.scan.spec, &kind)?;
        shape::add_urls(&mut job, &Step::Scan, vec!["URL".into()]);
        Ok(job)
    })
    .unwrap();
    let pod = &job["spec"]["template"]["spec"];
    let (scanner, lurker) = (&pod["containers"][0], &pod["containers"][1]);
    assert_eq!(
        names(&pod["volumes"]),
        "own scan-results ca-certificate extra",
        "volumes stay without mounts"
    );
    assert_eq!(names(&pod["initContainers"]), "first second");
    assert_eq!(names(&scanner["env"]), "A B");
    assert_eq!(names(&scanner["volumeMounts"]), "scan-results extra");
    assert_eq!(
        names(&lurker["volumeMounts"]),
        "scan-results ca-certificate"
    );
    assert_eq!(
        (&scanner["command"], &scanner["args"]),
        (&json!(["nmap", "-p", "80"]), &Value::Null)
    );
    assert_eq!(scanner["resources"], json!({"limits": {"cpu": "1"}}));
    assert_eq!(
        lurker["args"],
        json!([
            "--container",
            "nmap",
            "--file",
            "/home/securecodebox/out.xml",
            "--url",
            "URL"
        ])
    );
    assert_eq!(lurker["securityContext"]["runAsUser"], 7);
    assert_eq!(pod["nodeSelector"], json!({"a": "type", "b": "scan"}));
    assert_eq!(
        (&pod["tolerations"], &pod["affinity"]),
        (&json!([{"key": "type"}]), &json!({}))
    );
    assert_eq!(pod["serviceAccountName"], "lurker");
    assert_eq!(
        job["metadata"]["ownerReferences"][0]["blockOwnerDeletion"],
        true
    );
    assert_eq!(
        (
            &job["spec"]["ttlSecondsAfterFinished"],
            &job["spec"]["podFailurePolicy"]
        ),
        (&Value::Null, &Value::Null)
    );
}

#[test]
fn parser_and_hook_pods_carry_the_scans_labels_under_ours() {
    let long = "h".repeat(70);
    let changes =
        || json!({"metadata": {"labels": {"team": "red", "app.kubernetes.io/managed-by": "Helm"}}});
    let definition = json!({"metadata": {"name": long}, "spec": {
        "type": "ReadOnly",
        "env": [{"name": "OWN"}],
        "volumes": [{"name": "own"}],
        "resources": {},
    }});
    let planned = changed(
        json!({"hookName": long, "state": "Pending", "priority": 0}),
        json!({"type": "ReadAndWrite"}),
    );
    let parse = built(changes(), "{}", |it| {
        shape::parser::job(it, &changed(definition.clone(), json!({})))
    })
    .unwrap();
    let hook = built(changes(), "{}", |it| {
        shape::hook::job(it, &changed(definition.clone(), json!({})), &planned)
    })
    .unwrap();
    for (job, kind, volumes, account) in [
        (&parse, "parser", "own ca-certificate", "parser"),
        (
            &hook,
            "read-and-write-hook",
            "ca-certificate own",
            "scan-completion-hook",
        ),
    ] {
        let (labels, pod) = (
            &job["spec"]["template"]["metadata"]["labels"],
            &job["spec"]["template"]["spec"],
        );
        assert_eq!(labels["team"], "red");
        assert_eq!(labels["app.kubernetes.io/managed-by"], "securecodebox");
        assert_eq!(labels["securecodebox.io/job-type"], kind);
        assert_eq!(names(&pod["volumes"]), volumes);
        assert_eq!(
            names(&pod["containers"][0]["env"]),
            "NAMESPACE SCAN_NAME OWN NODE_EXTRA_CA_CERTS"
        );
        assert_eq!(
            pod["containers"][0]["resources"]["limits"]["memory"],
            "200Mi"
        );
        assert_eq!(pod["serviceAccountName"], account);
    }
    assert_eq!(
        hook["metadata"]["labels"]["securecodebox.io/hook-name"]
            .as_str()
            .unwrap()
            .len(),
        63
    );
    assert_ne!(label_value(&long), label_value(&format!("{long}x")));
}

#[test]
fn pod_annotations_come_from_defaults_type_and_scan() {
    let config = "podAnnotations: {defaults: {a: default, b: default, c: default}, allowedFromScans: [c, auto-discovery.securecodebox.io/ignore]}";
    let mut kind = scan_type(json!({}));
    kind.metadata.annotations = Some(
        [(
            "flotilla/pod-annotations".into(),
            r#"{"b": "type", "c": "type"}"#.into(),
        )]
        .into(),
    );
    let asking = |text: &str| {
        let changes = json!({"metadata": {"annotations": {"flotilla/pod-annotations": text}}});
        built(changes, config, |builder| {
            shape::scanner::job(builder, &builder.scan.spec, &kind)
        })
    };
    let job =
        asking(r#"{"c": "scan", "auto-discovery.securecodebox.io/ignore": "false"}"#).unwrap();
    let expected = json!({"a": "default", "b": "type", "c": "scan", "auto-discovery.securecodebox.io/ignore": "true", "sidecar.istio.io/inject": "false"});
    assert_eq!(job["spec"]["template"]["metadata"]["annotations"], expected);
    assert!(
        asking(r#"{"a": "scan"}"#)
            .unwrap_err()
            .contains("allowedFromScans")
    );
    assert!(asking("[1]").unwrap_err().contains("JSON object"));
}

#[test]
fn a_jobs_name_depends_on_uid_step_and_attempt_only() {
    let name = |step: Step, uid, attempt| step.job_name("web", uid, attempt, 0);
    let first = name(Step::Scan, "1", 1);
    assert_eq!(
        (first.len(), &first),
        ("scan-web-".len() + 5, &name(Step::Scan, "1", 1))
    );
    for other in [
        name(Step::Scan, "2", 1),
        name(Step::Scan, "1", 2),
        name(Step::Hook("scan".into()), "1", 1),
    ] {
        assert!(other.starts_with("scan-web-") && other != first);
    }
    let cut = Step::Scan.job_name(&format!("{}.example", "a".repeat(51)), "1", 1, 0);
    assert!(cut.len() == 62 && !cut.contains('.'), "{cut}");
}

#[test]
fn every_job_has_a_deadline_that_its_definition_can_change() {
    let deadline =
        |job: Result<Value, String>| job.map(|job| job["spec"]["activeDeadlineSeconds"].as_i64());
    let asking = |text: &str| json!({"metadata": {"labels": {"flotilla/deadline": text}}});
    let of_job = json!({"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 5}}}});
    let of_pod = json!({"activeDeadlineSeconds": 999_999});
    for (pod, changes, expected) in [
        (json!({}), json!({}), Some(48 * 3600)),
        (json!({}), of_job.clone(), Some(5)),
        (of_pod, json!({}), None),
        (json!({}), changed(of_job, asking("72h")), Some(72 * 3600)),
        (json!({}), asking("0"), None),
    ] {
        let kind = scan_type(pod);
        let kind = changed(
            json!({"metadata": kind.metadata, "spec": kind.spec}),
            changes.clone(),
        );
        let job = built(json!({}), "{}", |it| {
            shape::scanner::job(it, &it.scan.spec, &kind)
        });
        assert_eq!(deadline(job), Ok(expected), "{changes}");
    }
    let planned = json!({"hookName": "d", "state": "Pending", "priority": 0, "type": "ReadOnly"});
    for (changes, expected) in [
        (json!({}), Ok(Some(4 * 3600))),
        (asking("1500ms"), Ok(Some(2))),
        (asking("1d"), Err(true)),
        (asking("-1h"), Err(true)),
    ] {
        let base = json!({"metadata": {"name": "d"}, "spec": {"type": "ReadOnly"}});
        let (definition, planned) = (
            changed::<Value>(base, changes),
            changed(planned.clone(), json!({})),
        );
        let (parser, hook) = (
            changed(definition.clone(), json!({})),
            changed(definition, json!({})),
        );
        for job in [
            built(json!({}), "{}", |it| shape::parser::job(it, &parser)),
            built(json!({}), "{}", |it| shape::hook::job(it, &hook, &planned)),
        ] {
            let names_it = |error: String| error.starts_with("flotilla/deadline of d: ");
            assert_eq!(deadline(job).map_err(names_it), expected);
        }
    }
}
