//! Drains a namespace or a Helm release in order before it is deleted, and holds what a cleanup needs.

mod access;
mod cascade;
pub mod commands;
pub mod controller;
pub mod decide;
mod evidence;
mod held;
mod inventory;
mod operators;
mod rehearsal;
mod requester;
mod stepper;
mod uninstall;
pub mod webhook;

pub use self::held::lift_all as lift_holds;
