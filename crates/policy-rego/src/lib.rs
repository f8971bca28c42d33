//! Gatekeeper's Rego on regorus, with OPA's semantics.
