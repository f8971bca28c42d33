//! The driver, in terms that belong to no one version of the protocol.

mod args;
mod fault;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use cosi_api::{
    Parameters, grpc,
    grpc::{identity_client::IdentityClient, provisioner_client::ProvisionerClient},
    is_driver_name,
};
use ctrl_common::{Backoff, Failure, Locks, NotReady, Readiness};
use go_compat::duration;
use tokio::{sync::Notify, time::sleep};
use tonic::{Request, Response, Status, transport::Channel};

pub use self::{
    args::Args,
    fault::{Cause, Fault, RETRY_REJECTED},
};

const HEARTBEAT: Duration = Duration::from_secs(1);
const LONGEST_GREETING: Duration = Duration::from_secs(10);
/// IDs are kept in annotations, whose total size is limited.
const LONGEST_ID: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authentication {
    Key,
    Iam,
}

impl Authentication {
    pub fn parse(text: &str) -> Option<Self> {
        [("Key", Self::Key), ("IAM", Self::Iam)]
            .into_iter()
            .find_map(|(name, kind)| text.eq_ignore_ascii_case(name).then_some(kind))
    }
}

/// A driver's answer to a grant.
pub struct Grant {
    pub account: String,
    /// Named values, by protocol.
    pub credentials: BTreeMap<String, BTreeMap<String, String>>,
}

/// Fails `/readyz` while the driver is away.
pub struct Presence {
    readiness: Readiness,
    away: Option<(String, NotReady)>,
}

impl Presence {
    pub fn new(readiness: &Readiness) -> Self {
        Self {
            readiness: readiness.clone(),
            away: None,
        }
    }

    fn away(&mut self, fault: &Fault) {
        let reason = format!("waiting for the driver: {fault}");
        if self.away.as_ref().is_none_or(|(last, _)| *last != reason) {
            tracing::warn!("{reason}");
            self.away = Some((reason.clone(), self.readiness.hold(reason)));
        }
    }
}

pub struct Driver {
    name: String,
    channel: Channel,
    timeout: Duration,
    /// Drivers abort a call on a bucket that another call is working on.
    buckets: Locks,
    is_present: AtomicBool,
    returned: Notify,
}

impl Driver {
    /// Asks once who is there.
    pub async fn connect(args: &Args) -> anyhow::Result<Self> {
        let (mut driver, address) = (Self::unnamed(args)?, args.address()?);
        driver.name = driver
            .greet()
            .await
            .map_err(|fault| anyhow::anyhow!("{address}: {fault}"))?;
        Ok(driver)
    }

    /// Asks until a driver answers.
    pub async fn wait_for(args: &Args, presence: &mut Presence) -> anyhow::Result<Self> {
        let (mut driver, address) = (Self::unnamed(args)?, args.address()?);
        let (backoff, mut failures) = (Backoff::new(Duration::from_millis(50), HEARTBEAT), 0u32);
        driver.name = loop {
            match driver.greet().await {
                Ok(name) => break name,
                Err(fault) => {
                    presence.away(&Fault::new(fault.cause, format_args!("{address}: {fault}")))
                }
            }
            failures = failures.saturating_add(1);
            sleep(backoff.delay(failures)).await;
        };
        presence.away = None;
        tracing::info!(driver = driver.name, %address, "found the driver");
        Ok(driver)
    }

