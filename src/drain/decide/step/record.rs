//! The record of what was deleted and abandoned. An intent is stored first, and becomes a fact only
//! once a later list confirms it, so that no crash makes the record untrue.

use std::collections::HashSet;

use crate::api::resource::is_built_in;
use crate::api::teardown::{AbandonedGroup, Escalation, Widened};
use crate::api::{Abandoned, Deleted, GroupKind, Item, ObjectReference, TeardownStatus};
use crate::drain::decide::inventory::Inventory;

/// How many deletions are announced at once.
pub const MAX_DELETING: usize = 500;
pub const MAX_ABANDONED: usize = 500;

/// These names are only for people: no object of a drained custom kind can be created, whatever its name.
const MAX_CUSTOM_NAMES: usize = 100;

// With the lists above, these keep a record far below etcd's 1.5 MiB.
const DELETED_NAME_BYTES: usize = 96 << 10;
const ABANDONED_NAME_BYTES: usize = 192 << 10;
const MAX_WIDENED_NAMES: usize = 50;
const MAX_ABANDONED_GROUPS: usize = 100;

/// Turns the intents that this inventory confirms into facts. `namespace` is the Namespace, while it exists.
pub fn settle(status: &mut TeardownStatus, inventory: &Inventory, namespace: Option<&Item>, is_draining: bool) {
    let mut present = inventory.by_uid();
    present.extend(namespace.map(|item| (item.meta.uid.as_str(), item)));

    let mut room = DELETED_NAME_BYTES.saturating_sub(bytes(status.deleted.iter().map(|kind| &kind.names)));
    for intent in std::mem::take(&mut status.deleting) {
        if !inventory.has_listed(&intent.group_kind()) {
            status.deleting.push(intent);
        } else if present.get(intent.uid.as_str()).is_none_or(|item| item.meta.is_deleting()) {
            record_deleted(&mut status.deleted, intent, &mut room);
        } else if is_draining {
            // A DELETE that timed out, or that a former leader sent, can still arrive.
            status.deleting.push(intent);
        }
    }
    for entry in status.abandoned.iter_mut().filter(|entry| !entry.removed) {
        let is_held = |item: &&Item| entry.finalizers.iter().any(|name| item.meta.finalizers.contains(name));
        let still_held = present.get(entry.uid.as_str()).is_some_and(is_held);
        entry.removed = !still_held && inventory.has_listed(&GroupKind::of(&entry.api_version, &entry.kind));
    }
}

/// What the drain has deleted, and what it may have: no deletion is sent before it is announced.
pub fn deletions(status: &TeardownStatus) -> Vec<Deleted> {
    let (mut deleted, mut room) = (status.deleted.clone(), DELETED_NAME_BYTES);
    for intent in &status.deleting {
        record_deleted(&mut deleted, intent.clone(), &mut room);
    }
    deleted
}

pub fn has_intents(status: &TeardownStatus) -> bool {
    !status.deleting.is_empty() || status.abandoned.iter().any(|entry| !entry.removed)
}

fn bytes<'a>(lists: impl Iterator<Item = &'a Vec<String>>) -> usize {
    lists.flatten().map(|name| name.len() + 3).sum()
}

fn take_room(room: &mut usize, name: &str) -> bool {
    room.checked_sub(name.len() + 3).map(|left| *room = left).is_some()
}

fn record_deleted(deleted: &mut Vec<Deleted>, object: ObjectReference, room: &mut usize) {
    let kind = object.group_kind();
    let index =
        deleted.iter().position(|known| GroupKind::of(&known.api_version, &known.kind) == kind).unwrap_or_else(|| {
            deleted.push(Deleted { api_version: object.api_version, kind: object.kind, count: 0, names: Vec::new() });
            deleted.len() - 1
        });
    let entry = &mut deleted[index];
    entry.count += 1;
    let is_wanted =
        (is_built_in(&kind.group) || entry.names.len() < MAX_CUSTOM_NAMES) && !entry.names.contains(&object.name);
    if is_wanted && take_room(room, &object.name) {
        entry.names.push(object.name);
    }
}

/// False if `status.abandoned` is full of objects whose finalizers have yet to be removed.
pub fn record_abandoned(status: &mut TeardownStatus, entry: Abandoned) -> bool {
    if status.abandoned.len() >= MAX_ABANDONED {
        let Some(oldest) = status.abandoned.iter().position(|earlier| earlier.removed) else { return false };
        let oldest = status.abandoned.remove(oldest);
        archive(&mut status.abandoned_earlier, oldest);
    }
    status.abandoned_count += u32::from(!status.abandoned.iter().any(|earlier| earlier.uid == entry.uid));
    status.abandoned.push(entry);
    true
}

fn archive(groups: &mut Vec<AbandonedGroup>, entry: Abandoned) {
    let mut room = ABANDONED_NAME_BYTES.saturating_sub(bytes(groups.iter().map(|group| &group.names)));
    let Abandoned { api_version, kind, name, finalizers, by, reason, .. } = entry;
    let is_like = |group: &AbandonedGroup| {
        (&group.api_version, &group.kind, &group.finalizers, &group.by, &group.reason)
            == (&api_version, &kind, &finalizers, &by, &reason)
    };
    let like = groups.iter().position(is_like);
    if like.is_none() && groups.len() < MAX_ABANDONED_GROUPS {
        groups.push(AbandonedGroup { api_version, kind, finalizers, by, reason, count: 1, names: vec![name] });
    } else if let Some(index) = like {
        groups[index].count += 1;
        groups[index].names.extend(take_room(&mut room, &name).then_some(name));
    }
}

/// Says why the drain takes an object ahead of its order. `why` completes "it …".
pub fn note_widened(status: &mut TeardownStatus, step: Escalation, why: &str, item: &Item) {
    let known = status.widened.iter().position(|group| group.step == step && group.reason == why);
    let index = known.unwrap_or_else(|| {
        status.widened.push(Widened { step, reason: why.to_owned(), count: 0, objects: Vec::new() });
        status.widened.len() - 1
    });
    let group = &mut status.widened[index];
    group.count += 1;
    group.objects.extend((group.objects.len() < MAX_WIDENED_NAMES).then(|| item.to_string()));
}

/// Adds as many items as fit to `status.deleting`, and returns those that are in it, which may be deleted.
pub fn announce<'a>(status: &mut TeardownStatus, items: impl Iterator<Item = &'a Item>) -> Vec<&'a Item> {
    let mut announced: HashSet<String> = status.deleting.iter().map(|intent| intent.uid.clone()).collect();
    let (mut seen, mut batch) = (HashSet::new(), Vec::new());
    for item in items.filter(|item| seen.insert(&item.meta.uid)) {
        if status.deleting.len() < MAX_DELETING && announced.insert(item.meta.uid.clone()) {
            status.deleting.push(item.reference());
        }
        batch.extend(announced.contains(&item.meta.uid).then_some(item));
    }
    batch
}
