//! The annotation that says for whom an object is held.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Meta, keys};

/// Past this many holders of one kind and namespace, one entry stands for them all. So a thousand objects that share
/// a Secret cost a few writes, and its annotation stays small.
const MAX_NAMED: usize = 8;
const MAX_ENTRIES: usize = 32;

/// DELETEs of one requester that are further apart than this belong to different operations.
pub const OPERATION: SignedDuration = SignedDuration::from_mins(1);

/// An entry that is younger than this is not written again.
const REFRESH: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// Of the annotated object, so that a copy of it is not held.
    uid: String,
    pub holders: Vec<Holder>,
    /// A refused DELETE that has no `HeldDeletion`, and so is not carried out. It is only read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refusal>,
}

/// An object whose cleanup needs the annotated one. With no name, all of that kind and namespace that were deleted together.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Holder {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// When its DELETE was in admission.
    pub at: Timestamp,
    /// For an entry with no name, the same for the first of its objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_at: Option<Timestamp>,
    /// Who deleted it. Only their DELETEs are held.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    /// Without it, whoever may edit the object could hold up anyone's DELETE of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Refusal {
    pub at: Timestamp,
    pub by: String,
}

impl Holder {
    pub fn covers(&self, object: &Meta) -> bool {
        // Deletion times are in whole seconds.
        let is_of_operation = |first: Timestamp| {
            object
                .deletion_timestamp
                .is_none_or(|at| at.as_second() >= first.as_second() && at.duration_since(self.at) < OPERATION)
        };
        object.namespace == self.namespace
            && if self.name.is_empty() { self.first_at.is_none_or(is_of_operation) } else { object.uid == self.uid }
    }

    pub fn is_within(&self, period: SignedDuration, now: Timestamp) -> bool {
        now.duration_since(self.at).abs() < period
    }

    fn is_sibling(&self, other: &Self) -> bool {
        (&self.api_version, &self.kind, &self.namespace, &self.by)
            == (&other.api_version, &other.kind, &other.namespace, &other.by)
    }

    /// What is signed.
    fn statement(&self, held_uid: &str) -> String {
        json!([held_uid, Self { signature: String::new(), ..self.clone() }]).to_string()
    }
}

impl Record {
    /// Empty unless the object has the label, and an annotation that was written for it and can be read.
    pub fn of(object: &Meta) -> Self {
        let text = object.annotation(keys::HELD_FOR).filter(|_| is_labelled(object));
        let stored = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        let mut record = stored.filter(|record| record.uid == object.uid).unwrap_or_default();
        record.uid.clone_from(&object.uid);
        record.holders.truncate(MAX_ENTRIES);
        record
    }

    /// An entry whose signature does not hold names no requester.
    pub fn verified(mut self, has_signed: impl Fn(&str, &str) -> bool) -> Self {
        for holder in
            self.holders.iter_mut().filter(|holder| !has_signed(&holder.statement(&self.uid), &holder.signature))
        {
            holder.by.clear();
        }
        self
    }

    /// None if the record covers this holder already.
    pub fn with_holder(&self, mut holder: Holder, sign: impl Fn(&str) -> String) -> Option<Self> {
        // Those of an earlier operation stay apart, so that they never come to hold this one's DELETEs.
        let is_sibling = |known: &Holder| known.is_sibling(&holder) && known.is_within(OPERATION, holder.at);
        let siblings: Vec<&Holder> = self.holders.iter().filter(|known| is_sibling(known)).collect();
        let others = siblings.iter().filter(|known| known.uid != holder.uid).count();
        let is_merged = others >= MAX_NAMED || siblings.iter().any(|known| known.name.is_empty());
        let is_replaced = |known: &Holder| {
            if is_merged { is_sibling(known) } else { known.is_sibling(&holder) && known.uid == holder.uid }
        };
        let (replaced, mut holders): (Vec<_>, Vec<_>) = self.holders.iter().cloned().partition(is_replaced);
        if matches!(&replaced[..], [known] if known.is_within(REFRESH, holder.at)) {
            return None;
        }
        if is_merged {
            (holder.name, holder.uid) = Default::default();
            holder.first_at = replaced.iter().map(|known| known.first_at.unwrap_or(known.at)).min();
        }
        holder.signature = sign(&holder.statement(&self.uid));
        holders.push(holder);
        holders.drain(..holders.len().saturating_sub(MAX_ENTRIES));
        Some(Self { holders, ..self.clone() })
    }
}

pub fn is_labelled(object: &Meta) -> bool {
    object.label(keys::HELD) == Some("true")
}

/// The merge patch that stores a record with its label, or removes both.
pub fn patch(record: Option<&Record>) -> Value {
    let (label, annotation) = (record.map(|_| "true"), record.map(|record| json!(record).to_string()));
    json!({"metadata": {"labels": {keys::HELD: label}, "annotations": {keys::HELD_FOR: annotation}}})
}
