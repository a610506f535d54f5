//! The commands about owners.

mod dependents;
pub mod explain;
mod history;
mod lookup;
pub mod release;
pub mod restore;
pub mod rules;
