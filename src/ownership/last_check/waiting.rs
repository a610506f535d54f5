//! The objects of one namespace that wait for the last check, and when each has its turn.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::api::Resource;
use crate::ownership::decide::last_check::OWNER_GONE_FOR;

/// While owners keep going, their objects wait for each other to share one list of users. None waits longer than this.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// A kind and a name.
pub type Object = (Arc<Resource>, String);

/// The UID of an owner, and when it was found gone.
type Gone = (String, Instant);

/// An object that is being checked stays in here, so that the garbage collector's retries add nothing.
#[derive(Default)]
pub struct Waiting(HashMap<Object, Option<Gone>>);

impl Waiting {
    /// False if it was waiting already.
    pub fn add(&mut self, object: Object) -> bool {
        let is_new = !self.0.contains_key(&object);
        self.0.entry(object).or_default();
        is_new
    }

    pub fn wait(&mut self, object: Object, owner: String, now: Instant) {
        self.0.insert(object, Some((owner, now)));
    }

    pub fn remove(&mut self, object: &Object) {
        self.0.remove(object);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// When the next objects whose owners are gone have their turn.
    pub fn next_round(&self) -> Option<Instant> {
        let times = || self.0.values().flatten().map(|(_, since)| *since);
        Some((times().max()? + OWNER_GONE_FOR).min(times().min()? + LONGEST_WAIT))
    }

    /// The objects to check now, each with the UID of the owner that it has waited for.
    pub fn due(&self, now: Instant) -> Vec<(Object, Option<String>)> {
        let is_round = self.next_round().is_some_and(|round| round <= now);
        let due = self.0.iter().filter_map(|(object, gone)| match gone {
            None => Some((object.clone(), None)),
            Some((owner, since)) => {
                (is_round && *since + OWNER_GONE_FOR <= now).then(|| (object.clone(), Some(owner.clone())))
            }
        });
        due.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kinds::SECRETS;

    #[test]
    fn objects_share_a_round_but_none_is_early_or_waits_for_ever() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        for (gone_at, round, checked) in [(vec![0], 10, 1), (vec![0, 4], 14, 2), (vec![0, 50, 55], 60, 2)] {
            let mut waiting = Waiting::default();
            for second in &gone_at {
                waiting.wait((SECRETS.clone(), second.to_string()), "owner".to_owned(), at(*second));
            }
            assert_eq!([round - 1, round].map(|second| waiting.due(at(second)).len()), [0, checked], "{gone_at:?}");
        }
    }
}
