//! The commands about owners.

pub mod audit;
mod dependents;
pub mod explain;
mod history;
mod lookup;
pub mod release;
pub mod restore;
pub mod rules;
pub mod suggest;
mod survey;
