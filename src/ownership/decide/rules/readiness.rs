//! The `Ready` condition of a rule.

use std::collections::BTreeSet;

use super::budget::is_halted;
use super::{Compiled, Rule};
use crate::api::{Budget, Readiness, RestMapper, TypeRef};
use crate::ownership::decide::owners::Owner;
use crate::util::text;

/// How many objects a rule matches, in all and by their state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub matched: u32,
    pub owned: u32,
    pub ownerless: u32,
    pub unknown: u32,
    pub not_judged: u32,
}

/// Names the required kinds that the cluster lacks. The rule stays valid, and covers them once they are installed.
pub fn unserved_kinds(rule: &Rule, mapper: &RestMapper) -> Option<String> {
    let required = rule.owners.iter().filter_map(Owner::object).filter(|owner| !owner.is_optional);
    unserved(rule.matcher.kinds.iter().chain(required.map(|owner| &owner.kind)), mapper)
}

fn unserved<'a>(kinds: impl Iterator<Item = &'a TypeRef>, mapper: &RestMapper) -> Option<String> {
    let missing: BTreeSet<_> = kinds.filter(|kind| mapper.resolve(kind).is_err()).map(TypeRef::group_kind).collect();
    let meant = missing.iter().find_map(|kind| mapper.spelled(&kind.to_string()).ok());
    let hint = meant.map_or_else(String::new, |resource| format!("; did you mean {}?", resource.kind));
    (!missing.is_empty())
        .then(|| format!("the cluster does not serve {} yet{hint}", text::some_of(&missing, 4, missing.len())))
}

/// The reason and the message of a rule's `Ready` condition.
pub fn of_rule(compiled: &Compiled, budget: Option<&Budget>, tally: Tally, mapper: &RestMapper) -> (Readiness, String) {
    let rule = match compiled {
        Ok(rule) => rule,
        Err(problems) => return (Readiness::Invalid, problems.to_string()),
    };
    if is_halted(budget, rule) {
        let why =
            format!("reached maxPerHour ({}), and deletes nothing more until its spec is edited", rule.max_per_hour);
        return (Readiness::Halted, why);
    }
    if let Some(why) = unserved_kinds(rule, mapper) {
        return (Readiness::KindNotServed, why);
    }
    let optional = rule.owners.iter().filter_map(Owner::object).map(|owner| &owner.kind);
    let caveat = if tally.matched == 0 {
        Some("it matches nothing; if it should, check the names, labels and annotations in spec.match".to_owned())
    } else if tally.not_judged == tally.matched {
        Some("it can name an owner for none of the objects that it matches; see orderly explain".to_owned())
    } else {
        unserved(optional, mapper)
    };
    let caveat = caveat.map_or_else(String::new, |caveat| format!(", but {caveat}"));
    (Readiness::Active, format!("the rule is in force{caveat}"))
}
