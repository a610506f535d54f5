//! In which order a namespace is drained, and what to do next.
//!
//! ```text
//! Inventory + Policies ─→ Plan ─┐
//! Teardown, namespace, time ────┴→ drain::step ─→ a status to store, then acts to carry out
//! ```

pub mod abandon;
pub mod amend;
pub mod diagnosis;
pub mod drain;
pub mod evict;
pub mod finalizers;
pub mod grants;
mod graph;
pub mod hold;
pub mod hosting;
pub mod inventory;
pub mod ledger;
pub mod plan;
pub mod policy;
pub mod reach;
pub mod reasons;
mod references;
pub mod refusals;
mod summary;
mod targets;
mod tier;

#[cfg(test)]
pub mod tests;
