//! What a Scan may add to its pod.

use base64::{Engine, prelude::*};
use serde_json::{Value, json};

use super::scan_type;
use crate::{
    api::annotation,
    fixtures::{changed, scan},
    job::guard::{Denial, Found, Guard, Overrides},
};

/// Only the Secrets `plain` and `token` exist.
fn review(level: Overrides, spec: &Value, pod: &Value, allowed: &str) -> Result<Value, Denial> {
    let (scan, mut kind) = (scan(json!({"spec": spec})), scan_type(pod.clone()));
    kind.metadata.annotations = Some([(annotation::SCAN_OVERRIDES.into(), allowed.into())].into());
    let guard = Guard::new(level, &scan.spec, &kind);
    let secrets = guard.secrets().into_iter().map(|name| {
        let found = match name.as_str() {
            "plain" => Found::Ordinary,
            "token" => Found::Restricted("holds a token"),
            _ => Found::Missing,
        };
        (name, found)
    });
    guard.review(&secrets.collect()).map(|spec| json!(spec))
}

/// The entries that the refusal names, which must be enough to lift it.
fn needs(level: Overrides, spec: &Value, pod: &Value) -> String {
    assert!(review(Overrides::All, spec, pod, "").is_ok(), "{spec}");
    let refusal = match review(level, spec, pod, "") {
        Ok(_) => return String::new(),
        Err(Denial::Refused(refusal)) => refusal,
        Err(waiting) => panic!("{spec}: {waiting:?}"),
    };
    let (_, entries) = refusal.split_once("flotilla/scan-overrides: ").unwrap();
    assert!(review(level, spec, pod, entries).is_ok(), "{refusal}");
    entries.to_owned()
}

fn init(container: Value) -> Value {
    json!({"initContainers": [changed::<Value>(json!({"name": "i"}), container)]})
}

fn secured(context: Value) -> Value {
    init(json!({"securityContext": context}))
}

fn volume(source: Value) -> Value {
    json!({"volumes": [changed::<Value>(json!({"name": "v"}), source)]})
}

fn secret_env(name: &str, optional: bool) -> Value {
    let secret = json!({"name": name, "key": "k", "optional": optional});
    json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": secret}}]})
}

fn scanner(changes: Value) -> Value {
    json!({"containers": [changed::<Value>(json!({"name": "s", "command": ["scan"]}), changes)]})
}

#[test]
fn a_scan_of_an_ordinary_type_may_add_what_stays_within_its_pod() {
    let projected = |source| volume(json!({"projected": {"sources": [source]}}));
    let probe = |host| init(json!({"startupProbe": {"httpGet": {"port": 1, "host": host}}}));
    let mount = json!({"name": "v", "mountPath": "/v", "mountPropagation": "HostToContainer"});
    for (spec, expected) in [
        (json!({"env": [{"name": "A", "value": "1"}]}), ""),
        (json!({"tolerations": [{"key": "k"}], "cascades": {}}), ""),
        (secret_env("plain", false), ""),
        (volume(json!({"emptyDir": {}})), ""),
        (volume(json!({"configMap": {"name": "c"}})), ""),
        (projected(json!({"secret": {"name": "plain"}})), ""),
        (init(json!({"resources": {}, "securityContext": {}})), ""),
        (secured(json!({"privileged": false, "runAsUser": 7})), ""),
        (probe(""), ""),
        (probe("other.test"), "initContainers.startupProbe"),
        (secret_env("token", true), "secrets.token"),
        (init(secret_env("token", false)), "secrets.token"),
        (
            init(json!({"envFrom": [{"secretRef": {"name": "token"}}]})),
            "secrets.token",
        ),
        (
            volume(json!({"secret": {"secretName": "token"}})),
            "secrets.token",
        ),
        (
            projected(json!({"secret": {"name": "token"}})),
            "secrets.token",
        ),
        (
            projected(json!({"serviceAccountToken": {"path": "p"}})),
            "volumes.projected.sources.serviceAccountToken",
        ),
        (
            init(json!({"ports": [{"containerPort": 1, "hostPort": 1}]})),
            "initContainers.ports.hostPort",
        ),
        (
            json!({"volumeMounts": [mount]}),
            "volumeMounts.mountPropagation",
        ),
        (
            json!({"resources": {"claims": [{"name": "gpu"}]}}),
            "resources.claims",
        ),
    ] {
        assert_eq!(
            needs(Overrides::Safe, &spec, &json!({})),
            expected,
            "{spec}"
        );
    }
    for source in "hostPath nfs iscsi csi gitRepo ephemeral persistentVolumeClaim".split(' ') {
        let needed = needs(Overrides::Safe, &volume(json!({source: {}})), &json!({}));
        assert_eq!(needed, format!("volumes.{source}"));
    }
    for (context, field) in [
        (json!({"runAsUser": 0}), "runAsUser"),
        (json!({"runAsNonRoot": false}), "runAsUser"),
        (json!({"privileged": true}), "privileged"),
        (json!({"capabilities": {"add": ["A"]}}), "capabilities.add"),
        (json!({"procMount": "Unmasked"}), "procMount"),
        (json!({"seLinuxOptions": {"level": "s0"}}), "seLinuxOptions"),
        (
            json!({"seccompProfile": {"type": "Localhost"}}),
            "seccompProfile",
        ),
    ] {
        let needed = needs(Overrides::Safe, &secured(context), &json!({}));
        assert_eq!(needed, format!("initContainers.securityContext.{field}"));
    }
}

