//! Injects a fault at each write of a scenario, and compares the end with a clean run's.
//!
//! A [`Scenario`] is the life of a few objects, in steps. A run plays it with the shipped binaries,
//! whose every request passes a gate: to the API server, the driver or the store. [`Campaign`] plays
//! it once for each fault, and [`Soak`] over and over. `docs/contributing/faults.md` has the method.

mod call;
mod campaign;
mod gate;
mod history;
mod invariants;
mod leaks;
mod memory;
mod point;
mod program;
mod run;
mod scenario;
mod soak;
mod stage;
mod stand_ins;
mod state;
mod store;
mod tap;
mod watches;

pub use self::campaign::{Campaign, Outcome};
pub use self::memory::Trend;
pub use self::point::{Fault, Point};
pub use self::program::Program;
pub use self::scenario::Scenario;
pub use self::soak::{Soak, SoakReport};
pub use self::stage::Stage;

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The contents of each element of this name.
fn xml_values<'a>(xml: &'a str, element: &str) -> Vec<&'a str> {
    let start = format!("<{element}>");
    let contents = xml.split(&start).skip(1);
    contents.filter_map(|rest| rest.split('<').next()).collect()
}
