//! What a drain does next, and what its webhooks answer. It is pure.
//!
//! ```text
//! Inventory + Policies ─→ relations::Graph ─→ order ─→ Plan ─┐
//! Teardown, namespace, time ─────────────────────────────────┴→ step ─→ a status to store, then writes to make
//! ```
//!
//! A step asks `widen` what else to delete once the drain has stalled, and `diagnosis` what it waits for.

pub mod cascade;
pub mod creation;
pub mod diagnosis;
mod inventory;
pub mod mode;
pub mod order;
pub mod protect;
pub mod reasons;
pub mod step;
#[cfg(test)]
pub mod tests;
pub mod uninstall;
pub mod update;
pub mod waiting;
pub mod warnings;
pub mod webhooks;
pub mod widen;

pub use self::diagnosis::Finding;
pub use self::inventory::Inventory;
pub use self::mode::{TeardownMode, Treatment};
pub use self::order::plan::Plan;
pub use self::reasons::Evidence;
pub use self::step::Step;
pub use self::step::abandon::RemoveFinalizers;
pub use self::step::failures::Failures;
pub use self::step::observed::Observed;
