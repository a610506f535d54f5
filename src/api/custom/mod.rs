//! Orderly's own kinds. The CRDs are derived from these types, and their doc comments are what `kubectl explain` prints.

pub mod condition;
pub mod crds;
pub mod held_deletion;
pub mod policy;
pub mod release_teardown;
pub mod rule;
pub mod teardown;
mod teardown_status;
pub mod validation;
