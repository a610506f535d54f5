//! The client of the API server: credentials, live reads of one object, writes with preconditions, and Events.

pub mod access;
pub mod client;
mod credentials;
pub mod events;
mod exec_plugin;
pub mod kinds;
mod kubeconfig;
mod oidc;
pub mod read;
mod records;
mod transport;
mod trust;
pub mod write;

use std::process::{Command, Stdio};
use std::sync::Arc;

pub use self::client::Cluster;
pub use self::write::Deletion;
pub use crate::api::error::{Error, Result};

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
