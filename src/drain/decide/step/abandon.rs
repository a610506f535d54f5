//! Giving up on cleanup: which finalizers to remove. Each is recorded in the Teardown's status before it is removed.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::record;
use crate::api::{Abandon, Abandoned, GroupKind, Item, Meta, ObjectReference, Teardown, TeardownStatus, keys};
use crate::drain::decide::diagnosis::Awaited;
use crate::drain::decide::update::MAX_REASON_BYTES;
use crate::drain::decide::{Inventory, Observed};
use crate::relations::finalizers::third_party;
use crate::relations::kinds::vendor_of_group;
use crate::util::{count, text};

/// Finalizers to remove from one object, all of them already in the status.
pub struct RemoveFinalizers<'a> {
    pub item: &'a Item,
    pub finalizers: Vec<String>,
}

impl Abandon {
    pub fn covers(&self, item: &Item, finalizer: &str) -> bool {
        self.group.as_ref().is_none_or(|group| *group == item.kind().group)
            && self.kind.as_ref().is_none_or(|kind| kind.eq_ignore_ascii_case(&item.kind().kind))
            && self.namespace.as_ref().is_none_or(|namespace| *namespace == item.meta.namespace)
            && self.name.as_ref().is_none_or(|name| *name == item.meta.name)
            && self.finalizer.as_ref().is_none_or(|name| name == finalizer)
    }
}

/// What somebody who cannot edit the Teardown writes on an object, to have its cleanup abandoned on the record.
#[derive(Deserialize, Serialize)]
pub struct AbandonRequest {
    /// The object's UID, so that the annotation has no effect when copied to another object.
    pub uid: String,
    #[serde(flatten)]
    pub entry: Abandon,
}

impl AbandonRequest {
    fn on(item: &Item) -> Option<Abandon> {
        let request: Self = serde_json::from_str(item.meta.annotation(keys::ABANDON_REQUEST)?).ok()?;
        // No webhook stamps the annotation, so the name in it is only a claim.
        let by = format!("{} (unverified)", text::excerpt(request.entry.by.as_deref().unwrap_or("unknown"), 253));
        let reason = text::excerpt(&request.entry.reason, MAX_REASON_BYTES);
        (request.uid == item.meta.uid).then_some(Abandon { by: Some(by), reason, ..request.entry })
    }
}

/// A new item of `spec.abandon` covers what is awaited now, and any object being deleted that it names.
/// An object that is awaited only later gets `blockedAfter` to finish its cleanup first, unless its operator is gone.
pub fn record<'a>(
    status: &mut TeardownStatus,
    awaited: &[Awaited<'a>],
    inventory: &'a Inventory,
    observed: &Observed<'_, '_>,
) -> Vec<RemoveFinalizers<'a>> {
    let entries = &observed.teardown.spec.abandon;
    let new_entries = entries.get(status.abandon_entries_applied as usize..).unwrap_or_default();
    let mut all_fitted = true;
    let mut removals = Vec::new();
    let named: Vec<Abandon> = new_entries.iter().filter(|entry| entry.name.is_some()).cloned().collect();
    let awaited_uids: HashSet<&String> = awaited.iter().map(|awaited| &awaited.item.meta.uid).collect();
    let others = inventory.items.iter().filter(|item| !awaited_uids.contains(&item.meta.uid));
    let vendor = |kind: &GroupKind| vendor_of_group(&kind.group).to_owned();
    let given_up: HashSet<_> =
        status.abandoned.iter().map(|it| vendor(&GroupKind::of(&it.api_version, &it.kind))).collect();
    let is_hopeless =
        |it: &Item| given_up.contains(&vendor(it.kind())) && observed.evidence.operators.seems_gone(it.kind());
    let applicable = |it: &Awaited<'_>| if it.is_blocked || is_hopeless(it.item) { entries } else { new_entries };
    let all = awaited.iter().map(|awaited| (awaited.item, applicable(awaited), awaited.is_blocked));
    let all = all.chain(others.map(|item| (item, named.as_slice(), false)));
    for (item, entries, is_blocked) in all.filter(|(item, ..)| item.meta.is_deleting()) {
        for (by, reason, finalizers) in decisions(item, status, entries, is_blocked.then_some(observed)) {
            let ObjectReference { api_version, kind, name, uid, .. } = item.reference();
            let namespace = observed.other_namespace(item);
            let entry = Abandoned {
                api_version,
                kind,
                name,
                namespace,
                uid,
                finalizers,
                by,
                reason,
                removed: false,
                by_hand: false,
            };
            all_fitted &= record::record_abandoned(status, entry);
        }
        let finalizers: Vec<String> =
            third_party(&item.meta).filter(|name| is_recorded(status, item, name)).cloned().collect();
        if !finalizers.is_empty() && observed.failures.may_try(&item.meta.uid, observed.now) {
            removals.push(RemoveFinalizers { item, finalizers });
        }
    }
    if all_fitted || removals.is_empty() {
        status.abandon_entries_applied = count(entries.len());
    }
    removals
}

