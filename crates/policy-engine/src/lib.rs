//! Gatekeeper's templates, constraints and matching, without a cluster.
