//! The scan pod's sidecar: waits for the scanner to succeed, then uploads its result.

mod cluster;
mod pod;
mod trust;
mod upload;

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use clap::{CommandFactory, Parser, builder::NonEmptyStringValueParser};
use clap_complete::Shell;
use nix::sys::signal::{SigSet, Signal};

use crate::{cluster::Cluster, pod::Scanner, upload::Source};

/// Tells the operator and the Job's failure policy that scanning again is no use.
const NO_RESULT: u8 = 66;
const POLL: Duration = Duration::from_millis(500);
/// A new namespace's RoleBinding can take a moment to work. A longer refusal is for good.
const REFUSED_FOR: Duration = Duration::from_secs(30);
const INTERRUPTED: &str = "the pod was stopped before the result was uploaded";

const EXAMPLE: &str = "\
scan-operator adds it to every scan pod, with POD_NAME and NAMESPACE set.

Example:
  lurker --container nmap --file /home/securecodebox/nmap-results.xml --url \"$PRESIGNED_PUT\"";

/// Waits for a container of this pod to succeed, then uploads the file that it wrote
#[derive(Parser)]
#[command(version, after_help = EXAMPLE, args_override_self = true)]
struct Cli {
    /// The scanner's container
    #[arg(long, default_value = "primary", value_parser = NonEmptyStringValueParser::new())]
    container: String,

    /// The result file
    #[arg(long)]
    file: PathBuf,

    /// A presigned PUT. A fresher one in the Job's annotation flotilla/upload-url goes first
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    url: String,

    /// What to do when the scanner wrote no file
    #[arg(long, env = "LURKER_MISSING_RESULT", default_value = "fail", value_parser = ["fail", "empty"])]
    missing_result: String,

    /// The scanner's exit codes, other than 0, that mean success
    #[arg(
        long,
        env = "LURKER_SUCCESS_EXIT_CODES",
        value_name = "CODES",
        value_delimiter = ','
    )]
    success_exit_codes: Vec<i64>,

    /// How many seconds to keep trying while the store or the API server fails
    #[arg(long, env = "LURKER_RETRY_SECONDS", default_value_t = 3600)]
    retry_seconds: u64,

    /// The folder with the ServiceAccount's token and ca.crt
    #[arg(
        long,
        env = "LURKER_ACCOUNT_DIR",
        default_value = "/var/run/secrets/kubernetes.io/serviceaccount"
    )]
    account_dir: PathBuf,

    /// Where the cause of a failure is left for the kubelet
    #[arg(
        long,
        env = "LURKER_TERMINATION_LOG",
        default_value = "/dev/termination-log"
    )]
    termination_log: PathBuf,

    /// Print a shell's completion script
    #[arg(long = "completions", value_name = "SHELL")]
    _completions: Option<Shell>,
}

/// This flag is parsed first and alone, as [`Cli`] would demand its required flags.
#[derive(Parser)]
struct Completions {
    #[arg(long)]
    completions: Shell,
}

/// How one try of a request failed.
enum Fault {
    /// The next try may work.
    Transient(anyhow::Error),
    /// The server understood the request and refused it.
    Refused(anyhow::Error),
}

fn main() -> ExitCode {
    if let Ok(asked) = Completions::try_parse() {
        let mut script = Vec::new();
        clap_complete::generate(
            asked.completions,
            &mut Cli::command(),
            "lurker",
            &mut script,
        );
        return u8::from(io::stdout().write_all(&script).is_err()).into();
    }
    // Go's flags take one dash as well as two.
    let cli = Cli::parse_from(env::args_os().map(|word| {
        match word.to_str() {
            Some(flag)
                if ["-container", "-file", "-url"]
                    .contains(&flag.split('=').next().unwrap_or(flag)) =>
            {
                format!("-{flag}").into()
            }
            _ => word,
        }
    }));
    let (code, cause) = match run(&cli) {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => (
            NO_RESULT,
            format!("no result file at {}", cli.file.display()),
        ),
        Err(error) => (1, format!("{error:#}")),
    };
    report(&cli.termination_log, &cause);
    code.into()
}

fn report(termination_log: &Path, cause: &str) {
    eprintln!("error: {cause}");
    let _ = fs::write(termination_log, cause);
}

/// The first process of a container ignores a signal that it does not handle.
fn exit_on_signals(termination_log: PathBuf) -> Result<()> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT]);
    signals.thread_block()?;
    std::thread::spawn(move || {
        if signals.wait().is_ok() {
            report(&termination_log, INTERRUPTED);
            std::process::exit(1);
        }
    });
    Ok(())
}

/// Returns false if there was no result to upload.
fn run(cli: &Cli) -> Result<bool> {
    exit_on_signals(cli.termination_log.clone())?;
    let limit = Duration::from_secs(cli.retry_seconds);
    let cluster = Cluster::from_env(&cli.account_dir)?;
    eprintln!("waiting for container {} to end", cli.container);
    let pod = loop {
        let pod = retry(limit, REFUSED_FOR, || cluster.pod()).context("cannot read this pod")?;
        match Scanner::of(&pod, &cli.container, &cli.success_exit_codes) {
            Scanner::Unfinished => sleep(POLL),
            Scanner::Succeeded => break pod,
            Scanner::Failed(code) => bail!(
                "container {} exited with code {code}, so nothing is uploaded",
                cli.container
            ),
            Scanner::Interrupted => bail!(INTERRUPTED),
            Scanner::Unknown => bail!("this pod has no container {}", cli.container),
        }
    };

    let source = match Source::open(&cli.file)? {
        Some(source) => source,
        None if cli.missing_result == "empty" => Source::Empty,
        None => return Ok(false),
    };
    let agent = upload::agent();
    // A refusal is worth retrying only while the operator may be about to renew the URL.
    retry(limit, REFUSED_FOR, || {
        let fresh = pod::job(&pod).and_then(|job| cluster.upload_url(job));
        upload::put(&agent, fresh.as_deref().unwrap_or(&cli.url), &source)
    })
    .context("cannot upload the result")?;
    Ok(true)
}

/// Retries with backoff: for `limit` in all, and for `refused_for` while the request is refused.
fn retry<T>(
    limit: Duration,
    refused_for: Duration,
    mut attempt: impl FnMut() -> Result<T, Fault>,
) -> Result<T> {
    let (began, mut refused_since) = (Instant::now(), None);
    let mut pause = Duration::from_millis(200);
    loop {
        let error = match attempt() {
            Ok(value) => return Ok(value),
            Err(Fault::Transient(error)) => {
                refused_since = None;
                error
            }
            Err(Fault::Refused(error)) => {
                if refused_since.get_or_insert_with(Instant::now).elapsed() >= refused_for {
                    return Err(error);
                }
                error
            }
        };
        if began.elapsed() >= limit {
            return Err(anyhow!(
                "gave up after {}s: {error:#}",
                began.elapsed().as_secs()
            ));
        }
        eprintln!("{error:#}; trying again");
        sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(10));
    }
}

impl Fault {
    fn of(status: u16, error: anyhow::Error) -> Self {
        if matches!(status, 408 | 429 | 500..) {
            Self::Transient(error)
        } else {
            Self::Refused(error)
        }
    }
}
