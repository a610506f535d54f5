//! OwnershipRules: compiled once, matched against many objects, and reported on in their status.

pub mod budget;
mod index;
mod matcher;
mod pattern;
pub mod prefilter;
pub mod readiness;
mod rule;
mod set;
pub mod warnings;
mod watch_history;

use self::matcher::Matcher;
pub use self::pattern::Pattern;
pub use self::rule::Rule;
pub use self::set::{Compiled, MAX_RULES, RuleCaptures, RuleSet};
pub use self::watch_history::WatchHistory;
