//! Finds the Kubernetes objects that break Gatekeeper policies.

fn main() {}
