//! A child process with captured output.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, SysconfVar, sysconf};

use crate::PATIENCE;

const POLL: Duration = Duration::from_millis(10);
const TAIL_LINES: usize = 40;
const TAIL_WIDTH: usize = 600;

/// How to start a [`Process`].
#[derive(Debug)]
#[must_use]
pub struct Launch {
    command: Command,
    stdin: Option<Vec<u8>>,
    stderr: Option<Stdio>,
    patience: Duration,
    quiet: bool,
}

impl Launch {
    /// Adds an argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds `--name=value`, given `--name`.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut flag = OsString::from(format!("{name}="));
        flag.push(value);
        self.arg(flag)
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Supplies standard input, which is otherwise empty.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = Some(input.into());
        self
    }

    /// Sends standard error to `output`, such as a pipe, and does not capture it.
    pub fn stderr(mut self, output: impl Into<Stdio>) -> Self {
        self.stderr = Some(output.into());
        self
    }

    /// Replaces [`PATIENCE`] in this process's waits.
    pub fn patience(mut self, limit: Duration) -> Self {
        self.patience = limit;
        self
    }

    /// Prints no log tail on drop.
    pub fn quiet(mut self) -> Self {
        self.quiet = true;
        self
    }

    /// Starts it.
    pub fn spawn(self) -> Result<Process> {
        let Self {
            mut command,
            stdin,
            stderr: elsewhere,
            patience,
            quiet,
        } = self;
        let program = Path::new(command.get_program()).to_owned();
        // Files, not pipes: a child is never slowed down by how fast we read.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(elsewhere.unwrap_or(stderr.try_clone()?.into()));
        if let Some(input) = stdin {
            let mut file = tempfile::tempfile()?;
            file.write_all(&input)?;
            file.rewind()?;
            command.stdin(file);
        }
        command.process_group(0);
        let child = crate::child::spawn(command)
            .with_context(|| format!("could not start {}", program.display()))?;
        let name = program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        Ok(Process {
            name,
            child,
            stdout,
            stderr,
            patience,
            quiet,
            peak_rss: AtomicU64::new(0),
        })
    }

    /// Runs it to its end.
    pub async fn output(self) -> Result<Output> {
        let process = self.spawn()?;
        let status = process.wait().await?;
        Ok(Output {
            status,
            stdout: process.stdout(),
            stderr: process.stderr(),
        })
    }
}

/// What a finished process left.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// A child process, killed on drop and when this process dies.
///
/// On drop it prints the end of its log, which the test harness shows if the test has failed.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    stdout: File,
    stderr: File,
    patience: Duration,
    quiet: bool,
    peak_rss: AtomicU64,
}

impl Process {
    /// Describes a run of `program`. It inherits the environment, except for what would lead it
    /// to a cluster of the developer's or through a proxy.
    pub fn command(program: impl AsRef<OsStr>) -> Launch {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", "/dev/null");
        for name in ["KUBERNETES_SERVICE_HOST", "POD_NAME", "POD_NAMESPACE"] {
            command.env_remove(name);
        }
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
        Launch {
            command,
            stdin: None,
            stderr: None,
            patience: PATIENCE,
            quiet: false,
        }
    }

