//! `check-driver`: tries on a driver what the sidecar relies on.

use std::{collections::BTreeSet, fmt::Display, process::ExitCode};

use cosi_api::Parameters;
use flotilla_text::printable;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    driver::{self, Authentication, Cause, Driver, Fault},
    secret::Spec,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exit code: 0 if every check passed, 1 if any failed, 2 if the driver could not be asked."
)]
pub struct Args {
    /// A parameter of the BucketClass; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    bucket_parameter: Vec<(String, String)>,

    /// A parameter of the BucketAccessClass; repeat it for more
    #[arg(long, value_name = "KEY=VALUE", value_parser = parameter)]
    access_parameter: Vec<(String, String)>,

    /// As in the BucketAccessClass
    #[arg(long, value_name = "TYPE", default_value = "Key", value_parser = ["Key", "IAM"], ignore_case = true)]
    authentication_type: String,

    /// As in the BucketAccess
    #[arg(long, default_value = "S3")]
    protocol: String,
}

fn parameter(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("expected KEY=VALUE")
}

struct Check<'a> {
    driver: Driver,
    args: &'a Args,
    bucket_parameters: Parameters,
    access_parameters: Parameters,
    /// What may exist in the store.
    buckets: BTreeSet<String>,
    accounts: BTreeSet<(String, String)>,
    passed: u32,
    failed: u32,
}

pub async fn run(connection: &driver::Args, args: &Args) -> ExitCode {
    let prepared = async {
        anyhow::Ok((
            Driver::connect(connection).await?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ))
    };
    let (driver, mut interrupt, mut terminate) = match prepared.await {
        Ok(prepared) => prepared,
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            return ExitCode::from(2);
        }
    };
    let mut check = Check {
        driver,
        args,
        bucket_parameters: args.bucket_parameter.iter().cloned().collect(),
        access_parameters: args.access_parameter.iter().cloned().collect(),
        buckets: BTreeSet::new(),
        accounts: BTreeSet::new(),
        passed: 0,
        failed: 0,
    };
    check.note(
        &format!("the driver has a valid name: {}", check.driver.name()),
        Ok::<_, Fault>(()),
    );
    let is_finished = tokio::select! {
        _ = check.exercise() => true,
        _ = interrupt.recv() => false,
        _ = terminate.recv() => false,
    };
    if !is_finished {
        check.note("the checks run to their end", Err::<(), _>("interrupted"));
    }
    check.clean_up().await;
    println!("{} passed, {} failed", check.passed, check.failed);
    if check.failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

impl Check<'_> {
    fn note<T>(&mut self, what: &str, outcome: Result<T, impl Display>) -> Option<T> {
        match &outcome {
            Ok(_) => {
                self.passed += 1;
                println!("ok    {}", printable(what));
            }
            Err(cause) => {
                self.failed += 1;
                println!("FAIL  {}", printable(&format!("{what}: {cause}")));
            }
        }
        outcome.ok()
    }

    async fn exercise(&mut self) -> Option<()> {
        let suffix = format!("check-{:016x}", fastrand::u64(..));
        let (name, account_name) = (format!("bucket-{suffix}"), format!("ba-{suffix}"));
        let created = self.create(&name).await;
        let id = self.note("create a bucket", created)?;
        let repeated = same(self.create(&name).await, &id);
        self.note("repeat the create, and get the same ID", repeated);

        let granted = self.grant(&id, &account_name).await;
        if let Some(account) = self.note("grant access, and get usable credentials", granted) {
            let repeated = same(self.grant(&id, &account_name).await, &account);
            self.note("repeat the grant, and get the same account", repeated);
            let second = self.grant(&id, &format!("{account_name}-1")).await;
            let second = second.and_then(|second| {
                if second == account {
                    Err("got the same account".into())
                } else {
                    Ok(second)
                }
            });
            if let Some(second) = self.note("grant a second account, as a rotation does", second) {
                self.revoke("revoke the second account", &id, &second).await;
            }
            self.revoke("revoke the account", &id, &account).await;
            self.revoke("repeat the revoke", &id, &account).await;
        }
        let unknown = self
            .driver
            .revoke(&id, &format!("{account_name}-2"), &self.access_parameters)
            .await;
        self.note("revoke a request name that was never granted", unknown);
        self.revoke_leftovers().await;

        let deleted = self.driver.delete(&id, &self.bucket_parameters).await;
        self.note("delete the bucket", deleted)?;
        self.buckets.remove(&id);
        let repeated = self.driver.delete(&id, &self.bucket_parameters).await;
        self.note("repeat the delete", repeated)
    }

    async fn create(&mut self, name: &str) -> Result<String, String> {
        let is_first = self.buckets.is_empty() && self.buckets.insert(name.into());
        let outcome = self.driver.create(name, &self.bucket_parameters).await;
        if is_first
            && !outcome
                .as_ref()
                .is_err_and(|fault| fault.cause == Cause::Unknown)
        {
            self.buckets.remove(name);
        }
        self.buckets.extend(outcome.as_ref().ok().cloned());
        outcome.map_err(|fault| fault.to_string())
    }

    async fn grant(&mut self, bucket: &str, name: &str) -> Result<String, String> {
        let Args {
            authentication_type,
            protocol,
            ..
        } = self.args;
        let authentication =
            Authentication::parse(authentication_type).ok_or("unknown authentication type")?;
        let guess = (bucket.to_owned(), name.to_owned());
        let is_new = self.accounts.insert(guess.clone());
        let outcome = self
            .driver
            .grant(bucket, name, authentication, &self.access_parameters)
            .await;
        if is_new
            && !outcome
                .as_ref()
                .is_err_and(|fault| fault.cause == Cause::Unknown)
        {
            self.accounts.remove(&guess);
        }
        let grant = outcome.map_err(|fault| fault.to_string())?;
        self.accounts.insert((bucket.into(), grant.account.clone()));
        Spec::from_grant(&grant, protocol, authentication_type)?;
        Ok(grant.account)
    }

    async fn revoke(&mut self, what: &str, bucket: &str, account: &str) {
        let outcome = self
            .driver
            .revoke(bucket, account, &self.access_parameters)
            .await;
        if self.note(what, outcome).is_some() {
            self.accounts.remove(&(bucket.into(), account.into()));
        }
    }

    async fn revoke_leftovers(&mut self) {
        while let Some((bucket, account)) = self.accounts.first().cloned() {
            self.revoke(&format!("clean up account {account}"), &bucket, &account)
                .await;
            self.accounts.remove(&(bucket, account));
        }
    }

    async fn clean_up(&mut self) {
        self.revoke_leftovers().await;
        for bucket in std::mem::take(&mut self.buckets) {
            let outcome = self.driver.delete(&bucket, &self.bucket_parameters).await;
            self.note(&format!("clean up bucket {bucket}"), outcome);
        }
    }
}

fn same(outcome: Result<String, String>, first: &str) -> Result<(), String> {
    let id = outcome?;
    if id == first {
        Ok(())
    } else {
        Err(format!("got {id} after {first}"))
    }
}
