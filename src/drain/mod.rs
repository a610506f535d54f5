//! Drains a namespace or a Helm release in order before it is deleted.

pub mod access;
pub mod admit;
pub mod cascade;
mod context;
pub mod controller;
pub mod decide;
pub mod driver;
pub mod evidence;
pub mod impact;
pub mod metadata;
pub mod obstacle;
pub mod operators;
mod reader;
pub mod rehearsal;
pub mod requester;
pub mod subject;

pub use self::context::Context;
pub use self::reader::Reader;
