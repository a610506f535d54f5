//! What the rules make of the objects that they match.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::CONCURRENT_LOOKUPS;
use super::leaks::survey::{OFTEN_LEAKED, is_unmanaged};
use super::report::{Audit, Row, RuleSummary};
use crate::api::{Meta, Resource, RestMapper};
use crate::cmdutil::located::ObjectId;
use crate::cmdutil::output::progress;
use crate::k8s::Result;
use crate::ownership::commands::explain::{Explanation, Finding, HALTED, explain};
use crate::ownership::commands::rules::Loaded;
use crate::ownership::decide::State;
use crate::ownership::decide::readiness::unserved_kinds;
use crate::ownership::lookup::OwnerLookup;

/// By namespace.
pub type Matched = BTreeMap<String, Vec<(Arc<Resource>, Meta)>>;

impl Audit {
    /// Call it once the dangling references and the unmatched objects are known.
    pub(super) async fn preview(&mut self, matched: &Matched, owners: &OwnerLookup, rules: &Loaded) -> Result<()> {
        let bar = progress(matched.values().map(Vec::len).sum()).with_message("owners looked up");
        let mut dangling: BTreeMap<&ObjectId, usize> = BTreeMap::new();
        self.dangling_references.iter().for_each(|row| *dangling.entry(&row.object).or_default() += 1);
        for objects in matched.values() {
            let batch = owners.batch();
            let explanations = stream::iter(objects).map(|(resource, meta)| explain(&batch, rules, resource, meta));
            let explanations: Vec<_> =
                explanations.buffered(CONCURRENT_LOOKUPS).inspect(|_| bar.inc(1)).try_collect().await?;
            for (explanation, (resource, meta)) in explanations.into_iter().zip(objects) {
                let Explanation { object, decision, previews, .. } = explanation;
                let findings = std::iter::once(decision).chain(previews);
                let mut findings: Vec<Finding> = findings.filter(|given| given.rule.is_some()).collect();
                let is_unmatched = findings.iter().all(|given| given.state == State::NotJudged);
                if is_unmatched
                    && resource.kind.is_any(&OFTEN_LEAKED)
                    && is_unmanaged(resource, meta, &rules.own_namespace)
                {
                    self.unmatched.push(object.clone());
                }
                if dangling.get(&object) == Some(&meta.owner_references.len()) {
                    for given in &mut findings {
                        given.correct_owned(State::Ownerless, "its owner references dangle");
                    }
                }
                self.objects.extend(findings.into_iter().map(|finding| Row { object: object.clone(), finding }));
            }
        }
        self.objects.sort_by(|a, b| (a.finding.state, &a.object).cmp(&(b.finding.state, &b.object)));
        self.unmatched.sort_unstable();
        self.unmatched.dedup();
        Ok(())
    }

    pub(super) fn summarize(&mut self, rules: &Loaded, mapper: &RestMapper) {
        for (name, compiled) in rules.rule_set.entries() {
            let given: Vec<&Finding> =
                self.objects.iter().map(|row| &row.finding).filter(|given| given.rule.as_ref() == Some(name)).collect();
            let in_state = |state: State| given.iter().filter(|given| given.state == state).count();
            let doing = |actions: [&str; 2]| given.iter().filter(|given| actions.contains(&given.action)).count();
            self.rules.push(RuleSummary {
                name: name.clone(),
                mode: compiled.as_ref().ok().map(|rule| rule.mode),
                owned: in_state(State::Owned),
                ownerless: in_state(State::Ownerless),
                unknown: in_state(State::Unknown),
                adopt: doing(["link", "track"]),
                delete: doing(["schedule", "delete"]),
                note: match compiled {
                    Err(problems) => Some(format!("invalid: {problems}")),
                    Ok(_) if rules.halted.contains(name) => Some(HALTED.to_owned()),
                    Ok(rule) => unserved_kinds(rule, mapper),
                },
            });
        }
    }
}
