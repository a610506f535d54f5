//! The webhooks that start a drain, keep a DELETE waiting until it ends, and guard it meanwhile.

pub mod by_hand;
mod context;
mod looks;
pub mod namespace;
pub mod record;
pub mod rehearsal;
pub mod release;

pub use self::context::Context;
use super::decide::waiting::is_control_plane;
use crate::admission::AdmissionResponse;
use crate::api::User;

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
