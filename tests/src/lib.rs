//! A real local control plane, and the tests of the shipped binaries on it.
