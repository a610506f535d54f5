//! Who owns an object, and what follows from that.
//!
//! ```text
//! OwnershipRule ─compile→ Rule ─match→ RuleMatch ─┐
//!                                                 ├→ Dependent ─→ adopt, enforce (CREATE), reconcile, last_check (DELETE)
//!        live reads ←OwnerQuery─ ─OwnerState→ ────┘
//! ```
//!
//! A decision that lacks a fact returns an `OwnerQuery`. Its caller reads the cluster and calls it again.

pub mod adopt;
pub mod annotations;
pub mod budget;
pub mod cluster_api;
pub mod copy;
pub mod decision;
pub mod dependent;
pub mod enforce;
pub mod evaluation;
#[cfg(test)]
pub mod fixtures;
mod guard;
pub mod helm;
pub mod last_check;
pub mod left_alone;
pub mod matcher;
mod mistakes;
pub mod orphan;
pub mod owner;
mod owner_spec;
pub mod pattern;
pub mod prefilter;
pub mod query;
pub mod readiness;
pub mod reconcile;
pub mod reference;
pub mod rule;
mod rule_index;
pub mod rule_set;
pub mod saved;
#[cfg(test)]
mod simulation;
pub mod template;
#[cfg(test)]
mod tests;
mod tracking;
pub mod warnings;
pub mod watch_history;

pub use self::annotations::{Edit, OwnershipAnnotations, ReferenceRecord, TrackingRecord};
pub use self::decision::{Action, Decision, State};
pub use self::dependent::{Candidate, Dependent, Environment, Pending, RuleMatch, Search};
pub use self::evaluation::evaluate;
pub use self::matcher::Matcher;
pub use self::owner::Owner;
pub use self::pattern::{Captures, Pattern};
pub use self::query::{CustomOwner, ExternalService, FieldValue, Found, LookupError, OwnerQuery, OwnerState, Target};
pub use self::rule::Rule;
pub use self::rule_set::{Compiled, RuleCaptures, RuleSet};
pub use self::template::{Template, Values};
pub use self::watch_history::WatchHistory;
