//! The kinds of owner, and the lookups that find them.
//!
//! To add a kind, give it a field in `api::rule::Owner`. The compiler then asks for the rest, in turn: its checks in
//! `spec`, what it is in `kind`, its lookup in `query`, and the read and the watch that serve that lookup.

mod answer;
pub mod cluster_api;
mod kind;
mod mistakes;
pub mod query;
mod spec;
mod template;

pub use self::answer::{Found, LookupError, OwnerState, reference_to};
pub use self::kind::{Owner, installing_release};
pub use self::query::{CustomOwner, ExternalService, FieldValue, OwnerQuery, Target};
pub use self::spec::{Compiler, check_type};
#[cfg(test)]
pub use self::template::Template;
pub use self::template::{Captures, Values};
