//! Holds: while an object waits for a third-party finalizer, a DELETE of a credential that it needs is refused.
//!
//! ```text
//! DELETE of the finalized object ─→ needs ─→ a label and a Record on each credential
//! DELETE of a labelled credential ─→ Record + live holders ─→ verdict ─→ let it go, or a Hold
//! ```
//!
//! The label only makes the API server ask. Live reads decide, so a label that is left over holds nothing.

pub mod needs;
pub mod record;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
pub mod verdict;

pub use self::record::{Holder, Record};
pub use self::verdict::{Hold, Sighting};
