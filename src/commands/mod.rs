//! The commands about the deletion of a namespace, a release or a file's objects.

pub mod abandon;
pub mod action;
pub mod delete;
mod named;
mod on_record;
pub mod plan;
pub mod status;

use crate::drain::decide::update::check_reason;

fn reason(given: &str) -> Result<String, String> {
    check_reason(given).map(|()| given.to_owned())
}
