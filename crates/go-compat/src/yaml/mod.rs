//! YAML as `sigs.k8s.io/yaml` turns it into JSON and back, for kubectl and for OPA.
//!
//! That library's parser descends from libyaml, which reads YAML 1.1, so a port of libyaml does the
//! work here. Parsers of YAML 1.2 disagree with it on line breaks, tabs, anchors and much else.

mod lines;
mod read;
mod scalar;
mod step;
mod write;

pub use lines::Lines;
pub use read::{Document, Error, MAX_DEPTH, read, unmarshal};
pub use scalar::normalize_numbers;
pub use step::Step;
pub use write::marshal;
