//! `audit-manager verify`: runs gator's Suites and Kyverno's Tests.

mod case;
mod files;
mod kyverno;
mod policy;
mod providers;
mod suite;

use std::{
    cell::LazyCell,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use anyhow::Context;
use flotilla_policy::{Gvk, admission, gatekeeper::Options};
use flotilla_text::printable;
use manifests::{Manifest, Unreadable};
use regex::Regex;
use suite::{Suite, Test};

use crate::{cli::VerifyArgs, once::evaluating};

const SUITE_GROUP: &str = "test.gatekeeper.sh";

pub async fn run(args: VerifyArgs) -> anyhow::Result<ExitCode> {
    let filter = Filter::parse(args.run.as_deref().unwrap_or_default())?;
    let mut runner = Runner {
        options: Options {
            prints: true,
            in_suite: true,
            ..args.engine.options()
        },
        admission: args.engine.admission_options(),
        filter,
        verbose: args.verbose,
        passed: 0,
        failed: 0,
        skipped: 0,
    };
    for warning in args.engine.warnings() {
        eprintln!("warning: {warning}");
    }
    let finished = evaluating(move || {
        args.paths.iter().for_each(|path| runner.run_path(path));
        (runner.passed, runner.failed, runner.skipped)
    });
    let (passed, failed, skipped) = finished.await?;
    if skipped > 0 {
        say(&format!("{skipped} skipped"));
    }
    if passed + failed == 0 {
        say("FAIL\tno case ran");
    }
    say(&format!("{passed} passed, {failed} failed"));
    Ok(ExitCode::from(u8::from(failed > 0 || passed == 0)))
}

/// A closed pipe must not change the exit code.
fn say(line: &str) {
    let columns: Vec<_> = line.split('\t').map(printable).collect();
    writeln!(std::io::stdout(), "{}", columns.join("\t")).ok();
}

/// One document of tests.
enum Tests {
    Gator(Suite),
    Kyverno(Box<kyverno::Test>),
}

/// gator's `--run`.
enum Filter {
    Either(Regex),
    Both { test: Regex, case: Regex },
}

impl Filter {
    fn parse(text: &str) -> anyhow::Result<Self> {
        let regex = |pattern| {
            go_compat::regex::compile(pattern)
                .map_err(anyhow::Error::msg)
                .context("--run")
        };
        Ok(match text.split_once("//") {
            Some((test, case)) => Self::Both {
                test: regex(test)?,
                case: regex(case)?,
            },
            None => Self::Either(regex(text)?),
        })
    }

    fn selects(&self, test_name: &str, case_name: &str) -> bool {
        match self {
            Self::Either(either) => either.is_match(test_name) || either.is_match(case_name),
            Self::Both { test, case } => test.is_match(test_name) && case.is_match(case_name),
        }
    }
}

struct Runner {
    options: Options,
    admission: admission::Options,
    filter: Filter,
    verbose: bool,
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Runner {
    fn run_path(&mut self, path: &Path) {
        // gator's spelling of "and everything below".
        let path = if path.ends_with("...") {
            path.with_file_name(".")
        } else {
            path.to_owned()
        };
        let mut found = false;
        for file in manifests::files_under(&path) {
            let (file, suites) = suites_in(file, !path.is_dir());
            found |= !suites.is_empty();
            for suite in suites {
                match suite {
                    Ok(suite) => self.run_suite(&file, &suite),
                    Err(problem) => self.record(&file.display().to_string(), Some(Err(problem))),
                }
            }
        }
        if !found {
            let problem = format!(
                "there is no Suite of the group {SUITE_GROUP} here, and no kyverno-test.yaml"
            );
            self.record(&path.display().to_string(), Some(Err(problem)));
        }
    }

    fn run_suite(&mut self, file: &Path, suite: &Tests) {
        let (started, passed_before, failed_before) = (Instant::now(), self.passed, self.failed);
        let folder = Path::new(".").join(file).with_file_name("");
        let folder = match folder.strip_prefix(".") {
            Ok(below) if folder != Path::new(".") => below,
            _ => &folder,
        };
        match suite {
            Tests::Gator(suite) => {
                for test in &suite.tests {
                    self.run_test(folder, test, suite.skip || test.skip);
                }
            }
            Tests::Kyverno(test) => match test.read(folder, self.admission) {
                Ok(fixture) => (test.results.iter()).for_each(|it| self.run_result(&fixture, it)),
                Err(problem) => self.record(&file.display().to_string(), Some(Err(problem))),
            },
        }
        let verdict = match (self.failed > failed_before, self.passed > passed_before) {
            (true, _) => "FAIL",
            (_, true) => "ok",
            _ => "skip",
        };
        let seconds = started.elapsed().as_secs_f64();
        say(&format!("{verdict}\t{}\t{seconds:.3}s", file.display()));
    }

    fn run_test(&mut self, folder: &Path, test: &Test, skip: bool) {
        let options = self.options.clone();
        let policy = LazyCell::new(|| policy::load(folder, test, &options));
        // A test without cases still loads its policy, and counts as one.
        if test.invalid || test.cases.is_empty() {
            let runs = !skip && self.filter.selects(&test.name.0, "");
            return self.record(&test.name.0, runs.then(|| (*policy).clone().map(drop)));
        }
        for case in &test.cases {
            let runs = !skip && !case.skip && self.filter.selects(&test.name.0, &case.name.0);
            let mut prints = Vec::new();
            let outcome = runs.then(|| match (*policy).clone()? {
                Some(policy) => case::run(folder, &policy, options.time_limit, case, &mut prints),
                None => Ok(()),
            });
            let is_shown = self.verbose || matches!(outcome, Some(Err(_)));
            self.record(&format!("{}/{}", test.name.0, case.name.0), outcome);
            for line in prints.iter().filter(|_| is_shown) {
                say(&format!("    print: {line}"));
            }
        }
    }

    /// Each resource of one result of a Kyverno Test is a case.
    fn run_result(&mut self, fixture: &kyverno::Fixture, expected: &kyverno::Expected) {
        let name = &expected.policy.0;
        let policy = LazyCell::new(|| fixture.policy(name));
        let (resources, missing) = fixture.resources_of(expected);
        for resource in resources {
            let case = format!("{name}/{}", resource.name);
            let outcome = match self
                .filter
                .selects(name, &resource.name.name)
                .then(|| &*policy)
            {
                None => None,
                Some(Err(problem)) => Some(Err(problem.clone())),
                Some(Ok(policy)) => fixture.check(policy, expected, resource).or_else(|| {
                    say(&format!(
                        "note: {case}: the policy does not match it, so nothing is tested"
                    ));
                    None
                }),
            };
            self.record(&case, outcome);
        }
        for resource in missing {
            let runs = self.filter.selects(name, &resource);
            let problem = "resources: there is none of this name".to_owned();
            self.record(&format!("{name}/{resource}"), runs.then_some(Err(problem)));
        }
    }

    /// `None` is a skip.
    fn record(&mut self, name: &str, outcome: Option<Result<(), String>>) {
        let (counter, label) = match outcome {
            None => (&mut self.skipped, "=== SKIP"),
            Some(Ok(())) => (&mut self.passed, "--- PASS"),
            Some(Err(problem)) => {
                self.failed += 1;
                say(&format!("--- FAIL: {name}"));
                return say(&format!("    {problem}"));
            }
        };
        *counter += 1;
        if self.verbose {
            say(&format!("{label}: {name}"));
        }
    }
}

/// Other files in a folder are passed over, broken or not. A broken Suite never is.
fn suites_in(
    file: Result<PathBuf, Unreadable>,
    named: bool,
) -> (PathBuf, Vec<Result<Tests, String>>) {
    let file = match file {
        Ok(file) => file,
        Err(error) => return (PathBuf::from(&*error.origin.file), vec![Err(error.problem)]),
    };
    let mut suites = Vec::new();
    // A Test of the older form has no kind, and so is no manifest.
    let read = match file.ends_with(kyverno::TEST_FILE) {
        true => manifests::read_documents,
        false => manifests::read_file,
    };
    read(&file, &mut |manifest| match manifest {
        Ok(Manifest { value, origin }) => {
            let gvk = Gvk::of(&value);
            let parsed = if gvk.group == SUITE_GROUP && gvk.kind == "Suite" {
                suite::parse(value).map(Tests::Gator)
            } else if kyverno::Test::is_one(&file, &value) {
                suite::parse(value).map(Tests::Kyverno)
            } else {
                return;
            };
            suites.push(parsed.map_err(|problem| format!("{origin}: {problem}")));
        }
        Err(error) if named || file.ends_with(kyverno::TEST_FILE) || may_be_suite(&file) => {
            suites.push(Err(error.to_string()))
        }
        Err(_) => {}
    });
    (file, suites)
}

fn may_be_suite(file: &Path) -> bool {
    // Without its zero bytes, UTF-16 reads as ASCII.
    std::fs::read(file).map_or(true, |bytes| {
        String::from_utf8_lossy(&bytes)
            .replace('\0', "")
            .contains(SUITE_GROUP)
    })
}
