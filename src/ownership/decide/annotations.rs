//! The annotations that Orderly writes on an object, and the edits that write them.

use jiff::Timestamp;
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::query::{CustomOwner, OwnerQuery};
use crate::api::{Labels, Meta, OwnerRef, keys};
use crate::util::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnershipAnnotations {
    pub rule: Option<String>,
    pub reference: Option<ReferenceRecord>,
    pub tracking: Option<TrackingRecord>,
}

/// The reference that Orderly set. The record outlasts it, to tell an orphan from an object that never had an owner.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
pub struct ReferenceRecord {
    /// The `identity` of the annotated object.
    #[serde(default)]
    pub uid: String,
    pub owner: OwnerRef,
    /// When the owner was created, if it is of a custom kind: see `CustomOwner`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    /// The rule has a `requester` owner of this kind, but it was another of its owners that gave the reference.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    /// The owner gave the object up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphaned: Option<Orphaned>,
    /// The object is a copy of another one that has this owner, and so never had the reference by right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copy: bool,
}

/// Written while the owner's request is admitted, so that request may still have failed.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Orphaned {
    pub at: Timestamp,
    /// The owner's, which for a tracked owner need not be the object's.
    pub namespace: String,
}

/// The collector's clock.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct TrackingRecord {
    /// The `identity` of the annotated object. A copy or a restore has a different one, so its clock starts again.
    pub uid: String,
    /// A digest of the rule's name and the owners looked for. If that changes, the clock starts again too.
    pub owners: String,
    pub seen: bool,
    /// The owner was a custom resource that names the object.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub searched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub absent_since: Option<Timestamp>,
    /// The owner that was last seen, if it is of a custom kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<CustomOwner>,
}

pub fn fingerprint<'a>(rule: &str, queries: impl Iterator<Item = &'a OwnerQuery>) -> String {
    text::digest(&queries.fold(rule.to_owned(), |text, query| format!("{text}\n{}", query.identity())))
}

pub fn is_restored(object: &Meta) -> bool {
    restore_of(object).is_some()
}

fn restore_of(object: &Meta) -> Option<&str> {
    object.label(keys::VELERO_RESTORE).or(object.annotation(keys::VELERO_RESTORE))
}

/// An object has no UID during its CREATE. Its records hold a placeholder then, and the UID a few seconds later.
fn identity(object: &Meta) -> String {
    if object.uid.is_empty() { provisional_identity(object) } else { object.uid.clone() }
}

/// Built from the fields that differ in a copy or a restore.
fn provisional_identity(object: &Meta) -> String {
    let name = if object.generate_name.is_empty() { &object.name } else { &object.generate_name };
    format!("new:{}/{name}/{}", object.namespace, restore_of(object).unwrap_or_default())
}

/// The reference that `managedFields` credits to Orderly. That outlasts a tool which strips the annotations.
fn managed_reference(object: &Meta) -> Option<&OwnerRef> {
    let is_ours = |owner: &&OwnerRef| owner.is_plain() && object.managers_of(owner).any(|name| name == keys::ORDERLY);
    object.owner_references.iter().find(is_ours)
}

pub(super) fn is_for(uid: &str, object: &Meta) -> bool {
    uid == identity(object) || uid == provisional_identity(object)
}

impl OwnershipAnnotations {
    pub fn any_on(object: &Meta) -> bool {
        keys::OWNERSHIP.iter().any(|key| object.annotations.contains_key(*key)) || managed_reference(object).is_some()
    }

    /// The annotations that were written for this very object, and did not come with a copy or a restore.
    pub fn of(object: &Meta) -> Self {
        let Self { rule, reference, tracking } = Self::as_written(object);
        let reference = reference.filter(|record| !record.is_copied(object) || record.is_attached_to(object));
        // A reference that is there counts for more than the record of an earlier one.
        let unrecorded = managed_reference(object).map(ReferenceRecord::to);
        let reference = match reference {
            Some(record) if record.is_attached_to(object) => Some(record),
            earlier => unrecorded.or(earlier),
        };
        Self { rule, reference, tracking: tracking.filter(|record| is_for(&record.uid, object)) }
    }

    /// The annotations, for whichever object they were written.
    pub fn as_written(object: &Meta) -> Self {
        Self {
            rule: object.annotation(keys::RULE).map(str::to_owned),
            // A record that cannot be parsed still shows that there once was a reference.
            reference: object.annotation(keys::REFERENCE).map(|json| serde_json::from_str(json).unwrap_or_default()),
            tracking: object.annotation(keys::TRACKING).and_then(|json| serde_json::from_str(json).ok()),
        }
    }

    /// The record of Orderly's reference, if the object has that reference now.
    pub fn attached(&self, object: &Meta) -> Option<&ReferenceRecord> {
        self.reference.as_ref().filter(|record| record.is_attached_to(object))
    }

    fn annotations(&self) -> [(&'static str, Option<String>); 3] {
        [
            (keys::RULE, self.rule.clone()),
            (keys::REFERENCE, self.reference.as_ref().and_then(|record| serde_json::to_string(record).ok())),
            (keys::TRACKING, self.tracking.as_ref().and_then(|record| serde_json::to_string(record).ok())),
        ]
    }
}

impl ReferenceRecord {
    pub fn to(owner: &OwnerRef) -> Self {
        Self { owner: owner.clone(), ..Self::default() }
    }

    /// Whether it was written for another object, and came to this one with a copy.
    pub fn is_copied(&self, object: &Meta) -> bool {
        !self.uid.is_empty() && !is_for(&self.uid, object)
    }

