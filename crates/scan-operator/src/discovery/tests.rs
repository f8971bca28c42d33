use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Settings,
    observe::Observed,
    plan::{Plan, UnusedSince, plan},
    views::{Facts, NamespaceView, View},
};
use crate::{
    config::Config,
    fixtures::{changed, scan},
};

fn read(discovery: Value) -> Result<Arc<Settings>, String> {
    let yaml = json!({"discovery": discovery}).to_string();
    let map: ConfigMap = changed(json!({}), json!({"data": {"config.yaml": yaml}}));
    Ok(Config::read(&map)?.discovery.unwrap())
}

fn template(kind: &str, changes: Value) -> Value {
    let target = if kind == "Image" {
        "{{image}}"
    } else {
        "{{url}}"
    };
    let spec = json!({"interval": "24h", "scanSpec": {"scanType": "any", "parameters": [target]}});
    let hosts = (kind == "Ingress").then_some(["*.apps.test", "*.{{namespace}}.teams.test"]);
    changed(
        json!({"name": "t", "kind": kind, "hosts": hosts, "spec": spec}),
        changes,
    )
}

fn settings(kind: &str, changes: Value) -> Arc<Settings> {
    read(json!({"templates": [template(kind, changes)]})).unwrap()
}

fn view<F: Facts>(mut base: Value, changes: Value) -> Arc<View<F>> {
    base["metadata"] = changed(
        json!({"namespace": "shop", "name": "web", "uid": "uid-web"}),
        base.get("metadata").cloned().unwrap_or(json!({})),
    );
    Arc::new(View::of(changed(base, changes)).unwrap())
}

fn service(changes: Value) -> Arc<View<super::views::ServiceFacts>> {
    let spec = json!({"selector": {"app": "web"}, "clusterIP": "10.89.0.7", "ports": [{"name": "http", "port": 80}]});
    view(json!({"spec": spec}), changes)
}

fn slice(endpoint: Value) -> Arc<View<super::views::SliceFacts>> {
    let metadata = json!({"labels": {"kubernetes.io/service-name": "web"}});
    view(
        json!({"metadata": metadata}),
        json!({"endpoints": [endpoint]}),
    )
}

fn image(repository: &str, digit: char) -> String {
    format!("{repository}@sha256:{}", digit.to_string().repeat(64))
}

fn pod(changes: Value) -> Arc<View<super::views::PodFacts>> {
    let status = json!({"podIPs": [{"ip": "10.88.0.5"}], "containerStatuses": [{"imageID": image("registry.test/web", 'a')}]});
    view(json!({"spec": {}, "status": status}), changes)
}

fn ingress(host: &str, changes: Value) -> Arc<View<super::views::IngressFacts>> {
    let rule =
        json!({"host": host, "http": {"paths": [{"backend": {"service": {"name": "web"}}}]}});
    let status = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    view(
        json!({"spec": {"rules": [rule]}, "status": status}),
        changes,
    )
}

fn namespace(labels: Value) -> NamespaceView {
    let metadata = json!({"name": "shop", "labels": labels});
    NamespaceView::of(&changed(json!({}), json!({"metadata": metadata})))
}

/// A namespace with a pod, its Service and an Ingress, after `change`.
fn shop(change: impl FnOnce(&mut Observed)) -> Observed {
    let mut seen = Observed {
        namespace: namespace(json!({"flotilla/discovery": "enabled"})),
        services: vec![service(json!({}))],
        slices: vec![slice(json!({"addresses": ["10.88.0.5"]}))],
        pods: vec![pod(json!({}))],
        ingresses: vec![ingress("web.apps.test", json!({}))],
        ..Observed::default()
    };
    change(&mut seen);
    seen
}

fn planned(settings: &Settings, seen: &Observed) -> Plan {
    plan(settings, seen, &UnusedSince::new(), Timestamp::UNIX_EPOCH)
}

/// The parameters of the schedules that are written, and then the warnings.
fn outcome(settings: &Settings, seen: &Observed) -> String {
    let plan = planned(settings, seen);
    let parameters = plan
        .to_apply
        .iter()
        .map(|it| &it["spec"]["scanSpec"]["parameters"][0]);
    let parameters = parameters.map(|it| it.as_str().unwrap());
    let notes = plan
        .warnings
        .iter()
        .map(|(.., note)| note.split_once(": ").unwrap().1);
    Vec::from_iter(parameters.chain(notes)).join(" ")
}

