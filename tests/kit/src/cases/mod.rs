//! Failures from the field, with stand-ins for their operators. The tests and the demo play both.

pub mod clickhouse;
mod cozystack;
mod vault;

pub use self::{cozystack::Cozystack, vault::Vault};
