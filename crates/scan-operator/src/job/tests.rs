//! Tables for the shape of Jobs, the guard and the verdict.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    guard::{Overrides, refusal},
    shape::Builder,
    verdict::{Verdict, cause, verdict},
    view::{JobView, PodView},
    *,
};
use crate::{
    api::{Definition, ScanTypeSpec},
    config::Config,
    fixtures::{changed, scan},
    settings::tests::settings,
};

const CA: &[(&str, &str)] = &[
    ("CUSTOM_CA_CERTIFICATE_EXISTING_CERTIFICATE", "trust"),
    ("CUSTOM_CA_CERTIFICATE_NAME", "ca.crt"),
];

fn scan_type(pod: Value) -> Definition<ScanTypeSpec> {
    let base = json!({
        "metadata": {"name": "nmap"},
        "spec": {
            "extractResults": {"type": "nmap-xml", "location": "/home/securecodebox/out.xml"},
            "jobTemplate": {"spec": {"ttlSecondsAfterFinished": 5, "template": {"spec": {
                "restartPolicy": "OnFailure",
                "containers": [{"name": "nmap", "command": ["nmap"], "args": ["dropped"], "env": [{"name": "A"}]}],
            }}}},
        },
    });
    changed(
        base,
        json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}}),
    )
}

fn built(
    changes: Value,
    config: &str,
    build: impl FnOnce(Builder) -> Result<k8s_openapi::api::batch::v1::Job, String>,
) -> Result<Value, String> {
    let config: Config = serde_saphyr::from_str(config).unwrap();
    build(Builder {
        scan: &scan(changes),
        settings: &settings(CA).unwrap(),
        config: &config,
    })
    .map(|job| json!(job))
}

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
        builder.scan_job(&kind, "URL")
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
        it.parse_job(&changed(definition.clone(), json!({})), vec![])
    })
    .unwrap();
    let hook = built(changes(), "{}", |it| {
        it.hook_job(&changed(definition.clone(), json!({})), &planned, vec![])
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
        built(changes, config, |builder| builder.scan_job(&kind, ""))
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
fn the_guard_names_the_field_that_it_refuses() {
    let init = |container: Value| json!({"initContainers": [changed::<Value>(json!({"name": "i"}), container)]});
    let secured = |context: Value| init(json!({"securityContext": context}));
    let on_host = json!({"volumes": [{"name": "h", "hostPath": {"path": "/"}}]});
    let mounts = json!({"volumeMounts": [{"name": "h", "mountPath": "/h"}]});
    let secret =
        json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]});
    let cover = json!({"volumes": [{"name": "v", "configMap": {"name": "c"}}], "volumeMounts": [{"name": "v", "mountPath": "/bin"}]});
    let scanner = |changes: Value| json!({"containers": [changed::<Value>(json!({"name": "s", "command": ["scan"]}), changes)]});
    for (spec, template, safe, none) in [
        (
            json!({"env": [{"name": "A", "value": "1"}]}),
            on_host.clone(),
            None,
            false,
        ),
        (init(json!({})), json!({}), None, true),
        (
            json!({"volumes": [{"name": "v", "emptyDir": {}}]}),
            json!({}),
            None,
            true,
        ),
        (secret, json!({}), None, true),
        (
            on_host.clone(),
            json!({}),
            Some("spec.volumes[0] is a host path"),
            true,
        ),
        (
            mounts.clone(),
            on_host.clone(),
            Some("spec.volumeMounts"),
            true,
        ),
        (
            init(mounts.clone()),
            on_host.clone(),
            Some("mounts a host path"),
            true,
        ),
        (
            init(json!({"ports": [{"containerPort": 1, "hostPort": 1}]})),
            json!({}),
            Some("host port"),
            true,
        ),
        (
            secured(json!({"privileged": true})),
            json!({}),
            Some("spec.initContainers[0] is privileged"),
            true,
        ),
        (
            secured(json!({"capabilities": {"add": ["NET_RAW"]}})),
            json!({}),
            Some("capabilities"),
            true,
        ),
        (
            secured(json!({"seccompProfile": {"type": "Unconfined"}})),
            json!({}),
            Some("unconfined"),
            true,
        ),
        (
            init(json!({})),
            json!({"hostNetwork": true}),
            Some("host's namespaces"),
            true,
        ),
        (
            init(json!({})),
            json!({"serviceAccountName": "admin"}),
            Some("ServiceAccount"),
            true,
        ),
        (cover.clone(), scanner(json!({})), None, true),
        (
            cover.clone(),
            json!({"serviceAccountName": "admin"}),
            Some("spec.volumes could run its own code as the scan type's ServiceAccount"),
            true,
        ),
        (
            cover.clone(),
            scanner(json!({"securityContext": {"privileged": true}})),
            Some("in a privileged container"),
            true,
        ),
        (
            cover,
            changed(scanner(mounts), on_host),
            Some("on a host path"),
            true,
        ),
        (
            json!({}),
            changed(scanner(json!({})), json!({"hostPID": true})),
            None,
            false,
        ),
        (
            json!({}),
            changed(scanner(json!({"command": []})), json!({"hostPID": true})),
            Some("spec.parameters"),
            true,
        ),
        (
            json!({"volumes": [{"name": "v", "gitRepo": {"repository": "r"}}]}),
            json!({}),
            Some("run a program on the host"),
            true,
        ),
        (
            init(json!({"startupProbe": {"httpGet": {"port": 1}}})),
            json!({}),
            None,
            true,
        ),
        (
            init(
                json!({"lifecycle": {"postStart": {"httpGet": {"host": "other.test", "port": 1}}}}),
            ),
            json!({}),
            Some("another host"),
            true,
        ),
    ] {
        let (scan, template) = (
            scan(json!({"spec": spec})),
            changed(json!({"containers": []}), template),
        );
        let refused = |level| refusal(level, &scan.spec, &template);
        assert_eq!(refused(Overrides::Safe).is_some(), safe.is_some(), "{spec}");
        assert!(
            refused(Overrides::Safe)
                .unwrap_or_default()
                .contains(safe.unwrap_or_default()),
            "{spec}"
        );
        assert_eq!(refused(Overrides::None).is_some(), none, "{spec}");
        assert_eq!(refused(Overrides::All), None);
    }
}

