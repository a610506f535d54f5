//! An owner reference that Orderly set, from then until Kubernetes deletes by it.

pub mod last_check;
pub mod orphan;
mod upkeep;
mod validity;

pub use self::upkeep::{carry_over, follow, repair, unlink, withdraw};
