//! Discovery. No Job runs here, so nothing connects to the addresses that it finds.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{eventually, scan};

use crate::support::*;

const POD_IP: &str = "10.88.0.5";

fn template(name: &str, kind: &str, parameters: &[&str]) -> Value {
    let spec =
        json!({"interval": "24h", "scanSpec": {"scanType": "probe", "parameters": parameters}});
    json!({"name": name, "kind": kind, "spec": spec})
}

fn core(lab: &Lab, rest: &str) -> String {
    format!("/api/v1/namespaces/{}/{rest}", lab.name)
}

async fn opt_in(lab: &Lab, value: Option<&str>) -> Result<Value> {
    let path = format!("/api/v1/namespaces/{}", lab.name);
    let patch = json!({"metadata": {"labels": {"flotilla/discovery": value}}});
    lab.cluster.patch(&path, &patch).await
}

/// Creates a pod, and gives it the status that a kubelet would.
async fn pod(lab: &Lab, name: &str, ip: &str, image: &str) -> Result<Value> {
    let spec = json!({"containers": [{"name": "app", "image": "localhost/app"}]});
    let pod = json!({"metadata": {"name": name}, "spec": spec});
    lab.cluster.post(&core(lab, "pods"), &pod).await?;
    let container = json!({"name": "app", "image": "localhost/app", "imageID": image, "ready": true, "restartCount": 0});
    let status = json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "containerStatuses": [container]}});
    let path = core(lab, &format!("pods/{name}/status"));
    lab.cluster.patch(&path, &status).await
}

/// Creates a Service whose endpoint is at [`POD_IP`].
async fn service(lab: &Lab, name: &str, changes: Value) -> Result<Value> {
    endpoint(lab, name, POD_IP).await?;
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = json!({"metadata": {"name": name}, "spec": merged(spec, changes)});
    lab.cluster.post(&core(lab, "services"), &service).await
}

async fn endpoint(lab: &Lab, service: &str, ip: &str) -> Result<Value> {
    let labels = json!({"kubernetes.io/service-name": service});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": lab.name, "name": service, "labels": labels},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [ip]}],
    });
    lab.cluster.apply(&slice).await
}

async fn ingress(lab: &Lab, namespace: &str, hosts: &[&str]) -> Result<String> {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let http = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]});
    let rules = Value::from_iter(hosts.iter().map(|host| json!({"host": host, "http": http})));
    let all = format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/ingresses");
    let ingress = json!({"metadata": {"name": "site"}, "spec": {"rules": rules}});
    lab.cluster.post(&all, &ingress).await?;
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    (lab.cluster.patch(&format!("{all}/site/status"), &status)).await?;
    Ok(format!("{all}/site"))
}

/// Waits until the schedules have just these parameters, where a `!` marks those that are suspended.
async fn schedules(lab: &Lab, expected: &[&str]) -> Result<Vec<Value>> {
    let line = |schedule: &Value| {
        let spec = &schedule["spec"];
        let mark = if spec["suspend"] == true { "!" } else { "" };
        format!("{mark}{}", text(&spec["scanSpec"]["parameters"][0]))
    };
    eventually(&format!("the schedules are {expected:?}"), async || {
        let schedules = items(lab.get("scheduledscans").await?);
        let lines = Vec::from_iter(schedules.iter().map(line));
        ensure!(lines == expected, "they are {lines:?}");
        Ok(schedules)
    })
    .await
}

