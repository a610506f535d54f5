//! The order in which a drain deletes, and the reason for each place in it.

mod constraints;
pub mod plan;
pub mod targets;
mod tier;
