//! The manual: its examples print what they show, and its links lead somewhere.

mod examples;
mod links;
mod page;
mod pattern;
