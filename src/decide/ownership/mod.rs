//! Who owns an object, and what follows from that.
//!
//! ```text
//! OwnershipRule ─compile→ Rule ─match→ Claim ─┐
//!                                             ├→ Case ─→ adopt (CREATE), enforce (CREATE), judge (later), last_check (DELETE)
//!             live reads ←Question─ ─Answer→ ─┘
//! ```
//!
//! A decision that lacks an answer returns the question. Its caller reads the cluster and calls it again.

pub mod adopt;
pub mod budget;
pub mod case;
pub mod enforce;
pub mod helm;
pub mod judge;
pub mod last_check;
pub mod left_alone;
pub mod marks;
pub mod matcher;
pub mod mentions;
mod mistakes;
pub mod owner;
mod owner_spec;
pub mod question;
pub mod readiness;
pub mod reference;
pub mod rule;
pub mod rulebook;
pub mod ruling;
mod shelf;
mod tracking;
pub mod usage;
pub mod verdict;
pub mod warnings;
pub mod watch;

#[cfg(test)]
mod tests;
