//! The client of the API server: discovery, live reads, watches, writes with preconditions, and Events.

pub mod access;
pub mod client;
pub mod discovery;
pub mod error;
pub mod events;
pub mod kinds;
pub mod read;
mod records;
pub mod scope;
pub mod watch;
pub mod write;

use std::sync::Arc;

pub use self::client::Cluster;
pub use self::discovery::Discovery;
pub use self::error::{Error, Result};
pub use self::scope::Scope;
pub use self::watch::Store;
pub use self::write::Deletion;

/// The cryptography behind every TLS connection that Orderly makes or accepts.
#[expect(deprecated, reason = "rustls prefers aws-lc-rs, which needs a C toolchain that ring does not")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
