//! When Orderly was watching a rule's objects. At any other time an owner may have come and gone unseen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Rule, RuleSet};
use crate::api::{Meta, Outage, RuleStatus, Watch, status_of};

/// An outage restarts a period if it lasted more than a hundredth of it. Otherwise no period of a month would ever end.
const TOLERATED_FRACTION: u32 = 100;
const MAX_OUTAGES: usize = 16;

/// By rule name, for the rules that link and collect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WatchHistory(pub BTreeMap<Arc<str>, Watch>);

impl WatchHistory {
    /// From the statuses of these OwnershipRules.
    pub fn stored<'a>(rules: impl Iterator<Item = &'a Value>) -> Self {
        let watch = |rule: &Value| Some((Meta::of(rule)?.name.into(), status_of::<RuleStatus>(rule).watch?));
        Self(rules.filter_map(watch).collect())
    }

    /// The earliest time at which this period of the rule can have begun.
    pub fn earliest_start(&self, rule: &Rule, period: Duration) -> Option<Timestamp> {
        let watch = self.0.get(&rule.name)?;
        let is_long = |outage: &&Outage| Duration::from_secs(outage.seconds.into()) > period / TOLERATED_FRACTION;
        Some(watch.outages.iter().rfind(is_long).map_or(watch.since, |outage| outage.ended))
    }

    /// Keeps the watch of each rule that is known to have been in force all along, and starts one for the others.
    pub fn for_rules(&self, rules: &RuleSet, now: Timestamp) -> Self {
        let watch = |rule: &Arc<Rule>| {
            // A generation that was never seen may have been in `Report`.
            let is_unbroken =
                |watch: &&Watch| watch.digest == rule.digest && (0..=1).contains(&(rule.generation - watch.generation));
            let new = || Watch { digest: rule.digest.clone(), since: now, ..Watch::default() };
            let watch = self.0.get(&rule.name).filter(is_unbroken).cloned().unwrap_or_else(new);
            (rule.name.clone(), Watch { generation: rule.generation, ..watch })
        };
        Self(rules.rules().filter(|rule| rule.acts()).map(watch).collect())
    }

    /// `last_led` is when the previous leader last renewed the Lease, if that is known.
    pub fn after_outage(mut self, last_led: Option<Timestamp>, now: Timestamp) -> Self {
        let seconds = last_led
            .map_or(u32::MAX, |last| u32::try_from(now.duration_since(last).abs().as_secs() + 1).unwrap_or(u32::MAX));
        for watch in self.0.values_mut() {
            watch.outages.retain(|earlier| earlier.seconds > seconds);
            watch.outages.push(Outage { ended: now, seconds });
            if watch.outages.len() > MAX_OUTAGES {
                watch.since = watch.outages.remove(0).ended;
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::at;
    use crate::ownership::decide::fixtures::rule;

    fn edition(generation: i64, more: &str) -> Rule {
        Rule { generation, ..rule("r", &format!("{{match: {{kinds: [SECRET]}}, {more}}}")) }
    }

    fn follow(watches: &WatchHistory, rule: &Rule, now: i64) -> WatchHistory {
        watches.for_rules(&RuleSet::new([("r".to_owned(), Ok(Arc::new(rule.clone())))].into()), at(now))
    }

    #[test]
    fn only_an_edit_that_is_seen_and_changes_nothing_watched_keeps_the_periods() {
        let used = "owners: [{usedBy: {}}]";
        for (edits, expected) in [
            (vec![edition(2, &format!("{used}, mode: Warn, collect: {{maxPerHour: 1}}"))], 0),
            (vec![edition(2, &format!("{used}, mode: Report")), edition(3, used)], 50),
            (vec![edition(3, used)], 50),
            (vec![edition(2, "owners: [{declared: {}}]")], 50),
        ] {
            let first = follow(&WatchHistory::default(), &edition(1, used), 0);
            let last = edits.iter().fold(first, |watches, rule| follow(&watches, rule, 50));
            assert_eq!(last.earliest_start(&edits[0], Duration::from_mins(1)), Some(at(expected)), "{edits:?}");
        }
    }

    #[test]
    fn an_outage_restarts_the_periods_that_are_less_than_a_hundred_times_as_long() {
        let rule = edition(1, "owners: [{usedBy: {}}]");
        let watches = follow(&WatchHistory::default(), &rule, 0)
            .after_outage(Some(at(100)), at(400))
            .after_outage(Some(at(500)), at(505));
        let start = |watches: &WatchHistory, minutes| watches.earliest_start(&rule, Duration::from_mins(minutes));
        let starts = [6, 60, 43_200].map(|minutes| start(&watches, minutes));
        assert_eq!(starts, [505, 400, 0].map(|second| Some(at(second))));
        assert_eq!(start(&watches.after_outage(None, at(600)), 43_200), Some(at(600)));
    }
}
