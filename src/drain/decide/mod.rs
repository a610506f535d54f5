//! In which order a namespace is drained, and what to do next.
//!
//! ```text
//! Inventory + Policies ─→ Plan ─┐
//! Teardown, namespace, time ────┴→ drain::step ─→ a status to store, then writes to make
//! ```

pub mod abandon;
pub mod access;
pub mod cascade;
pub mod creation;
pub mod diagnosis;
pub mod drain;
pub mod failures;
pub mod hosting;
pub mod inventory;
pub mod mode;
pub mod observed;
mod order;
pub mod plan;
pub mod protect;
pub mod reasons;
pub mod record;
#[cfg(test)]
mod simulation;
mod summary;
mod targets;
#[cfg(test)]
pub mod tests;
mod tier;
pub mod uninstall;
pub mod update;
pub mod waiting;
pub mod webhooks;
pub mod widen;

pub use self::abandon::RemoveFinalizers;
pub use self::diagnosis::Finding;
pub use self::drain::Step;
pub use self::failures::Failures;
pub use self::inventory::Inventory;
pub use self::mode::{TeardownMode, Treatment};
pub use self::observed::Observed;
pub use self::plan::Plan;
pub use self::reasons::Evidence;
pub use crate::relations::{Operators, Policies, Policy, finalizers, transform};
