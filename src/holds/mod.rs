//! Puts off the DELETE of what a cleanup needs, and carries it out later.

pub mod admit;
pub mod controller;
pub mod decide;
pub mod live;

pub use self::live::lift_all;
