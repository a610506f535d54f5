//! Orderly as its users meet it: the binary and the chart, on a real control plane.
//!
//! The crate in `tests/kit` explains how to write a test.

#![allow(clippy::unwrap_used)]

mod cozystack;
mod deletes_nothing;
mod gitops;
mod harness;
mod operations;
mod ownership;
mod protocol;
mod real;
mod teardown;
mod unsteady_api;
mod vault;

use orderly_test_kit as support;
