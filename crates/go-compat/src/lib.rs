//! Text as Go reads and writes it. Policies are written for OPA and Kubernetes, which are in Go.

pub mod duration;
pub mod format;
pub mod regex;
pub mod time;
pub mod url;
pub mod yaml;
