//! The webhooks that start a drain, keep a DELETE waiting until it ends, and guard it meanwhile.

pub mod by_hand;
pub mod carrier;
mod context;
mod looks;
pub mod namespace;
pub mod record;
pub mod rehearsal;
pub mod release;

pub use self::context::Context;
use super::decide::waiting::{comes_back, is_control_plane};
use crate::admission::AdmissionResponse;
use crate::api::{Meta, User};

/// Why nothing is drained. A drain that nobody runs would only keep its client waiting.
const NO_LEADER: &str = "no replica holds its Lease";

/// The control plane's controllers get a conflict, which they queue again without stopping a worker.
pub fn not_yet(user: &User, seconds: u32, message: String) -> AdmissionResponse {
    if is_control_plane(user) {
        AdmissionResponse::deny(409, message)
    } else {
        AdmissionResponse::retry(seconds, message)
    }
}

/// For a DELETE that Orderly has taken on, and will finish whether or not the client comes back.
/// A reconciler gets a conflict too: after a 429, client-go would keep its worker retrying for minutes.
pub fn put_off(user: &User, object: &Meta, seconds: u32, message: String) -> AdmissionResponse {
    if comes_back(user, object) {
        AdmissionResponse::deny(409, message)
    } else {
        AdmissionResponse::retry(seconds, message)
    }
}
