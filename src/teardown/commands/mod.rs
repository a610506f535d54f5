//! The commands about a namespace's deletion.

pub mod abandon;
pub mod action;
mod on_record;
pub mod plan;
mod require;
pub mod status;

use super::decide::update::check_reason;

fn reason(given: &str) -> Result<String, String> {
    check_reason(given).map(|()| given.to_owned())
}
