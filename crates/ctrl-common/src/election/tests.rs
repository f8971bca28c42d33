//! Elections on a paused clock.
