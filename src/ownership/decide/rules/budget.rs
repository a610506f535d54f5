//! The `maxPerHour` breaker. Its count lives in the rule's status, so that no restart resets it.

use std::time::Duration;

use jiff::Timestamp;

use super::rule::Rule;
use crate::api::rule::{Budget, Spent};
use crate::util::duration;

/// An hour, and the minute that a count may have been rounded down by.
const WINDOW: Duration = Duration::from_mins(61);

/// Grants up to `wanted` deletions. The new budget must be stored before any is made.
pub fn reserve(budget: Option<&Budget>, rule: &Rule, wanted: u32, now: Timestamp) -> (Budget, u32) {
    let current = budget.filter(|budget| budget.generation == rule.generation).cloned();
    let mut budget = current.unwrap_or(Budget { generation: rule.generation, ..Budget::default() });
    if budget.halted {
        return (budget, 0);
    }
    budget.spent.retain(|spent| duration::between(spent.at, now) < WINDOW);
    let used = budget.spent.iter().fold(0_u32, |sum, spent| sum.saturating_add(spent.count));
    let granted = wanted.min(rule.max_per_hour.saturating_sub(used));
    budget.halted = granted < wanted;
    let minute = Timestamp::from_second(now.as_second() / 60 * 60).unwrap_or(now);
    match budget.spent.last_mut().filter(|spent| spent.at == minute) {
        Some(spent) => spent.count += granted,
        None => budget.spent.push(Spent { at: minute, count: granted }),
    }
    (budget, granted)
}

/// Gives back deletions that were granted and certainly not made.
pub fn refund(budget: &mut Budget, mut unused: u32) {
    for spent in budget.spent.iter_mut().rev() {
        let part = unused.min(spent.count);
        spent.count -= part;
        unused -= part;
    }
}

pub fn is_halted(budget: Option<&Budget>, rule: &Rule) -> bool {
    budget.is_some_and(|budget| budget.halted && budget.generation == rule.generation)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::at;
    use crate::ownership::decide::fixtures::rule;

    fn limited() -> Rule {
        rule("r", "{match: {kinds: [SECRET]}, owners: [{usedBy: {}}], collect: {maxPerHour: 10}}")
    }

    #[test]
    fn the_hour_slides() {
        let (budget, first) = reserve(None, &limited(), 10, at(0));
        assert_eq!((first, budget.halted), (10, false));
        assert_eq!(reserve(Some(&budget), &limited(), 1, at(3599)).1, 0);
        assert_eq!(reserve(Some(&budget), &limited(), 10, at(3660)).1, 10);
    }

    #[test]
    fn only_an_edit_ends_a_halt() {
        let (budget, granted) = reserve(None, &limited(), 11, at(0));
        assert_eq!((granted, is_halted(Some(&budget), &limited())), (10, true));
        assert_eq!(reserve(Some(&budget), &limited(), 1, at(100_000)).1, 0);
        assert_eq!(reserve(Some(&budget), &Rule { generation: 2, ..limited() }, 3, at(1)).1, 3);
    }

    #[test]
    fn unused_grants_come_back() {
        let (mut budget, _) = reserve(None, &limited(), 10, at(0));
        refund(&mut budget, 4);
        assert_eq!(reserve(Some(&budget), &limited(), 4, at(1)).1, 4);
    }
}
