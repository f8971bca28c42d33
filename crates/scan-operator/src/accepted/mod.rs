//! Accepted findings: which findings an AcceptedFinding covers, and the operator's store of them.

mod acceptance;
mod status;
#[cfg(test)]
mod tests;

use ctrl_common::{Context, Key, Store};
use kube::{Api, api::ListParams};

pub use self::{
    acceptance::{Acceptance, Acceptor},
    status::write_statuses,
};
use crate::{
    api::AcceptedFinding,
    watches::{by_namespace, slim, watch},
};

/// Controllers wait for this store only if it can be listed now, since a cluster that has only
/// upstream's CRDs must still run Scans.
pub async fn store(context: &Context, namespaces: &[Option<&str>]) -> Store<AcceptedFinding> {
    let client = context.client().clone();
    let api = match namespaces.first().copied().flatten() {
        Some(namespace) => Api::<AcceptedFinding>::namespaced(client, namespace),
        None => Api::all(client),
    };
    let without =
        "AcceptedFindings cannot be listed: metrics and reports count accepted findings too";
    let watch = watch::<AcceptedFinding>(context, namespaces).optional(without);
    match api.list_metadata(&ListParams::default().limit(1)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => watch.in_background(async {}),
        _ => watch,
    }
    .summaries(slim)
}

/// The valid AcceptedFindings of a namespace, expired ones included.
pub fn in_namespace(store: &Store<AcceptedFinding>, namespace: &str) -> Vec<Acceptance> {
    let found = store.find(&by_namespace(), &Key::global(namespace));
    Vec::from_iter(found.iter().filter_map(|it| Acceptance::read(it).ok()))
}
