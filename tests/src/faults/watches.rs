//! Delays, cuts and expires the watches that pass the gates.

use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use tokio::sync::watch;

use super::gate::{Reply, boxed};
use super::{Fault, Program};

/// Longer than the second for which scan-operator excuses its cache.
const DELAY: Duration = Duration::from_millis(1500);
/// Long enough for the next writes to be missed.
const SILENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Flow,
    Hold,
    Cut,
    Expire,
}

struct Watch {
    program: Program,
    resource: String,
    orders: watch::Sender<Order>,
}

/// The open watches of one run.
#[derive(Default)]
pub(super) struct Watches(Vec<Watch>);

impl Watches {
    /// Passes on the events of `reply` whole, as long as it is not told otherwise.
    pub fn follow(&mut self, program: Program, resource: &str, reply: Reply) -> Reply {
        self.0.retain(|watch| !watch.orders.is_closed());
        let (orders, receiver) = watch::channel(Order::Flow);
        self.0.push(Watch {
            program,
            resource: resource.to_owned(),
            orders,
        });
        reply.map(|body| {
            let start = Some((body, receiver, Vec::<u8>::new()));
            let frames = futures::stream::try_unfold(start, |state| async {
                let Some((mut body, mut orders, mut pending)) = state else {
                    return Ok(None);
                };
                let frame = |bytes: Vec<u8>| Frame::data(Bytes::from(bytes));
                loop {
                    let order = *orders.borrow_and_update();
                    let whole = pending.iter().rposition(|byte| *byte == b'\n');
                    match (order, whole) {
                        (Order::Cut, _) => bail!("cut by the fault"),
                        (Order::Expire, _) => return Ok(Some((frame(expiry()?), None))),
                        (Order::Hold, _) => orders.changed().await?,
                        (Order::Flow, Some(end)) => {
                            let rest = pending.split_off(end + 1);
                            return Ok(Some((frame(pending), Some((body, orders, rest)))));
                        }
                        (Order::Flow, None) => tokio::select! {
                            changed = orders.changed() => changed?,
                            next = body.frame() => match next {
                                Some(next) => pending.extend(next?.into_data().unwrap_or_default()),
                                None => return Ok(None),
                            },
                        },
                    }
                }
            });
            boxed(StreamBody::new(frames))
        })
    }

    pub fn has(&self, program: Program) -> bool {
        self.open().any(|watch| watch.program == program)
    }

    /// Forgets those of a killed program, whose connections may not have closed yet.
    pub fn forget(&mut self, program: Program) {
        self.0.retain(|watch| watch.program != program);
    }

    /// Starts a fault that concerns watches, at a write to `resource`, and returns the rest of it.
    /// `None` if it is another fault, or if only `spared` programs have a watch.
    pub fn disturb(
        &self,
        fault: Fault,
        resource: &str,
        spared: &[Program],
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (pause, then) = match fault {
            Fault::DelayWatch | Fault::LoseBoth => (DELAY, Order::Flow),
            Fault::CutWatch => (SILENCE, Order::Cut),
            Fault::ExpireWatch => (SILENCE, Order::Expire),
            _ => return None,
        };
        let open = self.open();
        let mut chosen = Vec::from_iter(open.filter(|watch| !spared.contains(&watch.program)));
        if then == Order::Flow && chosen.iter().any(|watch| watch.resource == resource) {
            chosen.retain(|watch| watch.resource == resource);
        }
        let chosen = Vec::from_iter(chosen.into_iter().map(|watch| watch.orders.clone()));
        if chosen.is_empty() {
            return None;
        }
        let tell = move |order| {
            for orders in &chosen {
                orders.send_replace(order);
            }
        };
        tell(Order::Hold);
        Some(async move {
            tokio::time::sleep(pause).await;
            tell(then);
        })
    }

    fn open(&self) -> impl Iterator<Item = &Watch> {
        self.0.iter().filter(|watch| !watch.orders.is_closed())
    }
}

fn expiry() -> Result<Vec<u8>> {
    let event = json!({"type": "ERROR", "object": crate::proxy::status_object(410)?});
    Ok(format!("{event}\n").into_bytes())
}
