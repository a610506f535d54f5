//! Puts off the DELETE of what a cleanup needs, and carries it out later. `decide` has the outline.
//!
//! A new kind of need is a variant of `decide::needs::Need`, and its objects are found in `admit::finder`.

pub mod admit;
mod cascade;
pub mod controller;
pub mod decide;
mod deletions;
mod holders;
pub mod labels;
mod lift;

pub use self::holders::Holds;
pub use self::lift::lift_all;
