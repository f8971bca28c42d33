//! Injects a fault at each write of a scenario, and compares the end with a clean run's.
