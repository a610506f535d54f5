//! The client of the API server: discovery, live reads, watches, writes with preconditions, and Events.

pub mod access;
pub mod client;
mod credentials;
pub mod discovery;
pub mod error;
pub mod events;
mod exec_plugin;
mod helm;
pub mod kinds;
mod kubeconfig;
mod oidc;
pub mod read;
mod records;
pub mod scope;
mod transport;
mod trust;
pub mod watch;
pub mod write;

use std::process::{Command, Stdio};
use std::sync::Arc;

pub use self::client::Cluster;
pub use self::discovery::Discovery;
pub use self::error::{Error, Result};
pub use self::scope::Scope;
pub use self::watch::Store;
pub use self::write::Deletion;

/// The user's kubectl, for what only it can do. Standard input is kept from it, since that may hold an answer.
pub fn kubectl() -> Command {
    let mut command = Command::new("kubectl");
    command.stdin(Stdio::null());
    command
}

/// The cryptography behind every TLS connection that Orderly makes or accepts.
#[expect(deprecated, reason = "rustls prefers aws-lc-rs, which needs a C toolchain that ring does not")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