/// Gives `seen` the schedules that its plan creates.
fn settled(settings: &Settings, mut seen: Observed) -> Observed {
    for schedule in planned(settings, &seen).to_apply {
        let uid = json!({"metadata": {"uid": schedule["metadata"]["name"]}});
        seen.schedules.push(Arc::new(changed(schedule, uid)));
    }
    assert!(!planned(settings, &seen).has_writes());
    seen
}

const FOREIGN: &str = "EndpointSlice web has an address that is not a pod's own in this namespace";

#[test]
fn a_service_is_scanned_only_if_its_own_pods_stand_behind_it() {
    let with_spec = |spec: Value| shop(|it| it.services = vec![service(json!({"spec": spec}))]);
    let with_pod = |changes: Value| shop(|it| it.pods = vec![pod(changes)]);
    let with_endpoint = |endpoint: Value| shop(|it| it.slices.push(slice(endpoint)));
    let own = "http://10.89.0.7:80";
    let not_ready = json!({"addresses": ["10.88.0.5"], "conditions": {"ready": false}});
    for (seen, expected) in [
        (shop(|_| ()), own),
        (
            with_spec(json!({"externalIPs": ["192.0.2.9"], "loadBalancerIP": "192.0.2.9"})),
            own,
        ),
        (
            with_spec(json!({"clusterIP": "fd00::7", "ports": [{"port": 8443}]})),
            "https://[fd00::7]:8443",
        ),
        (
            with_spec(json!({"ports": [{"port": 53, "protocol": "UDP"}]})),
            "",
        ),
        (
            with_spec(json!({"type": "ExternalName", "externalName": "other.test"})),
            "the Service is of type ExternalName",
        ),
        (
            with_spec(json!({"selector": null})),
            "the Service has no selector",
        ),
        (
            with_spec(json!({"clusterIP": "None"})),
            "the Service has no cluster IP",
        ),
        (with_endpoint(json!({"addresses": ["192.0.2.9"]})), FOREIGN),
        (
            with_endpoint(json!({"addresses": ["10.88.0.5", "192.0.2.9"]})),
            FOREIGN,
        ),
        (with_endpoint(json!({"addresses": ["other.test"]})), FOREIGN),
        (
            with_endpoint(json!({"addresses": ["192.0.2.9"], "conditions": {"ready": false}})),
            FOREIGN,
        ),
        (with_pod(json!({"spec": {"hostNetwork": true}})), FOREIGN),
        (with_pod(json!({"status": {"phase": "Succeeded"}})), FOREIGN),
        (shop(|it| it.slices = vec![slice(not_ready)]), ""),
        (
            shop(|it| it.namespace = namespace(json!({"flotilla/discovery": "no"}))),
            "",
        ),
    ] {
        assert_eq!(outcome(&settings("Service", json!({})), &seen), expected);
    }
}

#[test]
fn a_template_chooses_by_labels_and_ports() {
    let ports =
        json!([{"port": 80}, {"port": 81, "name": "admin"}, {"port": 82, "appProtocol": "https"}]);
    let labelled = json!({"metadata": {"labels": {"tier": "front"}}, "spec": {"ports": ports}});
    let seen = shop(|it| it.services = vec![service(labelled)]);
    let front = json!({"matchLabels": {"tier": "front"}});
    for (changes, expected) in [
        (
            json!({"ports": [80, "https"]}),
            "http://10.89.0.7:80 https://10.89.0.7:82",
        ),
        (
            json!({"ports": ["admin"], "selector": front}),
            "http://10.89.0.7:81",
        ),
        (json!({"selector": {"matchLabels": {"tier": "back"}}}), ""),
        (json!({"namespaceSelector": front}), ""),
        (json!({"protocol": "UDP"}), ""),
    ] {
        assert_eq!(outcome(&settings("Service", changes), &seen), expected);
    }
}

