//! The commands about owners.

pub mod args;
pub mod explain;
pub mod finding;
pub mod preview;
pub mod release;
pub mod restore;
