//! Feeds: each follows one kind, and delivers its objects, its changes and its own health.

mod feeds;
mod follower;

pub use feeds::{Feed, Feeds};
pub use follower::{Delivery, Depth};