#[test]
fn a_host_is_scanned_only_if_it_is_the_namespaces_own() {
    let with = |host: &str, changes: Value| shop(|it| it.ingresses = vec![ingress(host, changes)]);
    let shared = |host: &str| {
        let mut seen = with(host, json!({}));
        seen.shared_hosts.insert(host.into());
        seen
    };
    let bucket = json!({"spec": {"defaultBackend": {"resource": {"kind": "Bucket", "name": "b"}}}});
    let second = |changes| shop(|it| it.ingresses.push(ingress("web.apps.test", changes)));
    let external = service(json!({"spec": {"type": "ExternalName"}}));
    for (seen, expected) in [
        (shop(|_| ()), "http://web.apps.test"),
        (
            second(json!({"spec": {"tls": [{"hosts": ["*.apps.test"]}]}})),
            "https://web.apps.test",
        ),
        (
            shop(|it| it.services = vec![service(json!({"spec": {"clusterIP": "None"}}))]),
            "http://web.apps.test",
        ),
        (with("web.apps.test", json!({"status": null})), ""),
        (
            with("www.other.test", json!({})),
            "www.other.test is not among the template's hosts",
        ),
        (
            with("apps.test.other.test", json!({})),
            "apps.test.other.test is not among the template's hosts",
        ),
        (
            with("a.b.apps.test", json!({})),
            "a.b.apps.test is not among the template's hosts",
        ),
        (
            with("a.bank.teams.test", json!({})),
            "a.bank.teams.test is not among the template's hosts",
        ),
        (
            with("*.apps.test", json!({})),
            "*.apps.test names no single host",
        ),
        (
            with("-iL.apps.test", json!({})),
            "-iL.apps.test names no single host",
        ),
        (
            shared("web.apps.test"),
            "an Ingress in another namespace also has web.apps.test",
        ),
        (shared("a.shop.teams.test"), "http://a.shop.teams.test"),
        (
            second(bucket),
            "a backend of web.apps.test is not a Service",
        ),
        (
            shop(|it| it.services = vec![external]),
            "Service web is of type ExternalName",
        ),
        (
            shop(|it| it.slices.push(slice(json!({"addresses": ["192.0.2.9"]})))),
            FOREIGN,
        ),
        (shop(|it| it.services.clear()), ""),
    ] {
        assert_eq!(outcome(&settings("Ingress", json!({})), &seen), expected);
    }
}

#[test]
fn each_digest_is_scanned_once_and_none_can_become_a_flag() {
    let running = |id: &str| pod(json!({"status": {"initContainerStatuses": [{"imageID": id}]}}));
    let (all, web) = (
        settings("Image", json!({})),
        image("registry.test/web", 'a'),
    );
    let found = |settings, id: &str| outcome(settings, &shop(|it| it.pods.push(running(id))));
    let other = image("localhost:5000/team/db", 'b');
    assert_eq!(found(&all, &image("zone.test/copy", 'a')), web);
    assert_eq!(
        found(&all, &format!("docker-pullable://{other}")),
        format!("{web} {other}")
    );
    let some = settings("Image", json!({"repositories": ["localhost:5000/*"]}));
    assert_eq!(found(&some, &other), other);
    let odd = [
        "--output=x",
        "-x",
        "a b",
        "a,b",
        "$(KEY)",
        "dir:/etc",
        "a/../b",
        "http://a",
        "/a",
        "",
    ];
    for id in odd
        .map(|it| image(it, 'b'))
        .iter()
        .chain([&"sha256:12".into(), &image("a", '-')])
    {
        let expected = format!("{web} the image ID {id:?} is not a repository with a digest");
        assert_eq!(found(&all, id), expected);
    }
    let ours = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "securecodebox"}}});
    assert_eq!(outcome(&all, &shop(|it| it.pods = vec![pod(ours)])), "");
}

#[test]
fn a_schedule_follows_its_target() {
    let settings = settings("Service", json!({}));
    let after = |change: &dyn Fn(&mut Observed)| {
        let mut seen = settled(&settings, shop(|_| ()));
        let owner =
            json!({"kind": "ScheduledScan", "uid": seen.schedules[0].uid(), "controller": true});
        let run =
            |state| json!({"metadata": {"ownerReferences": [owner]}, "status": {"state": state}});
        seen.scans = Vec::from(["Init", "Scanning", "Parsing"].map(|it| Arc::new(scan(run(it)))));
        change(&mut seen);
        let plan = planned(&settings, &seen);
        let suspends = plan
            .to_apply
            .first()
            .map(|it| it["spec"]["suspend"] == true);
        (plan.to_delete.len(), suspends, plan.to_stop.len())
    };
    let edit = |seen: &mut Observed, changes: Value| {
        seen.schedules[0] = Arc::new(changed(json!(seen.schedules[0]), changes));
    };
    let (kept, deleted) = ((0, None, 0), (1, None, 0));
    assert_eq!(after(&|it| it.services.clear()), deleted);
    assert_eq!(after(&|it| it.namespace = namespace(json!({}))), deleted);
    let moved = json!({"spec": {"clusterIP": "10.89.0.8"}});
    assert_eq!(
        after(&|it| it.services = vec![service(moved.clone())]),
        deleted
    );
    assert_eq!(after(&|it| it.slices.clear()), (0, Some(true), 0));
    assert_eq!(after(&|it| it.pods.clear()), (0, Some(true), 2));
    assert_eq!(
        after(&|it| edit(it, json!({"spec": {"interval": "1s"}}))),
        (0, Some(false), 0)
    );
    assert_eq!(
        after(&|it| edit(it, json!({"spec": {"suspend": true}}))),
        kept
    );
    assert_eq!(
        after(&|it| edit(it, json!({"metadata": {"labels": {"team": "a"}}}))),
        kept
    );
}

