//! The `Ready` condition of rules and policies.

use jiff::Timestamp;

use super::budget::is_halted;
use super::owner::Owner;
use super::rule::Rule;
use super::rulebook::Compiled;
use crate::api::Condition;
use crate::api::rule::{Budget, TypeRef};
use crate::decide::catalog::Catalog;
use crate::decide::text;

pub const ACTIVE: &str = "Active";

/// Such a rule is accepted, and works for these kinds from the moment that they are installed.
pub fn unserved_kinds(rule: &Rule, catalog: &Catalog) -> Option<String> {
    let kinds = rule.matcher.kinds.iter().chain(rule.owners.iter().filter_map(Owner::kind));
    let mut missing: Vec<_> = kinds.filter(|kind| catalog.resolve(kind).is_err()).map(TypeRef::group_kind).collect();
    missing.sort();
    missing.dedup();
    (!missing.is_empty())
        .then(|| format!("the cluster does not serve {} yet", text::some_of(&missing, 4, missing.len())))
}

/// The reason and the message.
pub fn of_rule(compiled: &Compiled, budget: Option<&Budget>, catalog: &Catalog) -> (&'static str, String) {
    match compiled {
        Err(problems) => ("Invalid", problems.to_string()),
        Ok(rule) if is_halted(budget, rule) => (
            "Halted",
            format!("reached maxPerHour ({}), and deletes nothing more until its spec is edited", rule.max_per_hour),
        ),
        Ok(rule) => unserved_kinds(rule, catalog)
            .map_or((ACTIVE, "the rule is in force".to_owned()), |why| ("KindNotServed", why)),
    }
}

pub fn conditions(before: &[Condition], reason: &str, message: &str, now: Timestamp) -> Vec<Condition> {
    let status = if reason == ACTIVE { "True" } else { "False" };
    let since =
        before.iter().find(|condition| condition.status == status).map(|condition| condition.last_transition_time);
    vec![Condition {
        r#type: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: text::excerpt(message, 2000),
        last_transition_time: since.unwrap_or_else(|| Timestamp::from_second(now.as_second()).unwrap_or(now)),
    }]
}