    fn unnamed(args: &Args) -> anyhow::Result<Self> {
        Ok(Self {
            name: String::new(),
            channel: args.channel()?,
            timeout: args.driver_timeout,
            buckets: Locks::default(),
            is_present: AtomicBool::new(true),
            returned: Notify::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The Lease that upstream's sidecar takes for this driver.
    pub fn lease_name(&self) -> String {
        format!("{}-cosi", self.name.to_ascii_lowercase().replace('.', "-"))
    }

    /// Keeps `/readyz` true to the driver, and returns only when another has taken its place.
    pub async fn monitor(&self, mut presence: Presence) -> String {
        loop {
            sleep(HEARTBEAT).await;
            match self.greet().await {
                Ok(name) if !self.is_named(&name) => {
                    return format!("the driver's name changed from {} to {name}", self.name);
                }
                Ok(_) => {
                    presence.away = None;
                    if !self.is_present.swap(true, Ordering::Relaxed) {
                        tracing::info!("the driver is back");
                        self.returned.notify_one();
                    }
                }
                Err(fault) => {
                    self.is_present.store(false, Ordering::Relaxed);
                    presence.away(&fault);
                }
            }
        }
    }

    /// Waits for the driver to come back from an absence.
    pub async fn returned(&self) {
        self.returned.notified().await;
    }

    /// Saves recording an attempt that cannot be made.
    pub fn ensure_present(&self) -> Result<(), Failure> {
        match self.is_present.load(Ordering::Relaxed) {
            true => Ok(()),
            false => Err(Failure::wait(format_args!("driver {}", self.name)).for_admin()),
        }
    }

    /// Returns the bucket's ID.
    pub async fn create(&self, name: &str, parameters: &Parameters) -> Result<String, Fault> {
        let request = grpc::DriverCreateBucketRequest {
            name: name.into(),
            parameters: parameters.clone(),
        };
        let reply = self
            .call(
                name,
                self.provisioner()
                    .driver_create_bucket(self.request(request)),
            )
            .await?;
        checked_id("bucket_id", reply.bucket_id)
    }

    pub async fn delete(&self, bucket: &str, parameters: &Parameters) -> Result<(), Fault> {
        let request = grpc::DriverDeleteBucketRequest {
            bucket_id: bucket.into(),
            delete_context: parameters.clone(),
        };
        removed(
            self.call(
                bucket,
                self.provisioner()
                    .driver_delete_bucket(self.request(request)),
            )
            .await,
        )
    }

    pub async fn grant(
        &self,
        bucket: &str,
        name: &str,
        authentication: Authentication,
        parameters: &Parameters,
    ) -> Result<Grant, Fault> {
        let authentication = match authentication {
            Authentication::Key => grpc::AuthenticationType::Key,
            Authentication::Iam => grpc::AuthenticationType::Iam,
        };
        let request = grpc::DriverGrantBucketAccessRequest {
            bucket_id: bucket.into(),
            name: name.into(),
            authentication_type: authentication.into(),
            parameters: parameters.clone(),
        };
        let reply = self
            .call(
                bucket,
                self.provisioner()
                    .driver_grant_bucket_access(self.request(request)),
            )
            .await?;
        Ok(Grant {
            account: checked_id("account_id", reply.account_id)?,
            credentials: reply
                .credentials
                .into_iter()
                .map(|(protocol, details)| (protocol, details.secrets))
                .collect(),
        })
    }

    pub async fn revoke(
        &self,
        bucket: &str,
        account: &str,
        parameters: &Parameters,
    ) -> Result<(), Fault> {
        let request = grpc::DriverRevokeBucketAccessRequest {
            bucket_id: bucket.into(),
            account_id: account.into(),
            revoke_access_context: parameters.clone(),
        };
        removed(
            self.call(
                bucket,
                self.provisioner()
                    .driver_revoke_bucket_access(self.request(request)),
            )
            .await,
        )
    }

    async fn greet(&self) -> Result<String, Fault> {
        let mut identity = IdentityClient::new(self.channel.clone());
        let call = identity.driver_get_info(grpc::DriverGetInfoRequest {});
        match within(self.timeout.min(LONGEST_GREETING), call).await {
            Ok(info) if is_driver_name(&info.name) => Ok(info.name),
            Ok(info) => Err(Fault::new(
                Cause::Rejected,
                format_args!(
                    "\"{:.80}\" is not a valid name for a driver",
                    info.name.escape_debug().to_string()
                ),
            )),
            Err(fault) if fault.cause == Cause::Rejected => Err(Fault::new(
                fault.cause,
                format_args!("{fault} (the driver may speak COSI v1alpha2 and not v1alpha1)"),
            )),
            Err(fault) => Err(fault),
        }
    }

    async fn call<T>(
        &self,
        bucket: &str,
        call: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<T, Fault> {
        let _lock = self.buckets.lock(bucket).await;
        // Another driver at this address would answer OK to revoking an account that it never had.
        let absence = match self.greet().await {
            Ok(name) if self.is_named(&name) => return within(self.timeout, call).await,
            Ok(name) => format!("{name} answers in its place"),
            Err(fault) => fault.to_string(),
        };
        self.is_present.store(false, Ordering::Relaxed);
        Err(Fault::new(
            Cause::Refused,
            format_args!("the driver is away: {absence}"),
        ))
    }

    fn provisioner(&self) -> ProvisionerClient<Channel> {
        ProvisionerClient::new(self.channel.clone())
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.set_timeout(self.timeout);
        request
    }
}

async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Fault> {
    match tokio::time::timeout(limit, call).await {
        Ok(reply) => Ok(reply?.into_inner()),
        Err(_) => Err(Fault::new(
            Cause::Unknown,
            format_args!("no answer within {}", duration::format(limit)),
        )),
    }
}

fn checked_id(field: &str, id: String) -> Result<String, Fault> {
    match id.len() {
        1..=LONGEST_ID => Ok(id),
        0 => Err(Fault::new(
            Cause::Unknown,
            format_args!("the driver's reply has no {field}"),
        )),
        _ => Err(Fault::new(
            Cause::Unknown,
            format_args!("the driver's {field} is over {LONGEST_ID} bytes"),
        )),
    }
}

fn removed<T>(reply: Result<T, Fault>) -> Result<(), Fault> {
    match reply {
        Err(fault) if fault.cause != Cause::NotFound => Err(fault),
        _ => Ok(()),
    }
}
