//! Start-up, leader election, backoff, events and metrics for Kubernetes controllers.
