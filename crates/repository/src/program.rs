//! Runs the user's helm, kustomize or kubectl within limits.

use std::{
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: usize = 500;
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// No such port exists, so a request fails before it opens a connection.
const NO_PROXY_SERVER: &str = "http://127.0.0.1:99999";

/// How many times as long as one program all of them may take together.
const TOTAL_FACTOR: u32 = 30;

/// How long the programs of one reading may take.
#[derive(Clone, Copy)]
pub struct TimeLimit {
    each: Duration,
    started: Instant,
}

impl TimeLimit {
    /// The limit for one run. The time for all runs together counts from now.
    pub fn starting_now(each: Duration) -> Self {
        let started = Instant::now();
        Self { each, started }
    }
}

/// A program's error up to the first of `marks`, after which it may quote a Secret's value.
pub fn cut(problem: String, marks: &[&str], command: &str) -> String {
    match marks.iter().filter_map(|it| problem.find(it)).min() {
        Some(at) => format!("{}...; run `{command}` for the rest", &problem[..at]),
        None => problem,
    }
}

/// The program of this name on `PATH`. A relative entry could lead into the repository.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|it| it.is_absolute());
    let name = format!("{name}{}", env::consts::EXE_SUFFIX);
    folders.map(|it| it.join(&name)).find(|it| it.is_file())
}

/// An empty folder for one run of a program.
pub struct Workspace {
    /// Its real path.
    pub path: PathBuf,
    _folder: TempDir,
}

impl Workspace {
    pub fn new() -> Result<Self, String> {
        let create = || {
            let folder = tempfile::tempdir()?;
            io::Result::Ok(Self {
                path: folder.path().canonicalize()?,
                _folder: folder,
            })
        };
        create().map_err(|error| format!("cannot create a temporary folder: {error}"))
    }

    /// A command that has none of the user's credentials, plugins or cluster. It runs outside the
    /// repository, whose files could otherwise tell a version manager which program to start.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "HOME"].map(|name| Some((name, env::var_os(name)?)));
        let nothing = self.path.join("nothing");
        command.env_clear().envs(kept.into_iter().flatten());
        command.envs([("HELM_PLUGINS", &nothing), ("KUBECONFIG", &nothing)]);
        command.env("KUBERC", "off");
        // Remote references are refused before the program runs. These stop any that was missed.
        command.env("GIT_ALLOW_PROTOCOL", "none");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, NO_PROXY_SERVER)));
        command.current_dir(&self.path).stdin(Stdio::null());
        command
    }

    /// What the command prints, or why it failed.
    pub fn run(&self, command: Command, limit: TimeLimit) -> Result<Vec<u8>, String> {
        let program = Path::new(command.get_program()).file_stem();
        let name = program.unwrap_or_default().display().to_string();
        let total = limit.each.saturating_mul(TOTAL_FACTOR);
        if limit.started.elapsed() > total {
            return Err(format!(
                "{name} is not run, as rendering has taken {total:?} in all; raise --render-timeout"
            ));
        }
        match self.output(command, limit.each) {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(problem)) => Err(format!("{name} {problem}")),
            Err(error) => Err(format!("cannot run {name}: {error}")),
        }
    }

    fn output(&self, mut command: Command, limit: Duration) -> io::Result<Result<Vec<u8>, String>> {
        let [out, err] = ["stdout", "stderr"].map(|name| self.path.join(name));
        command.stdout(fs::File::create(&out)?);
        command.stderr(fs::File::create(&err)?);
        let size = |file: &Path| file.metadata().map_or(0, |it| it.len());
        let (mut child, started) = (command.spawn()?, Instant::now());
        let problem = loop {
            let status = child.try_wait()?;
            match status {
                _ if size(&out) + size(&err) > MAX_OUTPUT_BYTES => {
                    break format!(
                        "printed more than the limit of {} MiB",
                        MAX_OUTPUT_BYTES >> 20
                    );
                }
                Some(status) if status.success() => return fs::read(out).map(Ok),
                Some(status) => return Ok(Err(format!("failed: {}", message(&err, status)?))),
                None if started.elapsed() > limit => {
                    break format!("took longer than {limit:?}; raise --render-timeout");
                }
                None => thread::sleep(POLL_INTERVAL),
            }
        };
        child.kill()?;
        child.wait()?;
        Ok(Err(problem))
    }
}

/// The program's error on one line, without the warnings that come before it.
fn message(stderr: &Path, status: std::process::ExitStatus) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(stderr)?
        .take(1 << 20)
        .read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let starts = ["Error: ", "error: "];
    let error = starts.iter().find_map(|start| text.split_once(start));
    let error = error.map_or(&*text, |it| it.1);
    let error = error.split("\n\n").next().unwrap_or_default();
    let mut line = Vec::from_iter(error.split_whitespace()).join(" ");
    line.truncate(line.floor_char_boundary(MAX_MESSAGE_BYTES));
    Ok(if line.is_empty() {
        status.to_string()
    } else {
        line
    })
}