#[test]
fn a_refusal_says_when_its_entries_give_the_node_away() {
    for (spec, is_warned_of) in [
        (volume(json!({"hostPath": {}})), true),
        (secured(json!({"privileged": true})), true),
        (secured(json!({"runAsUser": 0})), false),
        (volume(json!({"nfs": {}})), false),
    ] {
        let refusal = format!("{:?}", review(Overrides::Safe, &spec, &json!({}), ""));
        assert_eq!(refusal.contains("the node"), is_warned_of, "{refusal}");
    }
}

#[test]
fn a_type_is_powerful_by_anything_that_reaches_beyond_its_pod() {
    let secured = |context| scanner(json!({"securityContext": context}));
    let claim = |read_only| volume(json!({"persistentVolumeClaim": {"readOnly": read_only}}));
    for (pod, is_powerful) in [
        (json!({"serviceAccountName": "lurker"}), false),
        (json!({"hostNetwork": false, "affinity": {}}), false),
        (secured(json!({"runAsNonRoot": false})), false),
        (scanner(secret_env("plain", false)), false),
        (claim(true), false),
        (claim(false), true),
        (scanner(secret_env("token", false)), true),
        (json!({"serviceAccount": "admin"}), true),
        (json!({"hostPID": true}), true),
        (volume(json!({"nfs": {}})), true),
        (secured(json!({"privileged": true})), true),
        (secured(json!({"capabilities": {"add": ["NET_RAW"]}})), true),
        (
            json!({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}),
            true,
        ),
    ] {
        let spec = json!({"env": [{"name": "LD_PRELOAD", "value": "/own.so"}]});
        let expected = if is_powerful { "env.LD_PRELOAD" } else { "" };
        assert_eq!(needs(Overrides::Safe, &spec, &pod), expected, "{pod}");
        assert_eq!(needs(Overrides::Safe, &json!({}), &pod), "", "{pod}");
    }
}

#[test]
fn a_scan_of_a_powerful_type_chooses_no_code() {
    let pod = volume(json!({"name": "host", "hostPath": {"path": "/"}}));
    let mounts = |name| json!({"volumeMounts": [{"name": name, "mountPath": "/bin"}]});
    for (spec, expected) in [
        (init(json!({})), "initContainers"),
        (init(mounts("host")), "initContainers, typeVolumes.host"),
        (mounts("scan-results"), "volumeMounts"),
        (volume(json!({})), "volumes.emptyDir"),
        (secret_env("later", true), "env.A, secrets.later"),
    ] {
        assert_eq!(needs(Overrides::Safe, &spec, &pod), expected, "{spec}");
    }
    let without_command = changed(pod, scanner(json!({"command": []})));
    let needed = needs(Overrides::Safe, &json!({}), &without_command);
    assert_eq!(needed, "parameters");
}

#[test]
fn a_scan_expands_no_variable_of_a_type_that_has_a_token_in_one() {
    let parameter = |text| json!({"parameters": ["-u", text]});
    let expanding = parameter("https://own.test/$(A)");
    let reading = |name, optional| scanner(secret_env(name, optional));
    let powerful = |pod| changed::<Value>(pod, json!({"serviceAccountName": "admin"}));
    let all_of_token = scanner(json!({"envFrom": [{"secretRef": {"name": "token"}}]}));
    let mounted = volume(json!({"secret": {"secretName": "token"}}));
    let variable = json!({"env": [{"name": "B", "value": "$(A)"}]});
    for (spec, pod, expected) in [
        (&expanding, reading("token", false), "secrets.token"),
        (&expanding, all_of_token, "secrets.token"),
        (
            &expanding,
            powerful(reading("later", true)),
            "secrets.later",
        ),
        (&variable, reading("token", false), "env.B, secrets.token"),
        (&parameter("$A"), reading("token", false), ""),
        (&expanding, reading("plain", false), ""),
        (&expanding, powerful(reading("plain", false)), ""),
        (&expanding, mounted, ""),
    ] {
        for level in [Overrides::Safe, Overrides::None] {
            assert_eq!(needs(level, spec, &pod), expected, "{spec} {pod}");
        }
    }
    let own_secret = changed(secret_env("plain", false), expanding.clone());
    assert_eq!(needs(Overrides::Safe, &own_secret, &json!({})), "");
    let awaited = review(Overrides::Safe, &expanding, &reading("later", false), "");
    assert!(matches!(awaited, Err(Denial::Waiting(_))), "{awaited:?}");
}

