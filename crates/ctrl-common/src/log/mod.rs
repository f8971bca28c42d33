//! Logs in the shape of Go's zap, through the `tracing` macros.
//!
//! A line has `level`, `ts`, `logger` and `msg`, then the fields of the enclosing spans and its
//! own, flat. `logger` is the macro's `target`, by default the module's path. Nothing is sampled.
//!
//! A thread of its own writes the lines, so an output that nobody reads stops no work. What does not
//! fit in its queue is dropped and counted, and a line in the log says how many are missing there.
//!
//! ```
//! let labels = std::collections::BTreeMap::from([("app", "web")]);
//! tracing::info!(target: "controller", pods = 3, labels = ctrl_common::log::json(&labels), "counted");
//! // {"level":"info","ts":1767366245.123456,"logger":"controller","msg":"counted","pods":3,"labels":{"app":"web"}}
//! ```

mod batch;
mod layer;
mod output;

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Context as _;
pub use batch::{Batch, Fields};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use self::{layer::Lines, output::Output};

/// How long an exiting process waits for its last lines to be read.
const FLUSH: Duration = Duration::from_secs(2);

static OUTPUT: OnceLock<Arc<Output>> = OnceLock::new();

/// The logging flags, which are part of [`Args`](crate::Args).
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// Lowest level that is logged, in either case
    #[arg(
        long,
        alias = "zap-log-level",
        value_name = "LEVEL",
        default_value = "info",
        ignore_case = true,
        help_heading = "Logs"
    )]
    log_level: Level,

    /// One JSON object or one line of text per entry
    #[arg(
        long,
        alias = "zap-encoder",
        value_name = "FORMAT",
        default_value = "json",
        help_heading = "Logs"
    )]
    log_format: Format,

    /// Append to this file instead of stderr
    #[arg(long, value_name = "FILE", help_heading = "Logs")]
    log_file: Option<PathBuf>,

    /// JSON key of the level
    #[arg(
        long,
        value_name = "KEY",
        default_value = "level",
        help_heading = "Logs"
    )]
    log_level_key: String,

    /// How the level is spelled
    #[arg(
        long,
        value_name = "ENCODER",
        default_value = "lower",
        help_heading = "Logs"
    )]
    log_level_encoder: LevelEncoder,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Level {
    Debug,
    Info,
    #[value(alias = "warn")]
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    #[value(alias = "console")]
    Text,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LevelEncoder {
    Lower,
    Capital,
    Color,
    Capitalcolor,
}

/// Makes a field whose value is nested JSON, not a string. The macros call it only if the line is logged.
pub fn json<T: serde::Serialize + ?Sized>(value: &T) -> Box<[u8]> {
    // The layer takes a field of bytes for JSON.
    serde_json::to_vec(value)
        .unwrap_or_else(|error| error.to_string().into_bytes())
        .into()
}

/// Sends this process's logs and panics where the flags say. [`run`](crate::run) calls it; a later
/// call changes nothing. A program without `run` calls [`flush`] before it exits.
pub fn init(args: &Args) -> anyhow::Result<()> {
    if OUTPUT.get().is_some() {
        return Ok(());
    }
    let sink: Box<dyn Write + Send> = match &args.log_file {
        Some(path) => Box::new(
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .with_context(|| format!("cannot open --log-file {}", path.display()))?,
        ),
        None => Box::new(std::io::stderr()),
    };
    let lines = Lines::new(args, sink).context("cannot start the log's thread")?;
    let output = lines.output.clone();
    if tracing::subscriber::set_global_default(subscriber(args, lines)).is_ok() {
        OUTPUT.get_or_init(|| output);
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(ToString::to_string);
            tracing::error!(
                location,
                "panic: {}",
                panic.payload_as_str().unwrap_or("no message")
            );
        }));
    }
    Ok(())
}

/// Gives the lines that are still queued two seconds to be written. No batch waits afterwards.
pub fn flush() {
    stop_waiting_after(Duration::ZERO);
    if let Some(output) = OUTPUT.get() {
        output.flush(FLUSH);
    }
}

/// How many lines this process has dropped because its log could not be written.
pub fn dropped_lines() -> u64 {
    OUTPUT.get().map_or(0, |output| output.dropped())
}

/// Says so if lines were dropped and the log has not caught up since.
pub(crate) fn trouble() -> Option<String> {
    let count = OUTPUT.get()?.unreported();
    (count > 0).then(|| format!("the log cannot be written: {count} lines were dropped"))
}

/// No [`Batch`] waits for the log beyond `limit` from now, so that a slow reader cannot delay the exit.
pub(crate) fn stop_waiting_after(limit: Duration) {
    if let Some(output) = OUTPUT.get() {
        output.stop_waiting_after(limit);
    }
}

