//! The project's automation: demo, tests, conformance and benchmarks.

fn main() {}
