//! What the tasks of `cargo xtask` share with the benchmarks, which are in `bench/`.

pub mod audit;
pub mod cosi;
pub mod cost;
pub mod images;
pub mod shell;
pub mod table;
pub mod task;
pub mod token;
