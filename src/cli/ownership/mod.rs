//! The commands about owners.

pub mod audit;
pub mod explain;
pub mod release;
mod rules;
mod scan;
