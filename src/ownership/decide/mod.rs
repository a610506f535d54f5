//! Who owns an object, and what follows from that.
//!
//! ```text
//! OwnershipRule ─compile→ Rule ─match→ RuleMatch ─┐              ┌→ adopt, enforce (CREATE)
//!                                                 ├→ Dependent ──┼→ reconcile → reference, or tracking
//!        live reads ←OwnerQuery─ ─OwnerState→ ────┘              └→ last_check (DELETE)
//! ```
//!
//! A decision that lacks a fact returns an `OwnerQuery`. Its caller reads the cluster and calls it again.
//!
//! | Module | Subject |
//! |---|---|
//! | `owners` | the kinds of owner, and the lookups that find them |
//! | `rules` | compiling and matching rules, and what their status records |
//! | `dependent` | one object: Orderly's annotations on it, its rules, and what has been looked up |
//! | `reference` | an object that Kubernetes deletes, by an owner reference that Orderly set |
//! | `tracking` | an object that Orderly deletes, once its owners have been gone for long enough |
//! | `saved` | the copy that is kept of a deleted object |

pub mod adopt;
pub mod copy;
mod dependent;
pub mod enforce;
#[cfg(test)]
pub mod fixtures;
pub mod left_alone;
mod owners;
pub mod reconcile;
pub mod reference;
mod rules;
pub mod saved;
#[cfg(test)]
mod tests;
mod tracking;

pub use self::dependent::{
    Action, Decision, Dependent, Edit, Environment, OwnershipAnnotations, Pending, State, guard,
};
pub use self::owners::{
    CustomOwner, ExternalService, FieldValue, Found, Owner, OwnerQuery, OwnerState, Target, Values, cluster_api, query,
};
pub use self::reconcile::evaluate;
pub use self::reference::{last_check, orphan};
pub use self::rules::{Compiled, MAX_RULES, Rule, RuleSet, WatchHistory, budget, prefilter, readiness, warnings};
#[cfg(test)]
pub use self::{owners::Captures, owners::Template, rules::Pattern};
