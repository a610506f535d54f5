//! Drains a namespace or a Helm release in order before it is deleted, and holds what a cleanup needs.

pub mod access;
pub mod admit;
pub mod cascade;
pub mod controller;
pub mod decide;
pub mod evidence;
pub mod held;
pub mod inventory;
pub mod operators;
pub mod rehearsal;
pub mod requester;
pub mod stepper;
pub mod uninstall;

pub use self::held::lift_all as lift_holds;