/// Records the finalizers that an update to `new` removes. False if there is nothing new to record.
pub fn record_by_hand(teardown: &mut Teardown, item: &Item, new: &Meta, by: &str) -> bool {
    let is_open = !teardown.is_closed() && !teardown.is_cancelled();
    let namespace =
        Some(item.meta.namespace.clone()).filter(|name| !name.is_empty() && *name != teardown.spec.namespace.name);
    let status = teardown.status.get_or_insert_default();
    let is_known = |name: &String| {
        status.abandoned.iter().any(|entry| entry.uid == item.meta.uid && entry.finalizers.contains(name))
    };
    let finalizers: Vec<String> =
        third_party(&item.meta).filter(|name| !new.has_finalizer(name) && !is_known(name)).cloned().collect();
    let ObjectReference { api_version, kind, name, uid } = item.reference();
    let (by, reason) = (by.to_owned(), "its finalizer was removed with kubectl".to_owned());
    let entry =
        Abandoned { api_version, kind, name, namespace, uid, finalizers, by, reason, removed: false, by_hand: true };
    is_open && !entry.finalizers.is_empty() && record::record_abandoned(status, entry)
}

fn is_recorded(status: &TeardownStatus, item: &Item, finalizer: &String) -> bool {
    status
        .abandoned
        .iter()
        .any(|entry| !entry.by_hand && entry.uid == item.meta.uid && entry.finalizers.contains(finalizer))
}

/// Who gives up which finalizers, and why. Policies have a say only once the object is `blocked`.
fn decisions(
    item: &Item,
    status: &TeardownStatus,
    entries: &[Abandon],
    blocked: Option<&Observed<'_, '_>>,
) -> Vec<(String, String, Vec<String>)> {
    let mut decisions: Vec<(String, String, Vec<String>)> = Vec::new();
    let request = AbandonRequest::on(item);
    for finalizer in third_party(&item.meta) {
        let by_person = entries.iter().chain(&request).find(|entry| entry.covers(item, finalizer));
        let by_person =
            by_person.map(|entry| (entry.by.clone().unwrap_or_else(|| "unknown".to_owned()), entry.reason.clone()));
        let by_policy = || {
            let policy = blocked?.policies.calls_stale(finalizer)?;
            Some((format!("TeardownPolicy/{policy}"), "listed in staleFinalizers".to_owned()))
        };
        let Some((by, reason)) = by_person.or_else(by_policy).filter(|_| !is_recorded(status, item, finalizer)) else {
            continue;
        };
        match decisions.iter_mut().find(|known| known.0 == by && known.1 == reason) {
            Some(known) => known.2.push(finalizer.clone()),
            None => decisions.push((by, reason, vec![finalizer.clone()])),
        }
    }
    decisions
}