    fn is_attached_to(&self, object: &Meta) -> bool {
        object.owner_references.iter().any(|owner| owner.uid == self.owner.uid && owner.is_plain())
    }
}

/// The annotations that an object should have, and the reference to add or take away.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    pub stored: OwnershipAnnotations,
    /// The UID of a reference to remove.
    pub unlink: Option<String>,
    /// Only ever given to an object that has no other reference.
    pub link: Option<OwnerRef>,
}

impl Edit {
    pub fn link(object: &Meta, rule: &str, record: &ReferenceRecord) -> Self {
        Self { link: Some(record.owner.clone()), ..Self::record_reference(object, Some(rule), record) }
    }

    pub fn record_reference(object: &Meta, rule: Option<&str>, record: &ReferenceRecord) -> Self {
        let reference = Some(ReferenceRecord { uid: identity(object), ..record.clone() });
        let stored = OwnershipAnnotations { rule: rule.map(str::to_owned), reference, tracking: None };
        Self { stored, ..Self::default() }
    }

    /// Removes the reference but keeps its record, so that the object is never collected or linked to a namesake.
    pub fn orphan(object: &Meta, rule: Option<&str>, record: &ReferenceRecord) -> Self {
        Self { unlink: Some(record.owner.uid.clone()), ..Self::record_reference(object, rule, record) }
    }

    /// Removes the reference and its record, so that the object can get another owner. The rule's annotation stays,
    /// so that a DELETE which the garbage collector has already sent still reaches the last check.
    pub fn unlink(object: &Meta) -> Self {
        let rule = Some(object.annotation(keys::RULE).unwrap_or_default().to_owned());
        Self { stored: OwnershipAnnotations { rule, ..OwnershipAnnotations::default() }, ..Self::forget(object) }
    }

    pub fn track(object: &Meta, rule: &str, record: TrackingRecord) -> Self {
        let tracking = Some(TrackingRecord { uid: identity(object), ..record });
        let stored = OwnershipAnnotations { rule: Some(rule.to_owned()), reference: None, tracking };
        Self { stored, ..Self::default() }
    }

    /// Takes away all that Orderly put on the object.
    pub fn forget(object: &Meta) -> Self {
        let unlink = OwnershipAnnotations::of(object).attached(object).map(|record| record.owner.uid.clone());
        Self { unlink, ..Self::default() }
    }

    /// Whether it gives the object an owner that it did not have.
    pub fn adopts(&self, object: &Meta) -> bool {
        let is_seen = |stored: &OwnershipAnnotations| stored.tracking.as_ref().is_some_and(|record| record.seen);
        self.link.is_some() || (is_seen(&self.stored) && !is_seen(&OwnershipAnnotations::of(object)))
    }

    /// Whether the collector's clock starts with this edit.
    pub fn starts_clock(&self, object: &Meta) -> bool {
        let since = |stored: &OwnershipAnnotations| stored.tracking.as_ref()?.absent_since;
        since(&self.stored).is_some() && since(&self.stored) != since(&OwnershipAnnotations::of(object))
    }

    /// Empty if the object is already as it should be.
    pub fn patch(&self, object: &Meta) -> Patch {
        let mut operations = Vec::new();
        if let Some(owner) = &self.link {
            operations.push(add(&["ownerReferences"], json!([owner])));
        } else {
            let references = object.owner_references.iter().enumerate().rev();
            let ours = references.filter(|(_, owner)| Some(&owner.uid) == self.unlink.as_ref());
            operations.extend(ours.map(|(index, _)| remove(&["ownerReferences", &index.to_string()])));
        }
        let wanted = self.stored.annotations();
        if object.annotations.is_empty() {
            let all: Labels = wanted.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
            operations.extend((!all.is_empty()).then(|| add(&["annotations"], json!(all))));
        } else {
            let changed = wanted.into_iter().filter(|(key, value)| object.annotation(key) != value.as_deref());
            operations.extend(changed.map(|(key, value)| match value {
                Some(value) => add(&["annotations", key], value.into()),
                None => remove(&["annotations", key]),
            }));
        }
        Patch(operations)
    }

    /// For a review: credits the new reference to Orderly in `managedFields`, as the API server does for a PATCH.
    pub fn field_manager(&self, object: &Meta, api_version: &str) -> Option<PatchOperation> {
        let key = format!("k:{}", json!({"uid": self.link.as_ref()?.uid}));
        let entry = json!({
            "manager": keys::ORDERLY,
            "operation": "Update",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:metadata": {"f:ownerReferences": {key: {}}}},
        });
        Some(if object.managed_fields.is_empty() {
            add(&["managedFields"], json!([entry]))
        } else {
            add(&["managedFields", "-"], entry)
        })
    }

    /// The object as the patch would leave it.
    pub fn applied_to(&self, object: &Meta) -> Meta {
        let mut edited = object.clone();
        edited.owner_references.retain(|owner| Some(&owner.uid) != self.unlink.as_ref());
        edited.owner_references.extend(self.link.clone());
        for (key, value) in self.stored.annotations() {
            match value {
                Some(value) => edited.annotations.insert(key.to_owned(), value),
                None => edited.annotations.remove(key),
            };
        }
        edited
    }
}

fn metadata(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(std::iter::once("metadata").chain(path.iter().copied()))
}

fn add(path: &[&str], value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: metadata(path), value })
}

fn remove(path: &[&str]) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path: metadata(path) })
}
