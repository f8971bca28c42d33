//! Figures beside their targets. A miss or a failure ends the run only after all else is measured.

use anyhow::{Result, ensure};
use xtask::table;

#[derive(Default)]
pub struct Scorecard {
    rows: Vec<[String; 4]>,
    problems: Vec<String>,
}

impl Scorecard {
    pub fn add(&mut self, measure: String, figure: String, target: &str, met: bool) {
        if !met {
            self.problems
                .push(format!("{measure}: {figure}, but the target is {target}"));
        }
        let verdict = if met { "met" } else { "MISSED" };
        self.rows
            .push([measure, figure, target.to_owned(), verdict.to_owned()]);
    }

    /// Notes a figure that could not be measured. That is no failure.
    pub fn skip(&mut self, measure: String) {
        self.rows
            .push([measure, String::new(), String::new(), "SKIPPED".to_owned()]);
    }

    pub fn add_ratio(&mut self, measure: String, ratio: f64, most: f64) {
        self.add(
            measure,
            format!("{ratio:.2}x"),
            &format!("at most {most}x"),
            ratio <= most,
        );
    }

    /// Notes the failure of a section, if it failed.
    pub fn attempt<T>(&mut self, section: &str, outcome: Result<T>) -> Option<T> {
        let note = |error| {
            println!("  Failed: see below.");
            self.rows
                .push([section, "", "", "FAILED"].map(str::to_owned));
            self.problems.push(format!("{section}: {error:#}"));
        };
        outcome.map_err(note).ok()
    }

    pub fn finish(self) -> Result<()> {
        if !self.rows.is_empty() {
            table::heading("\nTargets");
            table::print(["MEASURE", "FIGURE", "TARGET", ""], &self.rows);
        }
        ensure!(self.problems.is_empty(), "{}", self.problems.join("\n"));
        Ok(())
    }
}
