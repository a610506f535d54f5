//! What the controller tells the writer of the rules' statuses.

use std::collections::HashMap;
use std::sync::Arc;

use crate::ownership::decide::readiness::Tally;
use crate::ownership::decide::{State, WatchHistory};

/// An object's state under each rule that matches it.
pub type RuleStates = Box<[(Arc<str>, State)]>;

#[derive(Default)]
pub struct Progress {
    /// By rule name.
    pub counts: HashMap<Arc<str>, Tally>,
    pub watches: Arc<WatchHistory>,
}

impl Progress {
    /// Moves one object from its old states to its new ones.
    pub fn recount(&mut self, old: &RuleStates, new: &RuleStates) {
        for ((rule, state), step) in old.iter().map(|old| (old, -1)).chain(new.iter().map(|new| (new, 1))) {
            let tally = self.counts.entry(rule.clone()).or_default();
            let count = match state {
                State::Owned => Some(&mut tally.owned),
                State::Ownerless => Some(&mut tally.ownerless),
                State::Unknown => Some(&mut tally.unknown),
                State::NotJudged => Some(&mut tally.not_judged),
                State::LeftAlone => None,
            };
            count.into_iter().chain([&mut tally.matched]).for_each(|count| *count = count.saturating_add_signed(step));
            if tally.matched == 0 {
                self.counts.remove(rule);
            }
        }
    }
}
