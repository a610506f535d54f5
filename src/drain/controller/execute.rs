//! Carries out a step whose status has been stored.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::ready;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::watch;

use crate::api::{Item, Teardown};
use crate::drain::decide::access::Revocation;
use crate::drain::decide::update::FINISH_REFUSED;
use crate::drain::decide::{Failures, RemoveFinalizers, Step, webhooks};
use crate::drain::stepper::{Write, note};
use crate::drain::{access, rehearsal};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Deletion, Result};

const CONCURRENT_WRITES: usize = 16;

/// How many of the last deleted objects are followed one by one, how often, and for how long.
const FOLLOWED: usize = 4;
const FOLLOW_PAUSE: Duration = Duration::from_millis(25);
const FOLLOW_LIMIT: Duration = Duration::from_millis(500);

pub struct Executor<'a> {
    pub cluster: &'a Cluster,
    pub teardown: &'a Teardown,
    pub namespace: Option<&'a Item>,
    pub may_impersonate: bool,
    pub interrupts: &'a watch::Receiver<()>,
}

impl<'a> Executor<'a> {
    pub async fn execute(
        &self,
        step: &'a Step<'a>,
        failures: &mut Failures,
        undeleted: &mut HashSet<String>,
    ) -> Result<()> {
        let (cluster, Some(namespace)) = (self.cluster, self.namespace) else { return Ok(()) };
        if step.latch {
            cluster.set_latch(&namespace.meta, true).await?;
        }
        let removals = step.removal.iter().map(|RemoveFinalizers { item, finalizers }| {
            async move { (*item, cluster.remove_finalizers(&item.resource, &item.meta, finalizers).await) }.boxed()
        });
        self.write_all(removals.collect(), "removing its finalizer failed", failures).await;
        let deletes = step.delete.iter().map(|item| {
            let deletion = Deletion::of(&item.resource, &item.meta, step.propagation.get(&*item.meta.uid).copied());
            async move { (*item, cluster.delete(deletion).await) }.boxed()
        });
        undeleted.extend(self.write_all(deletes.collect(), "deleting it failed", failures).await);
        if step.finish {
            note(failures, namespace, self.finish(namespace).await, FINISH_REFUSED);
        }
        Ok(())
    }

    /// A failure is tried again with the next revocation.
    pub async fn revoke(&self, edits: &[Revocation<'_>]) {
        for edit in edits.iter().take_while(|_| self.is_undisturbed()) {
            if let Err(error) = access::edit(self.cluster, edit).await {
                tracing::warn!(%error, namespace = edit.item.meta.namespace, object = %edit.item, "cannot remove people from a binding");
            }
        }
    }

    /// Whether the last few deleted objects vanish within moments. Only a hint, but cheaper than listing their kinds.
    pub async fn go_promptly(&self, deleted: &[&Item], refused: &HashSet<String>) -> bool {
        let follow = async {
            for Item { resource, meta, .. } in deleted.iter().rev().take(FOLLOWED) {
                loop {
                    match self.cluster.meta(resource.at(&meta.namespace, &meta.name)).await {
                        Ok(None) => break,
                        Ok(Some(found)) if found.is_deleting() && self.is_undisturbed() => {
                            tokio::time::sleep(FOLLOW_PAUSE).await;
                        }
                        _ => return false,
                    }
                }
            }
            true
        };
        let were_accepted = !deleted.is_empty() && deleted.iter().all(|item| !refused.contains(&item.meta.uid));
        were_accepted && tokio::time::timeout(FOLLOW_LIMIT, follow).await.unwrap_or(false)
    }

    fn is_undisturbed(&self) -> bool {
        self.interrupts.has_changed().is_ok_and(|changed| !changed)
    }

    /// Starts no more once the Teardown has been edited, since that may be a Cancel. Gives the UIDs that were refused.
    async fn write_all(&self, writes: Vec<Write<'a>>, failure: &str, failures: &mut Failures) -> Vec<String> {
        let undisturbed = stream::iter(writes).take_while(|_| ready(self.is_undisturbed())).boxed();
        let results: Vec<_> = undisturbed.buffer_unordered(CONCURRENT_WRITES).collect().await;
        let failed = |(item, result)| note(failures, item, result, failure).then(|| item.meta.uid.clone());
        results.into_iter().filter_map(failed).collect()
    }

    /// The requester's DELETE passed authorization and policies when the drain began. Only other validating
    /// webhooks have yet to see a real one, so only for those is the requester impersonated.
    async fn finish(&self, namespace: &Item) -> Result<()> {
        let deletion = || Deletion::of(&NAMESPACES, &namespace.meta, self.teardown.spec.propagation_policy);
        let as_itself = || self.cluster.delete(deletion());
        let Some(requester) = self.teardown.spec.requester.as_ref().filter(|_| self.may_impersonate) else {
            return as_itself().await;
        };
        let as_requester = || self.cluster.delete(deletion().on_behalf_of(requester));
        let validating = rehearsal::validating(self.cluster).await?;
        if webhooks::first_matching(&validating, &namespace.meta).is_some() {
            match as_requester().await {
                // The cleanup may have removed the requester's own RoleBinding.
                Err(error) if error.is_forbidden() => as_itself().await,
                result => result,
            }
        } else {
            match as_itself().await {
                // A policy may let only certain users delete the namespace.
                Err(error) if error.is_refusal() && error.is_from_admission() => as_requester().await.or(Err(error)),
                result => result,
            }
        }
    }
}
