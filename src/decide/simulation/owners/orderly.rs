//! The real decisions, called as the webhooks and the reconciler call them.

use serde_json::Value;

use super::world::{Read, Reply};
use super::{Act, Reader};
use crate::api::meta::{GroupKind, Meta};
use crate::decide::catalog::{Catalog, Unserved};
use crate::decide::fixtures::at;
use crate::decide::ownership::adopt::adopt;
use crate::decide::ownership::case::{Case, Pending, Setting};
use crate::decide::ownership::last_check::{Outcome, last_check};
use crate::decide::ownership::marks::Edit;
use crate::decide::ownership::question::{Answer, Question};
use crate::decide::ownership::rulebook::Rulebook;
use crate::decide::ownership::ruling::rule_on;
use crate::decide::ownership::verdict::Action;
use crate::decide::ownership::watch::Watches;
use crate::decide::resource::Resource;

#[derive(Default)]
pub struct Orderly {
    rules: Rulebook,
    watches: Watches,
    catalog: Catalog,
}

impl Orderly {
    pub fn set_rules(&mut self, rules: &[Value], now: i64) {
        self.rules = Rulebook::new(rules.iter().map(Rulebook::entry).collect());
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
        Some(match self.decide(&object, read, |case| rule_on(case, at(now)))?.verdict.action {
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

    fn decide<T>(&self, object: &Meta, read: Reader<'_>, decision: impl Fn(&Case<'_>) -> Pending<T>) -> Option<T> {
        let kind = GroupKind::new("", "Secret");
        let setting = Setting { watches: Some(&self.watches), ..Setting::new("own", &self.rules, &self.catalog) };
        let mut case = Case::new(&kind, object, &self.rules.matching(&kind, object), setting);
        loop {
            match decision(&case) {
                Ok(decided) => return Some(decided),
                Err(question) => case.answers.push((*question.clone(), answer(&question, read)?)),
            }
        }
    }
}

fn answer(question: &Question, read: Reader<'_>) -> Option<Answer> {
    let reply = read(match question {
        Question::Named { kind, namespace, name, .. } => {
            Read::Owner((kind.kind.clone(), namespace.clone(), name.clone()))
        }
        Question::Exact { owner, namespace } => {
            Read::Owner((owner.kind.clone(), namespace.clone(), owner.name.clone()))
        }
        Question::UsedBy(target) | Question::StillUsed(target, _) => Read::Pod(target.name.clone()),
        Question::Mentioned(target) => Read::Elsewhere(target.name.clone()),
        Question::HelmRelease { name, .. } => Read::Release(name.clone()),
        Question::Uninstalled(owner) => Read::Crd(owner.kind.clone()),
        other => panic!("these rules never ask for {other}"),
    })?;
    let resource = |kind: &str| Resource::new("x.io/v1", kind, "", true);
    Some(match (reply, question) {
        (Reply::TimedOut, _) => Answer::unknown(&"timed out"),
        (Reply::NotServed, _) => Answer::unserved(&"Widget", Unserved::NotInstalled),
        (Reply::Found(crd), Question::Uninstalled(owner)) => owner.was_uninstalled(Meta::of(&crd).as_ref()),
        (Reply::NotFound, Question::Uninstalled(owner)) => owner.was_uninstalled(None),
        (Reply::Found(found), Question::Named { kind, fields, .. }) => {
            Answer::confirmed(&resource(&kind.kind), &found, fields)
        }
        (Reply::Found(found), Question::Exact { owner, .. }) if found["metadata"]["uid"] == owner.uid => {
            Answer::confirmed(&resource(&owner.kind), &found, &[])
        }
        (Reply::NotFound, _) | (Reply::Found(_), Question::Exact { .. }) => Answer::Absent,
        (Reply::Found(_), _) => Answer::present("a user"),
    })
}
