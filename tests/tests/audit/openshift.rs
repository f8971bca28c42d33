//! Kinds that claim `list` and store nothing, as OpenShift's `projectrequests` does.

use anyhow::Result;
use serde_json::json;
use testbed::{Proxy, Verdict};

use crate::support::*;

#[tokio::test]
async fn a_kind_that_stores_nothing_leaves_the_audit_complete() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.api.apply(&bad("ConfigMap", "default", "a")).await?;
    let (group, groups) = ("project.openshift.io", cluster.api.get("/apis").await?);
    let version = json!({"groupVersion": format!("{group}/v1"), "version": "v1"});
    let added = json!({"name": group, "versions": [version], "preferredVersion": version});
    let groups = with(
        groups.clone(),
        "groups",
        json!([list(&groups["groups"]), &[added]].concat()),
    );
    let policies = [
        template("Flag", FLAG_BAD),
        constraint("Flag", "all", &["/ConfigMap", &format!("{group}/*")]),
    ];

    let status = |word| {
        Verdict::Json(json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": word}))
    };
    let cases = [
        ("projectrequests", "create", status("Success"), true),
        ("projectrequests", "create", Verdict::Status(403), true),
        ("others", "create", status("Success"), true),
        ("others", "create", status("Failure"), false),
        ("others", "create", Verdict::Status(403), false),
        ("others", "watch", status("Success"), false),
    ];
    let proxy = Proxy::start(&cluster.account).await?;
    for (plural, verb, answer, is_complete) in cases {
        let case = format!("{plural} {verb} {answer:?}");
        let resource = json!({"name": plural, "singularName": "", "kind": "Request", "namespaced": false, "verbs": ["list", verb]});
        let resources = json!({"groupVersion": version["groupVersion"], "resources": [resource]});
        let groups = groups.clone();
        proxy.set_rule(move |request| match request.path() {
            "/apis" => Verdict::Json(groups.clone()),
            "/apis/project.openshift.io/v1" => Verdict::Json(resources.clone()),
            path if path.contains(group) => answer.clone(),
            _ => Verdict::Forward,
        });
        let checked = Checked::of(
            check_cluster(proxy.kubeconfig(), &policies)?
                .output()
                .await?,
        )?;
        assert_eq!(checked.violations(), ["all: /ConfigMap a"], "{case}");
        assert_eq!(
            checked.gaps().is_empty(),
            is_complete,
            "{case}: {:?}",
            checked.gaps()
        );
    }
    Ok(())
}
