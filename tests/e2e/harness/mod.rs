//! The harness keeps its own promises.

mod control_plane;
mod tools;
