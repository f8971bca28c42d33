//! The COSI programs as shipped, under their shipped RBAC.

mod accesses;
mod buckets;
mod claims;
mod connection;
mod faults;
mod other_driver;
mod restored;
mod retries;
mod rotation;
mod secrets;
mod store;
mod support;
mod templates;
mod tenant;
mod tenant_random;
mod upgrade;
