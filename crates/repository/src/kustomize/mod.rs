//! Renders kustomize overlays.

mod layer;
mod load;
mod locate;
mod render;

pub use layer::{Layer, file_in, is_kustomization};
pub use load::Loader;
pub use render::render;
