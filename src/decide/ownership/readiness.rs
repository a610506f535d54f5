//! The `Ready` condition of rules and policies.

use std::collections::BTreeSet;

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

/// How many objects a rule matches, in all and by their state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub matched: u32,
    pub owned: u32,
    pub ownerless: u32,
    pub unknown: u32,
    pub not_judged: u32,
}

/// Such a rule is accepted, and works for these kinds from the moment that they are installed.
pub fn unserved_kinds(rule: &Rule, catalog: &Catalog) -> Option<String> {
    let required = rule.owners.iter().filter_map(Owner::object).filter(|owner| !owner.is_optional);
    unserved(rule.matcher.kinds.iter().chain(required.map(|owner| &owner.kind)), catalog)
}

fn unserved<'a>(kinds: impl Iterator<Item = &'a TypeRef>, catalog: &Catalog) -> Option<String> {
    let missing: BTreeSet<_> = kinds.filter(|kind| catalog.resolve(kind).is_err()).map(TypeRef::group_kind).collect();
    let meant = missing.iter().find_map(|kind| catalog.spelled(&kind.to_string()).ok());
    let hint = meant.map_or_else(String::new, |resource| format!("; did you mean {}?", resource.kind));
    (!missing.is_empty())
        .then(|| format!("the cluster does not serve {} yet{hint}", text::some_of(&missing, 4, missing.len())))
}

/// The reason and the message.
pub fn of_rule(
    compiled: &Compiled,
    budget: Option<&Budget>,
    tally: Tally,
    catalog: &Catalog,
) -> (&'static str, String) {
    let rule = match compiled {
        Ok(rule) => rule,
        Err(problems) => return ("Invalid", problems.to_string()),
    };
    if is_halted(budget, rule) {
        let limit = rule.max_per_hour;
        return ("Halted", format!("reached maxPerHour ({limit}), and deletes nothing more until its spec is edited"));
    }
    if let Some(why) = unserved_kinds(rule, catalog) {
        return ("KindNotServed", why);
    }
    let optional = rule.owners.iter().filter_map(Owner::object).map(|owner| &owner.kind);
    let caveat = if tally.matched == 0 {
        Some("it matches nothing; if it should, check the names, labels and annotations in spec.match".to_owned())
    } else if tally.not_judged == tally.matched {
        Some("it can name an owner for none of the objects that it matches; see orderly explain".to_owned())
    } else {
        unserved(optional, catalog)
    };
    (ACTIVE, format!("the rule is in force{}", caveat.map_or_else(String::new, |caveat| format!(", but {caveat}"))))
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