fn subscriber(args: &Args, lines: Lines) -> impl tracing::Subscriber + use<> {
    let level = match args.log_level {
        Level::Debug => LevelFilter::DEBUG,
        Level::Info => LevelFilter::INFO,
        Level::Warning => LevelFilter::WARN,
        Level::Error => LevelFilter::ERROR,
    };
    // kube logs the whole of a response that it cannot read, which may be a Secret. The errors of
    // these libraries reach us as values anyway.
    let libraries = [
        "kube_client",
        "kube_runtime",
        "hyper",
        "tower",
        "rustls",
        "h2",
    ];
    let filter = Targets::new()
        .with_default(level)
        .with_targets(libraries.map(|name| (name, LevelFilter::OFF)));
    tracing_subscriber::registry().with(lines).with(filter)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[derive(clap::Parser)]
    struct Cli {
        #[command(flatten)]
        log: Args,
    }

    fn logged(flags: &str, body: impl FnOnce()) -> String {
        let cli: Cli =
            crate::try_parse_from(["test"].into_iter().chain(flags.split_whitespace())).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = Lines::new(&cli.log, Box::new(file.reopen().unwrap())).unwrap();
        let output = lines.output.clone();
        tracing::subscriber::with_default(subscriber(&cli.log, lines), body);
        output.flush(Duration::from_secs(180));
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn a_line_has_the_shape_of_zap() {
        let before = jiff::Timestamp::now().as_second() as f64;
        let text = logged("", || {
            let span = tracing::info_span!("run", process = "audit", late = tracing::field::Empty)
                .entered();
            span.record("late", 1);
            let details = json!({"missing": ["a\n"]});
            tracing::info!(target: "controller", n = -2, ok = true, ratio = f64::NAN, details = super::json(&details), text = "{}", "said \"{}\"", 1);
        });
        assert!(text.starts_with(r#"{"level":"info","ts":"#), "{text}");
        let mut line: Value = serde_json::from_str(&text).unwrap();
        assert!(line["ts"].take().as_f64().unwrap() >= before);
        let expected = json!({
            "level": "info", "ts": null, "logger": "controller", "msg": "said \"1\"", "process": "audit", "late": 1,
            "n": -2, "ok": true, "ratio": null, "details": {"missing": ["a\n"]}, "text": "{}",
        });
        assert_eq!(line, expected);
    }

    #[test]
    fn flags_choose_the_level_and_its_spelling() {
        let cases = [
            ("", r#"{"level":"warn","#),
            (
                "--log-level-key=severity --log-level-encoder=capital",
                r#"{"severity":"WARN","#,
            ),
            (
                "--log-level-encoder=color",
                r#"{"level":"\u001b[33mwarn\u001b[0m","#,
            ),
            (
                "--log-level-encoder=capitalcolor",
                r#"{"level":"\u001b[33mWARN\u001b[0m","#,
            ),
            ("--log-level=DEBUG", r#"{"level":"debug","#),
            ("--log-level=ERROR", r#"{"level":"error","#),
        ];
        for (flags, start) in cases {
            let text = logged(flags, || {
                tracing::debug!("first");
                tracing::warn!("second");
                tracing::error!("third");
            });
            assert!(text.starts_with(start), "{flags}: {text}");
        }
    }

    #[test]
    fn no_value_breaks_a_line_or_reaches_the_terminal() {
        for flags in ["--log-format=json", "--log-format=text"] {
            let text = logged(flags, || {
                tracing::info!(
                    a = "\x1b[2J\n",
                    b = &b"[1,\n2]"[..],
                    c = &b"{"[..],
                    "one\ntwo\x1b"
                );
            });
            assert!(text.contains(r"one\ntwo"), "{text}");
            assert!(!text.trim_end().contains(char::is_control), "{text}");
            assert_eq!(
                serde_json::from_str::<Value>(&text).is_ok(),
                flags.ends_with("json")
            );
        }
    }

    #[test]
    fn a_batch_gives_the_lines_that_the_macros_do() {
        for flags in ["--log-format=json", "--log-format=text"] {
            let text = logged(flags, || {
                tracing::info!(target: "t", a = "\x1b", b = &b"[1, 2]"[..], "one\ntwo");
                let mut batch = Batch::info("t").unwrap();
                let (mut first, mut second) = (batch.fields(), batch.fields());
                batch.line(
                    "one\ntwo",
                    &[first.add("a", "\x1b"), second.add_json("b", "[1,\n2]")],
                );
            });
            let timeless = |line: &str| line.replace(|c: char| c.is_ascii_digit(), "");
            let lines: Vec<_> = text.lines().map(timeless).collect();
            assert_eq!(lines[1..], lines[..1]);
        }
        logged("--log-level=warn", || assert!(Batch::info("t").is_none()));
    }

    #[test]
    fn responses_that_kube_quotes_are_not_logged() {
        let text = logged(
            "--log-level=debug",
            || tracing::warn!(target: "kube_client::client", "a Secret"),
        );
        assert_eq!(text, "");
    }
}