#[test]
fn new_targets_wait_at_the_limit_and_displace_none() {
    let limited = |limit: usize| {
        let limits = json!({"*": 0, "shop": limit});
        read(json!({"maxSchedules": limits, "templates": [template("Service", json!({}))]}))
            .unwrap()
    };
    let mut seen = settled(&limited(2), shop(|_| ()));
    let ports = Vec::from_iter((1..=80).map(|port| json!({"port": port})));
    seen.services = vec![service(json!({"spec": {"ports": ports}}))];
    let expected = "http://10.89.0.7:1 discovery.maxSchedules allows this namespace 2";
    assert_eq!(outcome(&limited(2), &seen), expected);
    let plan = planned(&limited(2), &seen);
    assert_eq!((plan.to_delete.len(), plan.counts.over_limit), (0, 78));
    assert_eq!(planned(&limited(0), &seen).to_delete.len(), 1);
    assert_eq!(
        planned(&settings("Service", json!({})), &seen)
            .to_apply
            .len(),
        49
    );
}

#[test]
fn an_images_schedule_outlives_its_pods_for_a_time_but_not_at_the_limit() {
    let settings =
        read(json!({"maxSchedules": {"*": 1}, "templates": [template("Image", json!({}))]}));
    let settings = settings.unwrap();
    let mut seen = settled(&settings, shop(|_| ()));
    seen.pods.clear();
    let first = planned(&settings, &seen);
    assert_eq!(first.wake, Some(Duration::from_secs(3600)));
    for (second, deleted) in [(3599, 0), (3600, 1)] {
        let now = Timestamp::from_second(second).unwrap();
        assert_eq!(
            plan(&settings, &seen, &first.unused_since, now)
                .to_delete
                .len(),
            deleted
        );
    }
    let newer = json!({"status": {"containerStatuses": [{"imageID": image("web", 'b')}]}});
    seen.pods.push(pod(newer));
    let plan = planned(&settings, &seen);
    assert_eq!((plan.to_delete.len(), plan.to_apply.len()), (1, 1));
}

#[test]
fn a_bad_template_is_refused_with_its_field() {
    let parameter = |it: &str| json!({"spec": {"scanSpec": {"parameters": [it]}}});
    for (kind, changes, expected) in [
        (
            "Service",
            parameter("{{name}}"),
            "spec: {{name}} is not one of {{host}}",
        ),
        (
            "Service",
            parameter("{{ .Service.Name }}:1"),
            "spec: {{ .Service.Name }} is not",
        ),
        (
            "Image",
            parameter("{{host}}"),
            "spec: {{host}} is not one of {{image}}",
        ),
        (
            "Service",
            json!({"spec": {"scanSpec": {"envs": []}}}),
            "spec.scanSpec.envs: there is no",
        ),
        (
            "Service",
            json!({"spec": {"scanSpec": {"parameters": [80]}}}),
            "spec: scanSpec.parameters[0]",
        ),
        (
            "Service",
            json!({"spec": {"interval": "7d"}}),
            "spec.interval",
        ),
        (
            "Service",
            json!({"selector": {"app": "web"}}),
            "selector.app: there is no such field",
        ),
        (
            "Service",
            json!({"hosts": ["a.test"]}),
            "hosts: only the kind Ingress",
        ),
        (
            "Ingress",
            json!({"hosts": null}),
            "hosts: list your own domains",
        ),
        ("Ingress", json!({"hosts": ["*"]}), "hosts: \"*\" is not"),
        (
            "Ingress",
            json!({"hosts": ["*.com"]}),
            "hosts: \"*.com\" is not",
        ),
        (
            "Ingress",
            json!({"hosts": ["www.{{namespace}}.com"]}),
            "hosts: \"www.",
        ),
    ] {
        let problem = read(json!({"templates": [template(kind, changes)]})).unwrap_err();
        assert!(
            problem.contains(&format!("discovery template t: {expected}")),
            "{problem}"
        );
    }
    let one = template("Image", json!({}));
    let problem = read(json!({"templates": [one, one]})).unwrap_err();
    assert!(
        problem.contains("an earlier template has it too"),
        "{problem}"
    );
}
