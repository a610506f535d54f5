//! Every decision, as a pure function of data and a given time. No client, clock or async.
//!
//! The webhook, the controllers and the commands all call these, so a preview is the act without the write.

pub mod catalog;
pub mod documents;
pub mod duration;
pub mod entries;
pub mod field_path;
pub mod ownership;
pub mod pattern;
pub mod pem;
pub mod prefilter;
pub mod problem;
pub mod renewal;
pub mod resource;
pub mod route;
pub mod secret_path;
pub mod selector;
pub mod teardown;
pub mod template;
pub mod text;

#[cfg(test)]
pub mod fixtures;
#[cfg(test)]
pub mod fuzz;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod stored;

/// Namespaces in which Orderly changes nothing, besides its own.
pub const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "kube-public", "kube-node-lease"];

pub fn is_protected(namespace: &str, own_namespace: &str) -> bool {
    namespace == own_namespace || SYSTEM_NAMESPACES.contains(&namespace)
}

/// A length as the API's counters hold it.
pub fn count(length: usize) -> u32 {
    u32::try_from(length).unwrap_or(u32::MAX)
}
