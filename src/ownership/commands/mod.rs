//! The commands about owners.

pub mod audit;
pub mod explain;
mod lookup;
pub mod release;
pub mod rules;
mod scan;
