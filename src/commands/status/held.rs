//! What `status` says of holds: the one on this object, and those for its cleanup.

use std::sync::Arc;

use serde::Serialize;

use crate::api::{Item, Meta, Resource};
use crate::commands::common::located::ObjectId;
use crate::commands::common::output::Page;
use crate::drain::Reader;
use crate::holds::decide::needs::{holdable, is_holdable};
use crate::holds::decide::record::Refusal;
use crate::holds::decide::verdict::lift_command;
use crate::holds::decide::{Hold, Record};
use crate::holds::{Holds, labels};
use crate::inventory::Read;

#[derive(Default, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct HoldReport {
    /// What a DELETE of this object would meet.
    hold: Option<Hold>,
    /// The first DELETE that the hold refused.
    refused: Option<Refusal>,
    /// Orderly carries that DELETE out when the hold ends.
    will_be_deleted: bool,
    /// What is held for this object's cleanup, as far as the caller may list it.
    held_for_it: Vec<ObjectId>,
    #[serde(skip)]
    lift: String,
}

impl HoldReport {
    pub async fn read(reader: &Reader, item: &Item) -> Self {
        let (cluster, holds) = (&reader.cluster, Holds::unverified(reader));
        let mut report = Self::default();
        if is_holdable(item.kind()) && !item.meta.is_deleting() {
            report.hold = holds.hold_on(&item.resource, &item.meta).await;
            let asked = cluster.held_deletion_of(&item.meta.uid).await.ok().flatten();
            report.will_be_deleted = asked.is_some();
            let refused = asked.map(|it| Refusal { at: it.spec.requested_at, by: it.spec.requester.username });
            report.refused = refused.or(Record::of(&item.meta).refused).filter(|_| report.hold.is_some());
            report.lift = lift_command(&item.kind().kind, &item.meta);
        } else if item.meta.is_deleting() {
            for (resource, object) in labelled(reader, &item.meta.namespace).await {
                let holders = Record::of(&object).holders;
                let is_for_it =
                    holders.iter().any(|holder| holder.kind == item.kind().kind && holder.covers(&item.meta));
                if is_for_it && holds.hold_on(&resource, &object).await.is_some() {
                    report.held_for_it.push(ObjectId::new(&resource, &object));
                }
            }
            report.held_for_it.sort();
        }
        report
    }

    pub fn write(&self, page: &mut Page) {
        if let Some(hold) = &self.hold {
            page.line(format!("It is held {}.", hold.explain()));
            if !hold.requester.is_empty() {
                page.line(format!("That binds only {}, who began the cleanup.", hold.requester));
            }
            if let Some(Refusal { at, by }) = &self.refused {
                let outlook = if self.will_be_deleted {
                    "Orderly carries it out when the hold ends, unless the object is written first"
                } else {
                    "Orderly will not repeat it"
                };
                page.line(format!("A DELETE by {by} was refused at {}. {outlook}.", at.strftime("%FT%TZ")));
            }
            page.section(format!("To lift the hold, so that a new DELETE passes: {}", self.lift));
        }
        if !self.held_for_it.is_empty() {
            page.section("Held for its cleanup:");
            page.table(
                ["OBJECT", "NAMESPACE"],
                self.held_for_it.iter().map(|held| [held.label(), held.namespace.clone()]),
            );
        }
    }
}

/// Of a kind that the caller may not list everywhere, those in this namespace.
async fn labelled(reader: &Reader, namespace: &str) -> Vec<(Arc<Resource>, Meta)> {
    let (mapper, mut all) = (reader.discovery.cached(), Vec::new());
    let mut keep = |read: &Read, meta, _| all.push((read.resource.clone(), meta));
    let reads = holdable(&mapper).map(|resource| Read::metadata(resource, labels::labelled("")));
    let hidden = reader.cluster.read_many(reads, &mut keep).await.into_iter().filter(|it| it.resource.namespaced);
    reader.cluster.read_many(hidden.map(|it| Read::metadata(&it.resource, labels::labelled(namespace))), keep).await;
    all
}
