//! What an object names, needs and owns. It is pure, and every feature reads it.
//!
//! ```text
//!                   ┌→ transform ─→ Graph ─→ drain order, widening, `plan`
//! object ─→ names ──┼→ credentials ────────→ holds, diagnosis
//!                   └→ usage ──────────────→ the last check, the collector, `explain`, `audit`
//! ```
//!
//! A field that names an object is one entry in `names/fields.rs`, and an installer one in `installers.rs`.

pub mod finalizers;
pub mod graph;
pub mod helm;
pub mod installers;
pub mod kinds;
pub mod marks;
pub mod names;
pub mod operators;
pub mod policy;
pub mod rbac;
#[cfg(test)]
pub mod tests;
pub mod transform;
pub mod usage;
pub mod volumes;

pub use self::graph::Graph;
pub use self::operators::Operators;
pub use self::policy::{Policies, Policy};
