//! The audit's state. Each module below adds the calls of one job.

mod ingest;
mod replan;
mod report;
mod schedule;
mod state;

pub use state::{Audit, Mode, Options};
