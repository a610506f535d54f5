//! Drains a namespace in order before Kubernetes deletes it, while its credentials still work.

pub mod commands;
pub mod controller;
pub mod decide;
mod evidence;
mod inventory;
mod operators;
pub mod webhook;
