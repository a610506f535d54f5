//! Finds what uninstalls leave. There is one family for each `Cause`.
//!
//! `Traces` takes notes during the scan, of the few objects that could be leftovers. Each is then judged by the `Facts`.
//! What could not be listed is unknown, and is never called gone.

mod access;
mod backends;
mod cause;
mod crds;
mod facts;
mod leases;
mod releases;
mod storage;
mod suspect;
#[cfg(test)]
mod tests;
mod traces;
mod uninstalled;
mod workloads;

pub use self::cause::Cause;
pub use self::facts::Scan;
pub use self::suspect::Leftover;
pub use self::traces::{Traces, reads_whole};
