//! What an object names, needs and owns. It is pure, and both features read it.

pub mod installers;
pub mod manifest;
pub mod rbac;
pub mod usage;
