use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Settings,
    observe::Observed,
    plan::{Memory, Plan, plan},
    views::{Facts, NamespaceView, View},
};
use crate::fixtures::{changed, scan};

fn read(discovery: Value) -> Result<Arc<Settings>, String> {
    Settings::read(&discovery).map(Arc::new)
}

fn template(kind: &str, changes: Value) -> Value {
    let target = if kind == "Image" {
        "{{image}}"
    } else {
        "{{url}}"
    };
    let spec = json!({"interval": "24h", "scanSpec": {"scanType": "any", "parameters": [target]}});
    let hosts = (kind == "Ingress").then_some(["web.apps.test", "*.{{namespace}}.teams.test"]);
    let owners = json!({"matchLabels": {"flotilla/discovery": "enabled"}});
    changed(
        json!({"name": "t", "kind": kind, "hosts": hosts, "namespaceSelector": owners, "spec": spec}),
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
    plan(settings, seen, &Memory::default(), Timestamp::UNIX_EPOCH)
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

/// Gives the first schedule a Scan in each of these states.
fn with_runs(mut seen: Observed, states: &[&str]) -> Observed {
    let owner =
        json!({"kind": "ScheduledScan", "uid": seen.schedules[0].uid(), "controller": true});
    let run = |state| json!({"metadata": {"ownerReferences": [owner]}, "status": {"state": state}});
    seen.scans = Vec::from_iter(states.iter().map(|it| Arc::new(scan(run(it)))));
    seen
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

const FOREIGN: &str =
    "EndpointSlice web has 192.0.2.9, which is not a pod's own address in this namespace";

#[test]
fn a_service_is_scanned_only_if_its_own_pods_stand_behind_it() {
    let with_spec = |spec: Value| shop(|it| it.services = vec![service(json!({"spec": spec}))]);
    let with_pod = |changes: Value| shop(|it| it.pods = vec![pod(changes)]);
    let with_endpoint = |endpoint: Value| shop(|it| it.slices.push(slice(endpoint)));
    let own = "http://10.89.0.7:80";
    let [named, lost] = ["other.test", "10.88.0.5"].map(|it| FOREIGN.replace("192.0.2.9", it));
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
        (with_endpoint(json!({"addresses": ["other.test"]})), &named),
        (
            with_endpoint(json!({"addresses": ["192.0.2.9"], "conditions": {"ready": false}})),
            FOREIGN,
        ),
        (with_pod(json!({"spec": {"hostNetwork": true}})), &lost),
        (with_pod(json!({"status": {"phase": "Succeeded"}})), &lost),
        (shop(|it| it.slices = vec![slice(not_ready)]), ""),
        (
            shop(|it| it.namespace = namespace(json!({"flotilla/discovery": "no"}))),
            super::UNCLEAR,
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
            with("vpn.apps.test", json!({})),
            "vpn.apps.test is not among the template's hosts",
        ),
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
    for (pattern, repository, is_match) in [
        ("nginx", "docker.io/library/nginx", true),
        ("docker.io/library/nginx", "nginx", true),
        ("team/*", "docker.io/team/db", true),
        ("nginx", "registry.test/nginx", false),
    ] {
        let (some, id) = (
            settings("Image", json!({"repositories": [pattern]})),
            image(repository, 'b'),
        );
        assert_eq!(
            outcome(&some, &shop(|it| it.pods.push(running(&id)))) == id,
            is_match,
            "{pattern}"
        );
    }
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
        let mut seen = with_runs(
            settled(&settings, shop(|_| ())),
            &["Init", "Scanning", "Parsing"],
        );
        change(&mut seen);
        let plan = planned(&settings, &seen);
        let suspends = plan
            .to_apply
            .first()
            .map(|it| it["spec"]["suspend"] == true);
        assert!(plan.to_stop.is_empty());
        let later = super::plan::plan(&settings, &seen, &plan.memory, at(2));
        let stopped = later.to_stop.iter().flat_map(|it| &it.scans);
        (plan.to_delete.len(), suspends, stopped.count())
    };
    let edit = |seen: &mut Observed, changes: Value| {
        seen.schedules[0] = Arc::new(changed(json!(seen.schedules[0]), changes));
    };
    let (kept, deleted) = ((0, None, 0), (1, None, 0));
    assert_eq!(after(&|it| it.services.clear()), deleted);
    assert_eq!(after(&|it| it.namespace = namespace(json!({}))), deleted);
    assert_eq!(
        after(&|it| it.namespace = namespace(json!({"flotilla/discovery": "true"}))),
        kept
    );
    let moved = json!({"spec": {"clusterIP": "10.89.0.8"}});
    assert_eq!(
        after(&|it| it.services = vec![service(moved.clone())]),
        deleted
    );
    assert_eq!(after(&|it| it.slices.clear()), (0, Some(true), 1));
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
fn a_scan_outlasts_the_endpoints_of_a_rollout_but_not_an_address_that_keeps_changing() {
    let settings = settings("Service", json!({}));
    let mut seen = with_runs(settled(&settings, shop(|_| ())), &["Scanning"]);
    let mut memory = Memory::default();
    for second in [0, 2, 4, 6, 8, 10] {
        seen.slices = vec![slice(json!({"addresses": [format!("10.88.1.{second}")]}))];
        let plan = plan(&settings, &seen, &memory, at(second));
        assert_eq!(plan.to_apply[0]["spec"]["suspend"], true);
        assert_eq!(
            (plan.counts.not_safe, plan.to_stop.len()),
            (1, usize::from(second == 10))
        );
        assert!(second == 10 || plan.wake == Some(Duration::from_secs(2)));
        memory = plan.memory;
    }
    seen.slices = shop(|_| ()).slices;
    assert!(
        plan(&settings, &seen, &memory, at(11))
            .memory
            .held
            .is_empty()
    );
}

#[test]
fn an_unchecked_schedule_is_released_only_after_its_own_suspension_stands() {
    let settings = settings("Service", json!({}));
    let mut seen = settled(&settings, shop(|_| ()));
    let mark = json!({"metadata": {"annotations": {super::UNCHECKED: "off"}}});
    seen.schedules[0] = Arc::new(changed(json!(seen.schedules[0]), mark));
    assert_eq!(planned(&settings, &seen).to_release.len(), 1);
    seen.pods.clear();
    let plan = planned(&settings, &seen);
    assert_eq!((plan.to_apply.len(), plan.to_release.len()), (1, 0));
}

#[test]
fn a_copy_of_a_schedule_is_not_discoverys() {
    let seen = settled(&settings("Service", json!({})), shop(|_| ()));
    let is_ours = |metadata: Value| {
        super::is_discovered(&changed(
            json!(seen.schedules[0]),
            json!({"metadata": metadata}),
        ))
    };
    assert!(is_ours(json!({})));
    assert!(!is_ours(
        json!({"name": format!("my-{}", seen.schedules[0].name_any())})
    ));
    assert!(!is_ours(json!({"namespace": "other"})));
}

#[test]
fn a_digest_keeps_its_schedule_under_another_repository() {
    let settings = settings("Image", json!({}));
    let mut seen = settled(&settings, shop(|_| ()));
    let copy = image("a.test/copy", 'a');
    seen.pods.push(pod(
        json!({"status": {"containerStatuses": [{"imageID": copy}]}}),
    ));
    let plan = planned(&settings, &seen);
    assert!(plan.to_delete.is_empty());
    assert_eq!(
        plan.to_apply[0]["metadata"]["uid"],
        json!(seen.schedules[0].uid())
    );
    assert_eq!(outcome(&settings, &seen), copy);
}

#[test]
fn a_name_that_is_too_long_for_a_label_is_refused() {
    let settings = settings("Ingress", json!({"labels": {"site": "{{name}}"}}));
    let name = "a".repeat(64);
    let long = ingress("web.apps.test", json!({"metadata": {"name": name}}));
    let expected = format!("labels.site: {name:?} cannot be a label's value");
    assert_eq!(
        outcome(&settings, &shop(|it| it.ingresses = vec![long])),
        expected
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
    assert_eq!(first.wake, Some(Duration::from_secs(172_800)));
    for (second, runs, deleted) in [
        (172_799, &["Done"][..], 0),
        (172_800, &["Init"], 0),
        (172_800, &["Done", "Init"], 1),
        (172_800, &[], 1),
    ] {
        seen = with_runs(seen, runs);
        let plan = plan(&settings, &seen, &first.memory, at(second));
        assert_eq!(plan.to_delete.len(), deleted, "{second} {runs:?}");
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
        ("Service", parameter("{{host}}"), "spec: needs {{port}}"),
        ("Service", json!({"labels": {"a": "{{url}}"}}), "labels.a: "),
        (
            "Service",
            json!({"labels": {"a": "{{host}}"}}),
            "labels.a: ",
        ),
        ("Image", json!({"labels": {"a": "{{image}}"}}), "labels.a: "),
        ("Image", json!({"labels": {"a": "b c"}}), "labels.a: "),
        (
            "Ingress",
            json!({"hosts": ["*.apps.test"]}),
            "hosts: \"*.apps.test\" lets a tenant",
        ),
        (
            "Ingress",
            json!({"namespaceSelector": null}),
            "hosts: \"web.apps.test\" needs a namespaceSelector",
        ),
        (
            "Image",
            json!({"repositories": ["nginx:1.27"]}),
            "repositories: \"nginx:1.27\" has a tag",
        ),
        (
            "Image",
            json!({"annotations": {"a": "{{host}}"}}),
            "annotations: {{host}} is not",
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
