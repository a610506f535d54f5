//! The real decisions, called as the webhooks and the reconciler call them.

use serde_json::Value;

use super::world::{OwnerWrite, Read, Reply};
use crate::api::fixtures::at;
use crate::api::{GroupKind, Meta, NotServed, Resource, RestMapper};
use crate::ownership::decide::adopt::adopt;
use crate::ownership::decide::last_check::{OWNER_GONE_FOR, Outcome, is_checked, last_check};
use crate::ownership::decide::orphan::{Change, OwnerRequest};
use crate::ownership::decide::{
    Action, Dependent, Edit, Environment, OwnerQuery, OwnerState, Pending, RuleSet, WatchHistory, copy, evaluate,
};

/// What Orderly does about one object.
pub enum Act {
    Nothing,
    Patch(json_patch::Patch),
    Delete,
    /// The last check has found the owner with this UID gone, and waits.
    Wait(String),
}

/// Performs a read, or returns None if that must wait for the next step.
pub type Reader<'a> = &'a mut dyn FnMut(Read) -> Option<Reply>;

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
        let is_matched = !self.rules.matching(&secret(), &brought).is_empty();
        let forget = if is_matched { self.decide(&brought, read, copy::on_create)? } else { Edit::forget(&brought) };
        let (mut patch, object) = (forget.patch(&brought), forget.applied_to(&brought));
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

    /// The patch for one object, while the write of an owner is admitted.
    pub fn review_owner(&self, write: &OwnerWrite, object: &Value, now: i64) -> Option<json_patch::Patch> {
        let (object, owner, kind) = (Meta::of(object)?, Meta::of(&write.before)?, secret());
        let change = write.after.as_ref().map_or(Change::Orphaning, |after| Change::Edited(&write.before, after));
        let request = OwnerRequest { resource: &resource(&write.place.0), owner: &owner, change };
        let reaches = |namespace: &str| namespace.is_empty() || namespace == object.namespace;
        self.rules.rules().filter_map(|rule| request.reach(rule)).find(|namespace| reaches(namespace))?;
        let dependent = self.dependent(&kind, &object);
        Some(request.edit(&dependent, at(now)).filter(|_| !dependent.matches.is_empty())?.patch(&object))
    }

    /// Whether the garbage collector's DELETE is refused. With no server, the API server goes by the object alone.
    pub fn refuses(&self, object: &Value, is_called: bool) -> bool {
        let absent = Self::default();
        is_checked(&if is_called { self } else { &absent }.dependent(&secret(), &Meta::of(object).unwrap()))
    }

    /// `gone` is the UID of an owner that was found gone, and how many seconds ago.
    pub fn last_check(&self, object: &Value, gone: Option<(&str, i64)>, read: Reader<'_>) -> Option<Act> {
        let object = Meta::of(object)?;
        let has_waited = |(_, seconds): &(&str, i64)| seconds.cast_unsigned() >= OWNER_GONE_FOR.as_secs();
        let waited_for = gone.filter(has_waited).map(|(owner, _)| owner);
        Some(match self.decide(&object, read, |dependent| last_check(dependent, waited_for))? {
            Outcome::Delete(_) => Act::Delete,
            Outcome::Keep(kept) => Act::Patch(kept.edit.patch(&object)),
            Outcome::Wait(owner) => Act::Wait(owner.uid),
            Outcome::NotOurs | Outcome::Retry(_) => Act::Nothing,
        })
    }

    fn dependent<'a>(&'a self, kind: &'a GroupKind, object: &'a Meta) -> Dependent<'a> {
        let env = Environment { watches: Some(&self.watches), ..Environment::new("own", &self.rules, &self.mapper) };
        env.dependent(kind, object)
    }

    fn decide<T>(&self, object: &Meta, read: Reader<'_>, decision: impl Fn(&Dependent<'_>) -> Pending<T>) -> Option<T> {
        let kind = secret();
        let mut dependent = self.dependent(&kind, object);
        loop {
            match decision(&dependent) {
                Ok(decided) => return Some(decided),
                Err(query) => dependent.answers.push((*query.clone(), answer(&query, read)?)),
            }
        }
    }
}

fn secret() -> GroupKind {
    GroupKind::new("", "Secret")
}

fn resource(kind: &str) -> Resource {
    Resource::new("x.io/v1", kind, "", true)
}

fn answer(query: &OwnerQuery, read: Reader<'_>) -> Option<OwnerState> {
    if let OwnerQuery::InUse(target, _) = query {
        let searched = answer(&OwnerQuery::Mentioned(target.clone()), read)?;
        let workload = answer(&OwnerQuery::UsedBy(target.clone()), read)?;
        return Some(if workload == OwnerState::Absent { searched } else { workload });
    }
    let reply = read(match query {
        OwnerQuery::Named { kind, namespace, name, .. } => {
            Read::Owner((kind.kind.clone(), namespace.clone(), name.clone()))
        }
        OwnerQuery::Exact { owner, namespace } => {
            Read::Owner((owner.kind.clone(), namespace.clone(), owner.name.clone()))
        }
        OwnerQuery::UsedBy(target) => Read::Pod(target.name.clone()),
        OwnerQuery::Mentioned(target) => Read::Elsewhere(target.name.clone()),
        OwnerQuery::HelmRelease { name, .. } => Read::Release(name.clone()),
        OwnerQuery::Uninstalled(owner) => Read::Crd(owner.kind.clone()),
        other => panic!("these rules never ask for {other}"),
    })?;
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