#[test]
fn the_level_none_also_refuses_containers_volumes_and_secrets() {
    for (spec, expected) in [
        (json!({"env": [{"name": "A", "value": "1"}]}), ""),
        (init(json!({})), "initContainers"),
        (volume(json!({"emptyDir": {}})), "volumes.emptyDir"),
        (secret_env("plain", false), "secrets.plain"),
    ] {
        assert_eq!(needs(Overrides::None, &spec, &json!({})), expected);
    }
}

#[test]
fn an_entry_allows_only_what_it_names() {
    let (spec, pod) = (secured(json!({"privileged": true})), json!({}));
    for (entries, is_allowed) in [
        ("initContainers", false),
        ("initContainers.securityContext", false),
        ("env.*,, volumes.*", false),
        ("env.A,\ninitContainers.securityContext.*", true),
        ("*", true),
    ] {
        let outcome = review(Overrides::Safe, &spec, &pod, entries);
        assert_eq!(outcome.is_ok(), is_allowed, "{entries}");
    }
}

#[test]
fn a_missing_secret_is_awaited_or_left_out() {
    let safe = |spec| review(Overrides::Safe, &spec, &json!({}), "");
    let awaited = safe(secret_env("later", false));
    assert!(matches!(awaited, Err(Denial::Waiting(_))), "{awaited:?}");
    let optional = json!({"name": "later", "optional": true});
    for spec in [
        secret_env("later", true),
        init(secret_env("later", true)),
        init(json!({"envFrom": [{"secretRef": optional}]})),
        volume(json!({"secret": {"secretName": "later", "optional": true}})),
        volume(json!({"projected": {"sources": [{"secret": optional}]}})),
    ] {
        let passed = safe(spec).unwrap().to_string();
        assert!(!passed.contains("later"), "{passed}");
    }
}

#[test]
fn an_init_container_never_runs_as_root_unless_the_type_allows_it() {
    let context = |spec, pod, allowed| {
        review(Overrides::Safe, &spec, &pod, allowed).unwrap()["initContainers"][0]
            ["securityContext"]
            .take()
    };
    let shared = |context| json!({"securityContext": context});
    for (own, pod, user) in [
        (json!({}), json!({}), Some(65532)),
        (json!({}), shared(json!({"runAsUser": 0})), Some(65532)),
        (json!({}), scanner(shared(json!({"runAsUser": 7}))), Some(7)),
        (json!({}), shared(json!({"runAsUser": 7})), None),
        (json!({"runAsUser": 8}), json!({}), Some(8)),
        (json!({"runAsNonRoot": true}), json!({}), None),
    ] {
        let context = context(secured(own), pod, "");
        assert_eq!(context["runAsUser"], json!(user));
        assert_eq!(context["runAsNonRoot"], true);
        assert_eq!(context["allowPrivilegeEscalation"], false);
        assert_eq!(context["capabilities"], json!({"drop": ["ALL"]}));
    }
    let any_user = "initContainers.securityContext.runAsUser";
    let confined = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(context(init(json!({})), json!({}), any_user), confined);
}

#[test]
fn a_secret_is_restricted_by_its_type_its_label_or_a_token_in_it() {
    let kubeconfig = |subject| {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": subject}).to_string());
        let file = format!("server: https://a.test\ntoken: e30.{claims}.c2ln\n");
        json!({"data": {"kubeconfig": BASE64_STANDARD.encode(file)}})
    };
    let labels = json!({"resources.gardener.cloud/purpose": "token-requestor"});
    for (secret, is_ordinary) in [
        (json!({"type": "Opaque"}), true),
        (json!({"type": "kubernetes.io/dockerconfigjson"}), true),
        (kubeconfig("alice"), true),
        (kubeconfig("system:serviceaccount:a:b"), false),
        (json!({"metadata": {"labels": labels}}), false),
        (
            json!({"metadata": {"labels": {"flotilla/managed": "true"}}}),
            false,
        ),
        (
            json!({"metadata": {"annotations": {"flotilla/accept-token-of": "a/b"}}}),
            false,
        ),
        (
            json!({"type": "kubernetes.io/service-account-token"}),
            false,
        ),
        (json!({"type": "bootstrap.kubernetes.io/token"}), false),
    ] {
        let found = Found::of(&changed(json!({}), secret.clone()));
        assert_eq!(found == Found::Ordinary, is_ordinary, "{secret}");
    }
}
