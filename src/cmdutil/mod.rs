//! What all commands share: naming an object on the command line, and showing a result.

pub mod located;
pub mod output;
pub mod scan;
pub mod target;
pub mod waiting;
