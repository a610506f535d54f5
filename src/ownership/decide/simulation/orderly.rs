//! The real decisions, called as the webhooks and the reconciler call them.

use serde_json::Value;

use super::world::{Read, Reply};
use super::{Act, Reader};
use crate::api::fixtures::at;
use crate::api::{GroupKind, Meta, NotServed, Resource, RestMapper};
use crate::ownership::decide::adopt::adopt;
use crate::ownership::decide::last_check::{Outcome, last_check};
use crate::ownership::decide::{
    Action, Dependent, Edit, Environment, OwnerQuery, OwnerState, Pending, RuleSet, WatchHistory, evaluate,
};

#[derive(Default)]
pub struct Orderly {
    rules: RuleSet,
    watches: WatchHistory,
    mapper: RestMapper,
}

impl Orderly {
    pub fn set_rules(&mut self, rules: &[Value], now: i64) {
        self.rules = RuleSet::new(rules.iter().map(RuleSet::entry).collect());
        assert_eq!(self.rules.rules().count(), rules.len());
        self.watches = self.watches.for_rules(&self.rules, at(now));
    }

    pub fn restart(&mut self, last_led: i64, now: i64) {
        self.watches = self.watches.clone().after_outage(Some(at(last_led)), at(now));
    }

    pub fn admit(&self, object: &Value, read: Reader<'_>) -> Option<Act> {
        let brought = Meta::of(object)?;
        let (mut patch, object) = (Edit::forget(&brought).patch(&brought), Edit::forget(&brought).applied_to(&brought));
        if let Some(edit) = self.decide(&object, read, adopt)? {
            patch.0.extend(edit.patch(&object).0.into_iter().chain(edit.field_manager(&object, "v1")));
        }
        Some(Act::Patch(patch))
    }

    pub fn reconcile(&self, object: &Value, now: i64, read: Reader<'_>) -> Option<Act> {
        let object = Meta::of(object)?;
        Some(match self.decide(&object, read, |dependent| evaluate(dependent, at(now)))?.decision.action {
            Action::Nothing => Act::Nothing,
            Action::Write(edit) => Act::Patch(edit.patch(&object)),
            Action::Delete => Act::Delete,
        })
    }

    pub fn last_check(&self, object: &Value, read: Reader<'_>) -> Option<Act> {
        let object = Meta::of(object)?;
        Some(match self.decide(&object, read, last_check)? {
            Outcome::NotOurs | Outcome::Delete(_) => Act::Delete,
            Outcome::Keep(kept) => Act::Refuse(kept.edit.patch(&object)),
            Outcome::Retry(_) => Act::Refuse(json_patch::Patch::default()),
        })
    }

    fn decide<T>(&self, object: &Meta, read: Reader<'_>, decision: impl Fn(&Dependent<'_>) -> Pending<T>) -> Option<T> {
        let kind = GroupKind::new("", "Secret");
        let setting =
            Environment { watches: Some(&self.watches), ..Environment::new("own", &self.rules, &self.mapper) };
        let mut dependent = Dependent::new(&kind, object, &self.rules.matching(&kind, object), setting);
        loop {
            match decision(&dependent) {
                Ok(decided) => return Some(decided),
                Err(query) => dependent.answers.push((*query.clone(), answer(&query, read)?)),
            }
        }
    }
}

fn answer(query: &OwnerQuery, read: Reader<'_>) -> Option<OwnerState> {
    let reply = read(match query {
        OwnerQuery::Named { kind, namespace, name, .. } => {
            Read::Owner((kind.kind.clone(), namespace.clone(), name.clone()))
        }
        OwnerQuery::Exact { owner, namespace } => {
            Read::Owner((owner.kind.clone(), namespace.clone(), owner.name.clone()))
        }
        OwnerQuery::UsedBy(target) | OwnerQuery::StillUsed(target, _) => Read::Pod(target.name.clone()),
        OwnerQuery::Mentioned(target) => Read::Elsewhere(target.name.clone()),
        OwnerQuery::HelmRelease { name, .. } => Read::Release(name.clone()),
        OwnerQuery::Uninstalled(owner) => Read::Crd(owner.kind.clone()),
        other => panic!("these rules never ask for {other}"),
    })?;
    let resource = |kind: &str| Resource::new("x.io/v1", kind, "", true);
    Some(match (reply, query) {
        (Reply::TimedOut, _) => OwnerState::unknown(&"timed out"),
        (Reply::NotServed, _) => OwnerState::unserved(&"Widget", NotServed::NotInstalled),
        (Reply::Found(crd), OwnerQuery::Uninstalled(owner)) => owner.was_uninstalled(Meta::of(&crd).as_ref()),
        (Reply::NotFound, OwnerQuery::Uninstalled(owner)) => owner.was_uninstalled(None),
        (Reply::Found(found), OwnerQuery::Named { kind, fields, .. }) => {
            OwnerState::confirmed(&resource(&kind.kind), &found, fields)
        }
        (Reply::Found(found), OwnerQuery::Exact { owner, .. }) if found["metadata"]["uid"] == owner.uid => {
            OwnerState::confirmed(&resource(&owner.kind), &found, &[])
        }
        (Reply::NotFound, _) | (Reply::Found(_), OwnerQuery::Exact { .. }) => OwnerState::Absent,
        (Reply::Found(_), _) => OwnerState::present("a user"),
    })
}
