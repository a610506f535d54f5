//! Holds: while an object waits for a third-party finalizer, its requester's DELETE of what it needs is put off.
//!
//! ```text
//! DELETE of the finalized object ─→ needs ─→ a label and a Record on each of them
//! DELETE of a labelled object ─────→ Record + live holders ─→ verdict ─→ let it go, or a HeldDeletion
//! HeldDeletion ─→ the same verdict, until the hold ends ─→ the DELETE is carried out
//! ```
//!
//! The label only makes the API server ask. Live reads decide, so a label that is left over holds nothing.

pub mod needs;
pub mod record;
#[cfg(test)]
pub mod tests;
pub mod verdict;
pub mod walk;
pub mod wave;

pub use self::record::{Holder, Record};
pub use self::verdict::{Hold, Sighting, Verdict};
