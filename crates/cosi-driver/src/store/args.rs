//! The flags that choose a back end, and the start on it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tonic::Code;

use super::{
    Accounts, Buckets, Quotas, Store, endpoint::PublicUrl, garage::Garage, iam::Iam, minio::Minio,
    s3::S3Buckets,
};
use crate::sdk;

/// A store that stays silent for this long counts as down.
const VERIFY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Backend {
    Iam,
    Minio,
    Garage,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// The API that makes accounts and keys. iam is for AWS, Ceph and SeaweedFS
    #[arg(
        long,
        env = "COSI_DRIVER_BACKEND",
        default_value = "iam",
        global = true
    )]
    backend: Backend,

    /// The S3 URL that goes into Secrets [default: the one that the driver uses]
    #[arg(long, env = "COSI_PUBLIC_S3_URL", value_name = "URL")]
    public_s3_url: Option<String>,

    /// The path of new IAM users, such as /cosi/
    #[arg(long, env = "COSI_IAM_USER_PATH", value_name = "PATH", value_parser = user_path, global = true)]
    iam_user_path: Option<String>,

    /// The policy that is the permissions boundary of new IAM users
    #[arg(long, env = "COSI_IAM_PERMISSIONS_BOUNDARY", value_name = "ARN", value_parser = policy_arn, global = true)]
    iam_permissions_boundary: Option<String>,

    /// The URL of Garage's admin API. Its token is in GARAGE_ADMIN_TOKEN
    #[arg(long, env = "GARAGE_ADMIN_URL", value_name = "URL", global = true)]
    garage_admin_url: Option<String>,
}

fn user_path(text: &str) -> Result<String, &'static str> {
    let is_plain = text.len() <= 512 && text.bytes().all(|c| c.is_ascii_graphic());
    (is_plain && text.starts_with('/') && text.ends_with('/'))
        .then(|| text.into())
        .ok_or("expected a path that starts and ends with /")
}

fn policy_arn(text: &str) -> Result<String, &'static str> {
    (text.starts_with("arn:") && text.contains(":policy/"))
        .then(|| text.into())
        .ok_or("expected an ARN such as arn:aws:iam::123456789012:policy/NAME")
}

impl Backend {
    /// Its name as a flag's value, and what it needs of the store.
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Iam => (
                "iam",
                "the IAM API, which MinIO and Garage lack: for those, use --backend=minio or --backend=garage",
            ),
            Self::Minio => ("minio", "MinIO's admin API at the S3 URL"),
            Self::Garage => ("garage", "the admin API of Garage 2 at --garage-admin-url"),
        }
    }
}

impl Store {
    /// Fails if the store does not fit the back end, and returns false if it is down.
    pub async fn verify(&self) -> Result<bool> {
        let (name, needs) = self.backend.describe();
        match tokio::time::timeout(VERIFY_TIMEOUT, self.accounts.verify()).await {
            Ok(Ok(())) => return Ok(true),
            Ok(Err(status)) => match (status.code(), status.message()) {
                // This is how rustls reports an answer that is not TLS.
                (_, cause) if cause.contains("InvalidContentType") => {
                    bail!("{cause}. If the store has no TLS, start its URL with http://")
                }
                (Code::Unavailable, cause) => tracing::warn!("the store is unavailable: {cause}"),
                (Code::FailedPrecondition, cause) => bail!("{cause}"),
                (Code::PermissionDenied | Code::Unauthenticated, cause) => bail!(
                    "{cause}. Check the driver's credentials and their rights. --backend={name} needs {needs}"
                ),
                (_, cause) => bail!("{cause}. --backend={name} needs {needs}"),
            },
            Err(_) => tracing::warn!("the store is unavailable: it does not answer"),
        }
        Ok(false)
    }
}

impl Args {
    /// Fails if the settings or the store do not fit the back end. A store that is down is no
    /// reason to fail, since it may come back.
    pub async fn connect(self, driver: &str) -> Result<Store> {
        let (name, _) = self.backend.describe();
        let store = self.build(driver).await;
        let mut store = store.with_context(|| format!("cannot use --backend={name}"))?;
        store.is_verified = store.verify().await?;
        Ok(store)
    }

    async fn build(self, driver: &str) -> Result<Store> {
        ensure!(
            self.backend == Backend::Iam
                || (self.iam_user_path.is_none() && self.iam_permissions_boundary.is_none()),
            "--iam-user-path and --iam-permissions-boundary need --backend=iam"
        );
        let config = sdk::config().await?;
        let for_s3 = std::env::var("AWS_ENDPOINT_URL_S3").ok();
        let s3_url = for_s3.or(config.endpoint_url().map(str::to_owned));
        let s3 = aws_sdk_s3::config::Builder::from(&config).force_path_style(s3_url.is_some());
        let s3 = aws_sdk_s3::Client::from_conf(s3.build());
        let own_url = || s3_url.as_deref().context("AWS_ENDPOINT_URL is not set");
        let s3_buckets = Arc::new(S3Buckets::new(s3.clone(), driver));

        type Parts = (Arc<dyn Buckets>, Arc<dyn Accounts>, Option<Arc<dyn Quotas>>);
        let (buckets, accounts, quotas): Parts = match self.backend {
            Backend::Iam => {
                let (path, boundary) = (self.iam_user_path, self.iam_permissions_boundary);
                let iam = Iam::new(&config, s3, path, boundary);
                (s3_buckets, Arc::new(iam), None)
            }
            Backend::Minio => {
                let minio = Arc::new(Minio::new(&config, own_url()?)?);
                (s3_buckets, minio.clone(), Some(minio))
            }
            Backend::Garage => {
                own_url()?;
                let url = self.garage_admin_url;
                let url = url.context("--garage-admin-url is not set")?;
                let token = std::env::var("GARAGE_ADMIN_TOKEN").ok();
                let token = token.context("GARAGE_ADMIN_TOKEN is not set")?;
                let garage = Arc::new(Garage::new(&url, token.trim(), s3, driver)?);
                (garage.clone(), garage.clone(), Some(garage))
            }
        };
        Ok(Store {
            buckets,
            accounts,
            quotas,
            is_verified: false,
            backend: self.backend,
            public_url: PublicUrl::new(self.public_s3_url.or(s3_url), &config),
            expiry_turn: Default::default(),
        })
    }
}
