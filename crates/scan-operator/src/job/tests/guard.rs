//! What a Scan may not override.

use serde_json::{Value, json};

use crate::{
    fixtures::{changed, scan},
    job::guard::{Overrides, refusal},
};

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