#[tokio::test]
async fn schedules_follow_the_services_that_lead_to_their_own_pods() -> Result<()> {
    let lab = Lab::new("discovery-services").await?;
    let has_asked_for = |resource: &str| {
        let requests = lab.proxy.requests();
        requests.iter().any(|it| it.path().ends_with(resource))
    };
    let _operator = lab.start()?;
    pod(&lab, "web", POD_IP, "").await?;
    let web = service(&lab, "web", json!({"externalIPs": ["192.0.2.9"]})).await?;
    let address = format!("{}:80", text(&web["spec"]["clusterIP"]));
    let alias = json!({"type": "ExternalName", "externalName": "other.test"});
    service(&lab, "alias", alias).await?;
    service(&lab, "manual", json!({"selector": null})).await?;
    opt_in(&lab, Some("enabled")).await?;
    lab.metric(r#"workqueue_depth{controller="discovery",name="discovery"} 0"#)
        .await?;
    lab.scan("plain", json!({})).await?;
    lab.pass(&["scan-plain", "parse-plain"]).await?;
    for resource in ["/namespaces", "/services", "/endpointslices", "/reports"] {
        assert!(!has_asked_for(resource), "{resource}");
    }

    let configure = async |template: &Value, scans: usize| {
        let discovery = json!({"maxSchedules": {"*": 1}, "templates": [template]});
        let config = json!({"discovery": discovery, "limits": {"cluster": scans}});
        lab.configure(&config.to_string()).await
    };
    let plain = template("ports", "Service", &["{{address}}"]);
    let labelled = merged(plain.clone(), json!({"labels": {"service": "{{name}}"}}));
    configure(&labelled, 0).await?;
    let schedule = schedules(&lab, &[&address]).await?.remove(0);
    let metadata = &schedule["metadata"];
    assert_eq!(metadata["labels"]["service"], "web");
    assert_eq!(
        metadata["ownerReferences"][0]["uid"],
        web["metadata"]["uid"]
    );
    lab.event("alias", "is of type ExternalName").await?;
    lab.event("manual", "has no selector").await?;
    lab.metric("flotilla_scans_queued 1").await?;
    assert!(!has_asked_for("/ingresses"));

    // The Scan still waits in the queue when the Service begins to lead elsewhere.
    let scans = items(lab.get("scans?labelSelector=service=web").await?);
    let queued = name(scans.first().context("no Scan")?);
    endpoint(&lab, "web", "192.0.2.9").await?;
    schedules(&lab, &[&format!("!{address}")]).await?;
    lab.gone(&lab.path(&format!("scans/{queued}"))).await?;
    lab.event("web", "NotScanned").await?;
    endpoint(&lab, "web", POD_IP).await?;
    schedules(&lab, &[&address]).await?;
    let live_runs = async |count: usize| {
        let is_live = |scan: &&Value| scan["metadata"]["deletionTimestamp"].is_null();
        let path = lab.path("scans?labelSelector=flotilla/discovered-by");
        lab.until(&path, |all| {
            items(all.clone()).iter().filter(is_live).count() == count
        })
        .await
    };
    // The run that was stopped is made up for.
    live_runs(1).await?;

    // Without its section, discovery checks nothing. A mistake in it holds up nothing else.
    let path = format!("scheduledscans/{}", name(&schedule));
    let is_unchecked = async |reason: Value| {
        let has =
            |it: &Value| it["metadata"]["annotations"]["flotilla/unchecked-because"] == reason;
        lab.until(&lab.path(&path), has).await
    };
    lab.configure("limits: {cluster: 0}").await?;
    is_unchecked(json!("discovery is off")).await?;
    schedules(&lab, &[&format!("!{address}")]).await?;
    live_runs(0).await?;
    lab.metric(r#"flotilla_discovery_targets{schedule_namespace="discovery-services",state="unchecked"} 1"#).await?;
    configure(&template("ports", "Service", &["{{host}}"]), 1).await?;
    is_unchecked(json!("discovery's settings are not valid")).await?;
    lab.scan("other", json!({})).await?;
    lab.pass(&["scan-other", "parse-other"]).await?;
    configure(&labelled, 0).await?;
    is_unchecked(Value::Null).await?;
    schedules(&lab, &[&address]).await?;
    live_runs(1).await?;
    opt_in(&lab, Some("true")).await?;
    lab.event(lab.name, "a value other than enabled").await?;
    schedules(&lab, &[&format!("!{address}")]).await?;
    opt_in(&lab, Some("enabled")).await?;
    schedules(&lab, &[&address]).await?;

    let edit =
        json!({"metadata": {"labels": {"team": "a"}}, "spec": {"scanSpec": {"parameters": ["x"]}}});
    lab.patch(&path, edit).await?;
    configure(&plain, 2).await?;
    let labels = json!({"team": "a", "flotilla/discovered-by": "ports"});
    lab.until(&lab.path(&path), |it| it["metadata"]["labels"] == labels)
        .await?;
    schedules(&lab, &[&address]).await?;

    let writes = || {
        let requests = lab.proxy.requests().into_iter();
        requests
            .filter(|it| it.query("fieldManager") == Some("flotilla-discovery"))
            .count()
    };
    let before = writes();
    assert!(before >= 4, "{before}");
    let second = service(&lab, "second", json!({})).await?;
    lab.event(lab.name, "TooManyTargets").await?;
    lab.metric(
        r#"flotilla_discovery_targets{schedule_namespace="discovery-services",state="over_limit"} 1"#,
    )
    .await?;
    assert_eq!(writes(), before);
    lab.cluster.delete(&core(&lab, "services/web")).await?;
    let address = format!("{}:80", text(&second["spec"]["clusterIP"]));
    let schedule = schedules(&lab, &[&address]).await?.remove(0);
    eventually("the new schedule's scan has a Job", async || {
        let stem = format!("scan-{}", name(&schedule));
        ensure!(
            lab.jobs()
                .await?
                .iter()
                .any(|it| name(it).starts_with(&stem))
        );
        Ok(())
    })
    .await?;

    // A user's copy has discovery's label and annotations.
    let spec =
        json!({"schedule": "0 0 29 2 *", "scanSpec": {"scanType": "probe", "parameters": ["own"]}});
    let mut copy = scan::object("ScheduledScan", lab.name, "own", spec);
    for field in ["labels", "annotations"] {
        copy["metadata"][field] = schedule["metadata"][field].clone();
    }
    lab.cluster.apply(&copy).await?;
    opt_in(&lab, None).await?;
    schedules(&lab, &["own"]).await.map(drop)
}

#[tokio::test]
async fn two_replicas_keep_one_schedule_for_each_host_and_digest() -> Result<()> {
    let lab = Lab::new("discovery-hosts").await?;
    let hosts = merged(
        template("web", "Ingress", &["{{url}}"]),
        json!({"hosts": ["shop.apps.test"], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": lab.name}}}),
    );
    let templates = json!([template("cves", "Image", &["{{image}}"]), hosts]);
    let discovery = json!({"keepUnusedImages": "1s", "templates": templates});
    let config = json!({"discovery": discovery, "limits": {"cluster": 0}});
    lab.configure(&config.to_string()).await?;
    let replica = || {
        let sharded = [
            "--leader-elect=true",
            "--shards=2",
            "--metrics-bind-address=0",
        ];
        (lab.operator()?.args(sharded))
            .flag("--leader-election-id", lab.name)
            .flag("--leader-election-namespace", scan::NAMESPACE)
            .spawn()
    };
    let _replicas = [replica()?, replica()?];
    opt_in(&lab, Some("enabled")).await?;

    let image = format!("registry.test/app@sha256:{}", "a".repeat(64));
    pod(&lab, "one", POD_IP, &image).await?;
    pod(&lab, "two", "10.88.0.6", &image).await?;
    service(&lab, "web", json!({})).await?;
    let own = ingress(
        &lab,
        lab.name,
        &["shop.apps.test", "bank.test", "*.apps.test"],
    )
    .await?;
    schedules(&lab, &[&image, "http://shop.apps.test"]).await?;
    lab.event("site", "bank.test is not among").await?;
    lab.event("site", "*.apps.test names no single host")
        .await?;

    let rival = ingress(&lab, "default", &["shop.apps.test"]).await?;
    schedules(&lab, &[&image, "!http://shop.apps.test"]).await?;
    lab.cluster.delete(&rival).await?;
    schedules(&lab, &[&image, "http://shop.apps.test"]).await?;

    lab.cluster.delete(&own).await?;
    lab.cluster.delete(&core(&lab, "pods/one")).await?;
    schedules(&lab, &[&image]).await?;
    // An image's schedule would stay for its first run.
    let runs = lab.path("scans?labelSelector=flotilla/discovered-by=cves");
    lab.until(&runs, |all| {
        !items(all.clone()).is_empty() && !all.to_string().contains("\"flotilla/follows\"")
    })
    .await?;
    for run in items(lab.get("scans").await?) {
        lab.cluster
            .delete(&lab.path(&format!("scans/{}", name(&run))))
            .await?;
    }
    lab.cluster.delete(&core(&lab, "pods/two")).await?;
    schedules(&lab, &[]).await.map(drop)
}
