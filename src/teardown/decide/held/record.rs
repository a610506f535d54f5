//! The annotation that says for whom a credential is held.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Meta, User, keys};
use crate::util::text;

/// Past this many holders of one kind and namespace, one entry stands for them all. So a thousand objects that share
/// a Secret cost a few writes, and its annotation stays small.
const MAX_NAMED: usize = 8;
const MAX_ENTRIES: usize = 32;
const MAX_IDENTITIES: usize = 16;

/// An entry that is younger than this is not written again.
const REFRESH: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// Of the annotated object, so that a copy of it is not held.
    uid: String,
    pub holders: Vec<Holder>,
    /// The first DELETE that was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refusal>,
}

/// An object whose cleanup needs the credential. With no name, every object of that kind in that namespace.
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
    /// The field managers that wrote its third-party finalizers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managers: Vec<String>,
    /// The users as whom its cleanup runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounts: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub struct Refusal {
    pub at: Timestamp,
    pub by: String,
}

impl Holder {
    pub fn covers(&self, object: &Meta) -> bool {
        object.namespace == self.namespace && (self.name.is_empty() || object.uid == self.uid)
    }

    pub fn is_within(&self, period: SignedDuration, now: Timestamp) -> bool {
        now.duration_since(self.at).abs() < period
    }

    fn is_sibling(&self, other: &Self) -> bool {
        (&self.api_version, &self.kind, &self.namespace) == (&other.api_version, &other.kind, &other.namespace)
    }

    fn absorb(&mut self, other: Self) {
        for (own, more) in [(&mut self.managers, other.managers), (&mut self.accounts, other.accounts)] {
            own.extend(more);
            own.sort();
            own.dedup();
            own.truncate(MAX_IDENTITIES);
        }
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

    /// None if the record covers this holder already.
    pub fn with_holder(&self, mut holder: Holder) -> Option<Self> {
        let siblings = || self.holders.iter().filter(|known| known.is_sibling(&holder));
        let others = siblings().filter(|known| known.uid != holder.uid).count();
        if others >= MAX_NAMED || siblings().any(|known| known.name.is_empty()) {
            (holder.name, holder.uid) = Default::default();
        }
        let is_replaced =
            |known: &Holder| known.is_sibling(&holder) && (holder.name.is_empty() || known.uid == holder.uid);
        let (replaced, mut holders): (Vec<_>, Vec<_>) = self.holders.iter().cloned().partition(is_replaced);
        for known in replaced.iter().cloned().chain([Holder::default()]) {
            holder.absorb(known);
        }
        if let [known] = &replaced[..]
            && known.is_within(REFRESH, holder.at)
            && *known == (Holder { at: known.at, ..holder.clone() })
        {
            return None;
        }
        holders.push(holder);
        holders.drain(..holders.len().saturating_sub(MAX_ENTRIES));
        Some(Self { holders, ..self.clone() })
    }

    /// None if a refusal is on record already.
    pub fn with_refusal(&self, user: &User, at: Timestamp) -> Option<Self> {
        let refused = Some(Refusal { at, by: text::excerpt(&user.username, 256) });
        self.refused.is_none().then(|| Self { refused, ..self.clone() })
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
