//! Owner references that point at nothing, or that have outlasted their rule.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Serialize;

use super::CONCURRENT_LOOKUPS;
use crate::api::{Meta, OwnerRef, Resource};
use crate::commands::common::located::ObjectId;
use crate::ownership::decide::{Dependent, OwnerQuery, OwnerState};
use crate::ownership::lookup::OwnerLookup;
use crate::util::hash;
use crate::util::text::shell_word;

#[derive(Serialize)]
pub struct ReferenceRow {
    #[serde(flatten)]
    pub object: ObjectId,
    pub owner: OwnerRef,
    pub why: String,
}

impl ReferenceRow {
    /// Orderly's reference on the object, if the rule that set it is gone.
    pub fn of_deleted_rule(resource: &Resource, dependent: &Dependent<'_>) -> Option<Self> {
        let rule = dependent.stored.rule.as_ref().filter(|_| dependent.recorded_rule().is_none())?;
        let (owner, why) =
            (dependent.attached()?.owner.clone(), format!("orderly release --rule {}", shell_word(rule)));
        Some(Self { object: ObjectId::new(resource, dependent.object), owner, why })
    }

    pub fn cells(&self) -> [String; 4] {
        [self.object.namespace.clone(), self.object.label(), self.owner.to_string(), self.why.clone()]
    }
}

/// The kind and name of each object that has a reference.
type Dependents = Vec<(Arc<Resource>, Box<str>)>;

#[derive(Default)]
pub struct References {
    /// Hashes of each object's namespace and UID.
    seen: HashSet<u64>,
    /// By namespace and owner, for the owners that had not been seen at the time.
    unresolved: HashMap<(String, OwnerRef), Dependents>,
}

impl References {
    pub fn note(&mut self, resource: &Arc<Resource>, meta: &Meta) {
        self.seen.insert(hash((&meta.namespace, &meta.uid)));
        for owner in meta.owner_references.iter().filter(|_| !meta.is_deleting()) {
            if !self.has_seen(&meta.namespace, owner) {
                let dependents = self.unresolved.entry((meta.namespace.clone(), owner.clone())).or_default();
                dependents.push((resource.clone(), meta.name.as_str().into()));
            }
        }
    }

    fn has_seen(&self, namespace: &str, owner: &OwnerRef) -> bool {
        [namespace, ""].iter().any(|home| self.seen.contains(&hash((home, &owner.uid))))
    }

    /// The scan is no snapshot, so each owner that it missed is looked for live.
    pub async fn dangling(self, owners: &OwnerLookup) -> Vec<ReferenceRow> {
        let batch = owners.batch();
        let check = async |((namespace, owner), dependents): (&(String, OwnerRef), &Dependents)| {
            let why = match batch.ask(&OwnerQuery::exact(owner, namespace)).await {
                OwnerState::Absent | OwnerState::Mismatch => {
                    "no such owner exists where the reference points".to_owned()
                }
                OwnerState::Unknown(failure) if failure.not_installed => failure.reason,
                OwnerState::Present(_) | OwnerState::Unknown(_) => return Vec::new(),
            };
            let row = |(resource, name): &(Arc<Resource>, Box<str>)| ReferenceRow {
                object: ObjectId::named(resource, namespace, name),
                owner: owner.clone(),
                why: why.clone(),
            };
            dependents.iter().map(row).collect()
        };
        let suspects = self.unresolved.iter().filter(|((namespace, owner), _)| !self.has_seen(namespace, owner));
        let mut rows: Vec<ReferenceRow> =
            stream::iter(suspects).map(check).buffer_unordered(CONCURRENT_LOOKUPS).concat().await;
        rows.sort_by(|a, b| (&a.object, &a.owner.uid).cmp(&(&b.object, &b.owner.uid)));
        rows
    }
}