    /// Its process ID, which is not reused until this value is dropped.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        text(read_from(&self.stdout, 0))
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        text(read_from(&self.stderr, 0))
    }

    /// Its standard output so far, then its standard error.
    pub fn logs(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// The lines of [`logs`](Self::logs) that are JSON objects.
    pub fn json_logs(&self) -> Vec<serde_json::Value> {
        let logs = self.logs();
        let objects = logs.lines().filter(|line| line.starts_with('{'));
        objects
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Waits for a line that contains `needle`, on either stream, and returns the first.
    pub async fn wait_for_log(&self, needle: &str) -> Result<String> {
        self.wait_for_nth_log(needle, 1).await
    }

    /// Waits until `count` lines since the start contain `needle`, and returns the last of them.
    /// Fails as soon as the process has exited without them.
    pub async fn wait_for_nth_log(&self, needle: &str, count: usize) -> Result<String> {
        let started = Instant::now();
        let mut streams = [(&self.stdout, 0), (&self.stderr, 0)];
        let mut seen = 0;
        loop {
            let exit = self.exit_status()?;
            for (file, offset) in &mut streams {
                let mut fresh = read_from(file, *offset);
                if exit.is_none() {
                    fresh.truncate(
                        fresh
                            .iter()
                            .rposition(|&b| b == b'\n')
                            .map_or(0, |at| at + 1),
                    );
                }
                *offset += fresh.len() as u64;
                let fresh = text(fresh);
                let mut rest = fresh.as_str();
                while let Some(at) = rest.find(needle).filter(|_| !rest.is_empty()) {
                    let line = &rest[rest[..at].rfind('\n').map_or(0, |newline| newline + 1)..];
                    let (line, after) = line.split_once('\n').unwrap_or((line, ""));
                    seen += 1;
                    if seen >= count {
                        return Ok(line.to_owned());
                    }
                    rest = after;
                }
            }
            let outcome = match exit {
                Some(status) => format!("ended ({status})"),
                None if started.elapsed() > self.patience => format!("ran for {:?}", self.patience),
                None => {
                    tokio::time::sleep(POLL).await;
                    continue;
                }
            };
            bail!(
                "{} {outcome} with {seen} of {count} log lines that contain {needle:?}\n{}",
                self.name,
                self.tail()
            );
        }
    }

    /// Sends a signal, such as `SIGTERM`, `SIGKILL`, `SIGSTOP` or `SIGCONT`.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        kill(self.pid(), signal)
            .with_context(|| format!("could not send {signal} to {}", self.name))
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        // It is reaped only on drop, so its ID and its CPU time stay with us.
        let peek = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        Ok(match waitid(Id::Pid(self.pid()), peek)? {
            WaitStatus::Exited(_, code) => Some(ExitStatus::from_raw(code << 8)),
            WaitStatus::Signaled(_, signal, _) => Some(ExitStatus::from_raw(signal as i32)),
            _ => None,
        })
    }

    /// Fails, with the end of its log, if it has exited.
    pub fn ensure_running(&self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => bail!("{} ended ({status})\n{}", self.name, self.tail()),
            None => Ok(()),
        }
    }

    /// Waits for it to exit.
    pub async fn wait(&self) -> Result<ExitStatus> {
        let started = Instant::now();
        loop {
            self.sample_peak_rss();
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            ensure!(
                started.elapsed() < self.patience,
                "{} still runs after {:?}\n{}",
                self.name,
                self.patience,
                self.tail()
            );
            tokio::time::sleep(POLL).await;
        }
    }

    /// The user and system time of all its threads so far, in steps of a clock tick.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id()))?;
        // The second field is the name in brackets, which can hold anything.
        let (_, fields) = stat.rsplit_once(')').context("unexpected /proc/PID/stat")?;
        let times = fields.split_whitespace().skip(11).take(2);
        let ticks = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        let per_second = sysconf(SysconfVar::CLK_TCK)?.context("unknown clock tick")?;
        Ok(Duration::from_secs_f64(ticks as f64 / per_second as f64))
    }

    /// Its highest resident memory so far, in bytes. Once it has exited, this is the last value
    /// that [`wait`](Self::wait) saw.
    pub fn peak_rss(&self) -> Result<u64> {
        self.sample_peak_rss();
        let peak = self.peak_rss.load(Ordering::Relaxed);
        ensure!(peak > 0, "{} ended before its memory was read", self.name);
        Ok(peak)
    }

    /// The bytes of heap and stack that it has resident now. Mapped code is left out.
    pub fn anonymous_rss(&self) -> Result<u64> {
        self.memory("RssAnon:")
            .with_context(|| format!("{} has ended", self.name))
    }

    /// The last lines of its log, for an error message.
    pub fn tail(&self) -> String {
        let mut tail = format!("--- end of the log of {} ({}) ---\n", self.name, self.id());
        for file in [&self.stdout, &self.stderr] {
            let recent = text(read_from(file, length(file).saturating_sub(64 << 10)));
            let lines: Vec<_> = recent.lines().collect();
            for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
                tail.extend(line.chars().take(TAIL_WIDTH).chain(['\n']));
            }
        }
        tail
    }

    fn sample_peak_rss(&self) {
        if let Some(bytes) = self.memory("VmHWM:") {
            self.peak_rss.fetch_max(bytes, Ordering::Relaxed);
        }
    }

    fn memory(&self, field: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kibibytes = status.split_once(field)?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? << 10)
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.id().cast_signed())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
        // A test that fails by returning `Err` is not panicking, so there is no telling here.
        if !self.quiet {
            eprint!("{}", self.tail());
        }
    }
}

fn length(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

/// Reads without moving the file position, which the child shares.
fn read_from(file: &File, offset: u64) -> Vec<u8> {
    let mut bytes = vec![0; length(file).saturating_sub(offset) as usize];
    file.read_exact_at(&mut bytes, offset)
        .map(|()| bytes)
        .unwrap_or_default()
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}