fn job_view(status: Value) -> JobView {
    let job = built(json!({}), "{}", |builder| {
        builder.scan_job(&scan_type(json!({})), "")
    })
    .unwrap();
    JobView::of(&changed(
        job,
        json!({"metadata": {"uid": "j", "resourceVersion": "1"}, "status": status}),
    ))
    .unwrap()
}

/// A pod whose scanner, lurker and sidecar are in these states: an exit code, `run`, or a reason to wait.
fn pod_view(restart: &str, states: &str) -> Arc<PodView> {
    let statuses = ["nmap", "lurker", "proxy"].into_iter().zip(states.split(' ')).map(|(name, state)| {
        let state = match (state.parse::<i32>(), state) {
            (Ok(code), _) => json!({"terminated": {"exitCode": code, "reason": if code == 137 { "OOMKilled" } else { "Error" }}}),
            (_, "run") => json!({"running": {}}),
            (_, reason) => json!({"waiting": {"reason": reason}}),
        };
        json!({"name": name, "state": state})
    });
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "j", "controller": true});
    let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"restartPolicy": restart, "containers": []}});
    Arc::new(
        PodView::of(&changed(
            pod,
            json!({"status": {"containerStatuses": statuses.collect::<Value>()}}),
        ))
        .unwrap(),
    )
}

#[test]
fn only_its_conditions_end_a_job() {
    let condition = |kind, status| json!({"conditions": [{"type": kind, "status": status, "reason": "DeadlineExceeded"}]});
    for (status, expected) in [
        (json!({}), Verdict::Pending(None)),
        (json!({"succeeded": 1, "failed": 3}), Verdict::Running),
        (condition("Failed", "False"), Verdict::Pending(None)),
        (
            condition("Failed", "True"),
            Verdict::Failed("failed: DeadlineExceeded".into()),
        ),
        (condition("Complete", "True"), Verdict::Succeeded),
    ] {
        assert_eq!(
            verdict(&job_view(status.clone()), &[]),
            expected,
            "{status}"
        );
    }
}

#[test]
fn a_job_is_not_replaced_once_it_has_succeeded_nor_for_ever_while_it_fails() {
    let url = "http://s/b/k?X-Amz-Date=20260102T030400Z&X-Amz-Expires=120";
    let parser = changed(json!({"metadata": {"name": "p"}}), json!({"spec": {}}));
    let job = built(json!({}), "{}", |it| {
        it.parse_job(&parser, vec![url.into()])
    })
    .unwrap();
    let view = |attempt: &str, status: Value| {
        let annotations = json!({"flotilla/attempt": attempt, "flotilla/replace": "true"});
        let metadata = json!({"uid": "j", "resourceVersion": "1", "annotations": annotations});
        JobView::of(&changed(
            job.clone(),
            json!({"metadata": metadata, "status": status}),
        ))
        .unwrap()
    };
    for (attempt, status, expected) in [
        ("9", json!({}), true),
        ("2", json!({"failed": 1}), true),
        ("3", json!({"failed": 1}), false),
        (
            "3",
            json!({"uncountedTerminatedPods": {"failed": ["pod"]}}),
            false,
        ),
    ] {
        assert_eq!(
            view(attempt, status.clone()).too_old_at().is_some(),
            expected,
            "{attempt} {status}"
        );
    }
    for (end, expected) in [("Failed", true), ("Complete", false)] {
        let status = json!({"conditions": [{"type": end, "status": "True"}]});
        assert_eq!(view("1", status).to_replace, expected, "{end}");
    }
}

#[test]
fn pods_tell_what_a_job_does_not() {
    let job = job_view(json!({}));
    for (restart, states, expected) in [
        ("Never", "ContainerCreating ContainerCreating", "Pending"),
        ("Never", "ImagePullBackOff run", "Stuck"),
        ("Never", "run run run", "Running"),
        ("Never", "0 run run", "Uploading"),
        ("Never", "0 0", "Running"),
        ("Never", "0 0 run", "Succeeded"),
        ("Never", "1 0 run", "Failed"),
        ("Never", "1 1", "Running"),
        ("OnFailure", "1 run run", "Running"),
        ("OnFailure", "0 1 run", "Uploading"),
        ("OnFailure", "0 66", "Failed"),
    ] {
        let verdict = format!("{:?}", verdict(&job, &[pod_view(restart, states)]));
        assert!(
            verdict.starts_with(expected),
            "{restart} {states}: {verdict}"
        );
    }
    let cause = cause(&job, &[pod_view("Never", "137 1 2")]);
    assert_eq!(
        cause.as_deref(),
        Some("container nmap exited with code 137 (OOMKilled)")
    );
}
