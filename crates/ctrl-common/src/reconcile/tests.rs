//! The loop on a paused clock.
