//! The providers that Rego asks through `external_data`.
