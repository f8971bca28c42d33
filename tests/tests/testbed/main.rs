//! The testbed's own tests.

mod cluster;
mod process;
