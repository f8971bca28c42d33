//! Reads the end of a container's log, and takes the pod's credentials out of it.

use std::{collections::BTreeSet, pin::pin, time::Duration};

use ctrl_common::{Cluster, Failure, Key};
use futures::AsyncReadExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, api::LogParams};
use serde_json::json;

use super::{
    plan::{Log, Run},
    redact::Redactor,
};
use crate::{api, job::guard::references};

const READ: &str = "read the container's log";
const MOST_LINES: i64 = 200;
const MOST_BYTES: usize = 64 << 10;
/// The node of a pod that has failed may be down.
const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Each Secret costs a request, and each of its lines a search of the log.
const MOST_SECRETS: usize = 100;
const MOST_SEARCHES: usize = 10_000;
/// A variable this long may be a token or a webhook's URL, in a definition that few may read.
const SHORTEST_VARIABLE: usize = 16;
const PUBLIC_VARIABLES: [&str; 2] = ["SCAN_NAME", "NAMESPACE"];

/// The text to keep, or `None` if there is no log.
pub async fn read(
    cluster: &Cluster,
    namespace: &str,
    log: &Log,
) -> Result<Option<String>, Failure> {
    let pod = cluster.get::<Pod>(&Key::new(namespace, &log.pod)).await?;
    // Another pod may have taken the name.
    let is_ours =
        |pod: &Pod| api::controller(&pod.metadata, "Job").is_some_and(|it| it.0 == log.job_uid);
    let Some(pod) = pod.filter(is_ours) else {
        return Ok(None);
    };
    let end = tokio::time::timeout(TIME_LIMIT, end_of(cluster, namespace, log)).await;
    let end = end.map_err(Failure::during(READ))??;
    if end.is_empty() {
        return Ok(None);
    }
    let text = redacted(cluster, namespace, &pod, &end).await?;
    let (container, pod) = (&log.container, &log.pod);
    Ok(Some(format!(
        "The end of the log of container {container} in pod {pod}:\n{text}"
    )))
}

async fn end_of(cluster: &Cluster, namespace: &str, log: &Log) -> Result<String, Failure> {
    // The parameter limitBytes would keep the start of those lines.
    let params = LogParams {
        container: Some(log.container.clone()),
        previous: log.run == Run::Previous,
        tail_lines: Some(MOST_LINES),
        ..LogParams::default()
    };
    let pods = Api::<Pod>::namespaced(cluster.client().clone(), namespace);
    let mut stream = pin!(match pods.log_stream(&log.pod, &params).await {
        // The pod has gone, or the kubelet no longer has that run of the container.
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404) => {
            return Ok(String::new());
        }
        stream => stream.map_err(Failure::during(READ))?,
    });
    let (mut end, mut piece, mut is_cut) = (Vec::new(), vec![0; 16 << 10], false);
    while let length @ 1.. = (stream.read(&mut piece).await).map_err(Failure::during(READ))? {
        end.extend_from_slice(&piece[..length]);
        is_cut |= end.len() > MOST_BYTES;
        end.drain(..end.len().saturating_sub(MOST_BYTES));
    }
    let end = String::from_utf8_lossy(&end);
    // A line that is cut could start in the middle of a secret.
    let whole_lines = end.split_inclusive('\n').skip(usize::from(is_cut));
    Ok(whole_lines.collect())
}

/// Holds one Secret at a time, since a pod can name a hundred of 1 MiB each.
async fn redacted(
    cluster: &Cluster,
    namespace: &str,
    pod: &Pod,
    log: &str,
) -> Result<String, Failure> {
    let too_many = || {
        let problem = "they are too many or too long to be taken out of the log";
        Err(Failure::stall("the pod's Secrets", problem))
    };
    let names = BTreeSet::from_iter(references(&json!(pod.spec)).into_iter().map(|it| it.name));
    if names.len() > MOST_SECRETS {
        return too_many();
    }
    let mut redactor = Redactor::new(log, MOST_SEARCHES);
    let specs = pod.spec.iter();
    for container in specs.flat_map(|it| {
        it.containers
            .iter()
            .chain(it.init_containers.iter().flatten())
    }) {
        for argument in container.args.iter().flatten() {
            redactor.hide_url(argument);
        }
        let variables = container.env.iter().flatten();
        let private = variables.filter(|it| !PUBLIC_VARIABLES.contains(&it.name.as_str()));
        let values = private.filter_map(|it| it.value.as_ref());
        for value in values.filter(|it| it.len() >= SHORTEST_VARIABLE) {
            redactor.hide_value(value.as_bytes());
        }
    }
    for name in &names {
        let secret = cluster.get::<Secret>(&Key::new(namespace, name)).await?;
        for (_, value) in secret.and_then(|it| it.data).into_iter().flatten() {
            redactor.hide_value(&value.0);
        }
    }
    redactor.finish().map_or_else(too_many, Ok)
}
