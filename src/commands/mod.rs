//! The commands that read or change what is in a cluster. Each has its `Args` and its `run`.

pub mod abandon;
pub mod action;
pub mod common;
pub mod delete;
pub mod explain;
mod on_record;
pub mod plan;
pub mod release;
pub mod restore;
pub mod status;
pub mod unlink;

use crate::drain::decide::update::check_reason;

fn reason(given: &str) -> Result<String, String> {
    check_reason(given).map(|()| given.to_owned())
}
