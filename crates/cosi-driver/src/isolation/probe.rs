//! Makes two buckets and two accounts for the attempts, and removes them again.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tonic::Status;

use super::{
    attempts::{self, Attempt, OBJECT},
    flaws,
};
use crate::{
    policy::{Mode, Scope},
    store::{Marks, Store, error::failed},
};

/// Starts the names of a probe's accounts. No call to the driver may name one.
pub const PROBE_ACCOUNTS: &str = "ba-probe-";
const TIMEOUT: Duration = Duration::from_secs(120);
/// A probe of this age is no longer running in another replica, even if the clocks differ a little.
const ABANDONED_AFTER: Duration = Duration::from_secs(900);

/// One run of the attempts. It uses nothing that a tenant made, named or can reach.
pub struct Probe {
    store: Arc<Store>,
    /// The time of the start in seconds, a dash and a random number.
    id: String,
}

impl Probe {
    pub fn new(store: Arc<Store>) -> Self {
        let id = format!("{}-{:016x}", now(), fastrand::u64(..));
        Self { store, id }
    }

    /// The probe that was killed long ago and left this user, if the user is a probe's.
    pub fn abandoned(store: Arc<Store>, user: &str) -> Option<Self> {
        let id = user.strip_prefix(PROBE_ACCOUNTS)?;
        let (started, random) = id.split_once('-')?;
        u64::from_str_radix(random, 16).ok()?;
        let age = now().checked_sub(started.parse().ok()?)?;
        let id = id.into();
        (age > ABANDONED_AFTER.as_secs()).then_some(Self { store, id })
    }

    /// The writer is made first and removed last, so that its name leads to all that is left.
    fn writer(&self) -> String {
        format!("{PROBE_ACCOUNTS}{}", self.id)
    }

    fn reader(&self) -> String {
        format!("{}-reader", self.writer())
    }

    fn buckets(&self) -> [String; 2] {
        ["own", "other"].map(|role| format!("flotilla-probe-{}-{role}", self.id))
    }

    /// Call [`Self::clean_up`] afterwards, however this ends.
    pub async fn run(&self) -> Result<Vec<Attempt>, Status> {
        in_time(self.prepare_and_attempt()).await
    }

    async fn prepare_and_attempt(&self) -> Result<Vec<Attempt>, Status> {
        let Store {
            accounts, buckets, ..
        } = &*self.store;
        let dialect = accounts.dialect().await?;
        accounts.reserve(&self.writer()).await?;
        let create = async |name: String| {
            let created = buckets.create(&name, &Marks::new()).await?;
            let bucket = buckets.open(&created.bucket).await?;
            let put = bucket.s3.put_object().bucket(name).key(OBJECT);
            let put = put.body(attempts::content(dialect)).send().await;
            put.map(|_| bucket).map_err(failed("PutObject"))
        };
        let [own, other] = self.buckets();
        let (own, other) = (create(own).await?, create(other).await?);
        let grant = async |user: String, mode| {
            let bucket = own.name.clone();
            let scope = Scope { bucket, mode };
            self.store.grant(&user, &own, &scope, None).await
        };
        let writer = grant(self.writer(), Mode::ReadWrite).await?;
        let reader = grant(self.reader(), Mode::ReadOnly).await?;
        let clients = [&writer, &reader].map(|key| own.with_key(key).s3);
        let made = attempts::make(&clients[0], &clients[1], &own.name, &other.name, dialect);
        let mut made = made.await?;
        made.extend(flaws::try_all(&own, &other, &self.writer(), &writer, dialect).await?);
        Ok(made)
    }

    /// Grants wait for this, so it has a limit too.
    pub async fn clean_up(&self) -> Result<(), Status> {
        in_time(self.remove_all()).await
    }

    async fn remove_all(&self) -> Result<(), Status> {
        let Store {
            accounts, buckets, ..
        } = &*self.store;
        accounts.remove(&self.reader()).await?;
        for name in self.buckets() {
            if let Some(bucket) = buckets.find(&name).await? {
                buckets.open(&bucket).await?.empty().await?;
                buckets.delete(&bucket).await?;
            }
        }
        accounts.remove(&self.writer()).await.map(drop)
    }
}

/// Names what the probe makes.
impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "users and buckets named *-probe-{}*", self.id)
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let outcome = tokio::time::timeout(TIMEOUT, work).await;
    outcome.map_err(|_| Status::deadline_exceeded("the store is too slow"))?
}

fn now() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed();
    since_epoch.unwrap_or_default().as_secs()
}
