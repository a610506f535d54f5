//! What several commands share: their arguments, their reads, and how a result is shown.

pub mod args;
pub mod files;
pub mod finding;
pub mod located;
pub mod named;
pub mod output;
pub mod preview;
pub mod scan;
pub mod stuck;
pub mod target;
pub mod waiting;
