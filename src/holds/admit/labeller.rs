//! Labels one object as needed by one cleanup.

use std::sync::Arc;
use std::time::Duration;

use super::Context;
use crate::api::{Item, Labels, Meta, User, keys};
use crate::holds::decide::needs::{Needs, can_be_held};
use crate::holds::decide::{Holder, Record};
use crate::holds::{Holds, labels};
use crate::inventory::Memo;
use crate::k8s::Result;
use crate::relations::helm::Release;
use crate::util::duration::backoff;

pub struct Labeller {
    pub context: Arc<Context>,
    pub needs: Needs,
    pub requester: User,
    /// The holder's release, if that is being drained. Its other members wait without a label.
    drained: Option<Release>,
    namespaces: Memo<String, Result<Option<Labels>>>,
}

impl Labeller {
    pub fn new(context: &Arc<Context>, needs: Needs, requester: User, drained: Option<Release>) -> Self {
        Self { context: context.clone(), needs, requester, drained, namespaces: Memo::default() }
    }

    /// The namespace's labels, or None if nothing is held there.
    pub async fn reach(&self, namespace: &str) -> Result<Option<Labels>> {
        let holds = Holds::unverified(&self.context.lists);
        self.namespaces.once(namespace.to_owned(), holds.reach(namespace)).await
    }

    pub fn is_member(&self, object: &Meta) -> bool {
        self.drained.is_some() && Release::of(object) == self.drained
    }

    /// A hold binds only the requester, so it is of no use where they cannot delete. Nor must a tenant, by naming an
    /// object, make Orderly write to it.
    pub async fn may_delete(&self, Item { resource, meta, .. }: &Item) -> Result<bool> {
        let is_beside = !meta.namespace.is_empty() && meta.namespace == self.needs.holder.namespace;
        let cluster = &self.context.background.cluster;
        Ok(is_beside
            || self.needs.owns(meta)
            || cluster.is_allowed(&self.requester, "delete", resource, &meta.namespace, &meta.name).await?)
    }
}

/// False if it cannot be held. Tries until the review's deadline: many holders may be writing to one Secret at once.
pub async fn label(context: &Context, Item { resource, meta, .. }: &Item, holders: &[Holder]) -> Result<bool> {
    let (cluster, signer) = (&context.background.cluster, &context.signer);
    let (mut live, mut failures) = (Some(meta.clone()), 0);
    while let Some(object) = live.filter(can_be_held) {
        let known = Record::of(&object).verified(|text, signature| signer.has_signed(text, signature));
        let add = |record: Record, holder: &Holder| {
            record.with_holder(holder.clone(), |text| signer.sign(text)).unwrap_or(record)
        };
        let record = holders.iter().fold(known.clone(), add);
        if record == known {
            return Ok(true);
        }
        match labels::store(cluster, resource, &object, Some(&record)).await {
            Err(error) if error.is_stale_write() || (error.is_transient() && !error.is_from_admission()) => {}
            Err(error) => {
                let (kind, Meta { namespace, name, .. }) = (&resource.kind.kind, meta);
                tracing::warn!(%error, kind, namespace, name, "cannot set the label {}", keys::HELD);
                return Err(error);
            }
            Ok(()) => return Ok(true),
        }
        failures += 1;
        tokio::time::sleep(backoff(failures, Duration::from_millis(2), Duration::from_millis(100))).await;
        live = cluster.meta(resource.at(&meta.namespace, &meta.name)).await?;
    }
    Ok(false)
}
