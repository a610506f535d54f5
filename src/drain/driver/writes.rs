//! Carries out a step whose status has been stored.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;

use super::Driver;
use super::server::Server;
use crate::api::{Item, Propagation};
use crate::drain::decide::step::access::Revocation;
use crate::drain::decide::{RemoveFinalizers, Step, webhooks};
use crate::drain::requester::Requester;
use crate::drain::subject::Snapshot;
use crate::drain::{access, rehearsal};
use crate::inventory::Interest;
use crate::k8s::{Cluster, Deletion, Result};
use crate::relations::kinds::is_namespace;
use crate::runtime::concurrently;

const CONCURRENT_WRITES: usize = 16;
/// How many members go between two checks that Helm still asks, and so about the most that go after Ctrl-C.
const BATCH: usize = 32;
/// The DELETE of a member Namespace waits while that is drained, and its answer is not needed.
const NAMESPACE_DELETE_LIMIT: Duration = Duration::from_secs(5);
/// How many of the last deleted objects are followed one by one, and for how long.
const FOLLOWED: usize = 4;
const FOLLOW_LIMIT: Duration = Duration::from_millis(500);

impl Driver {
    /// Gives the Namespaces that a command must drain itself.
    pub(super) async fn write(
        &mut self,
        snapshot: &Snapshot,
        step: &Step<'_>,
        edits: &[Revocation<'_>],
    ) -> Result<Vec<Item>> {
        let cluster = &self.reader.cluster.clone();
        // A command has no record, so it abandons nothing. It also sends the last DELETEs itself.
        if self.server.is_none() {
            let (namespaces, others): (Vec<&Item>, Vec<&Item>) =
                step.delete.iter().partition(|item| is_namespace(item.kind()));
            self.delete_all(snapshot, step, &others).await?;
            return Ok(namespaces.into_iter().cloned().collect());
        }
        if let Some(namespace) = snapshot.namespace.as_ref().filter(|_| step.latch) {
            cluster.set_latch(&namespace.meta, true).await?;
        }
        // Objects may outlive their namespace, but then nothing can write to them.
        if snapshot.namespace.is_none() {
            return Ok(Vec::new());
        }
        let removals = step.removal.iter().map(|RemoveFinalizers { item, finalizers }| {
            cluster.remove_finalizers(&item.resource, &item.meta, finalizers).map(|result| (*item, result))
        });
        let results = self.write_all(removals).collect().await;
        self.note_all(results, "removing its finalizer failed");
        self.delete_all(snapshot, step, &step.delete).await?;
        if let Some(namespace) = snapshot.namespace.as_ref().filter(|_| step.finish) {
            let result = self.finish(namespace).await;
            self.note(namespace, result, "deleting the namespace failed");
        }
        // A failure is tried again with the next revocation.
        for edit in edits.iter().take_while(|_| !self.is_interrupted()) {
            if let Err(error) = access::edit(cluster, edit).await {
                tracing::warn!(%error, namespace = edit.item.meta.namespace, object = %edit.item, "cannot remove people from a binding");
            }
        }
        Ok(Vec::new())
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.server.as_ref().is_some_and(Server::is_interrupted)
    }

    /// Whoever may delete a namespace deletes all that is in it. A release's members go with the requester's rights.
    async fn delete_all(&mut self, snapshot: &Snapshot, step: &Step<'_>, items: &[&Item]) -> Result<()> {
        let (cluster, spec) = (&self.reader.cluster.clone(), self.record.spec.clone());
        let requester = match (&self.server, &spec.release, &spec.requester) {
            _ if items.is_empty() => return Ok(()),
            (Some(server), Some(_), Some(user)) => {
                Some(Requester::new(cluster, user, None, server.context.may_impersonate).await?)
            }
            (_, Some(_), _) => return Ok(()),
            (_, None, _) => None,
        };
        for (number, batch) in items.chunks(if requester.is_some() { BATCH } else { items.len() }).enumerate() {
            if let Some(server) = self.server.as_mut().filter(|_| number > 0)
                && !server.client.is_asking(&server.context, &self.record).await?.0
            {
                break;
            }
            let deletes = batch.iter().map(|item| {
                let propagation = match snapshot.contents() {
                    // The deletion of a CRD does not pass its propagation policy on to the instances.
                    Some(contents) => spec.propagation_policy.filter(|_| contents.is_member(item)),
                    None => step.propagation.get(&*item.meta.uid).copied(),
                };
                delete(cluster, requester.as_ref(), item, propagation).map(|result| (*item, result))
            });
            let results = self.write_all(deletes).collect().await;
            let refused = self.note_all(results, "deleting it failed");
            self.undeleted.extend(refused);
        }
        Ok(())
    }

    /// Starts no more once the record or a policy has been edited, since that may be a Cancel.
    fn write_all<'a, F: Future + Send + 'a>(
        &'a self,
        writes: impl Iterator<Item = F> + Send + 'a,
    ) -> BoxStream<'a, F::Output> {
        let server = self.server.as_ref();
        concurrently(CONCURRENT_WRITES, writes.take_while(move |_| !server.is_some_and(Server::is_interrupted)))
    }

    /// Gives the UIDs that failed.
    fn note_all(&mut self, results: Vec<(&Item, Result<()>)>, failure: &str) -> Vec<String> {
        let failed = |(item, result)| self.note(item, result, failure).then(|| item.meta.uid.clone());
        results.into_iter().filter_map(failed).collect()
    }

    /// Records a failed write, and returns true for one. A conflict or a 404 is left to the next step.
    fn note(&mut self, item: &Item, result: Result<()>, failure: &str) -> bool {
        let Some(error) = result.err().filter(|error| !error.is_stale_write()) else {
            self.known.failures.clear(&item.meta.uid);
            return false;
        };
        tracing::warn!(%error, namespace = item.meta.namespace, object = %item, "{failure}");
        self.known.failures.note(&item.meta.uid, &format!("{failure}: {error}"), error.is_refusal(), Timestamp::now());
        true
    }

    /// Whether the last few deleted objects vanish within moments. Only a hint, but cheaper than listing their kinds.
    pub(super) async fn go_promptly(&self, deleted: &[&Item]) -> bool {
        let follow = async {
            for Item { resource, meta, .. } in deleted.iter().rev().take(FOLLOWED) {
                let changes = self.reader.changes.of([Interest::new(resource, &meta.namespace, &meta.name)]);
                loop {
                    changes.changed().await;
                    match self.reader.cluster.meta(resource.at(&meta.namespace, &meta.name)).await {
                        Ok(None) => break,
                        Ok(Some(found)) if found.is_deleting() && !self.is_interrupted() => {}
                        _ => return false,
                    }
                }
            }
            true
        };
        let were_accepted = !deleted.is_empty() && deleted.iter().all(|item| !self.undeleted.contains(&item.meta.uid));
        were_accepted && tokio::time::timeout(FOLLOW_LIMIT, follow).await.unwrap_or(false)
    }

    /// The requester's DELETE passed authorization and policies when the drain began. Only other validating
    /// webhooks have yet to see a real one, so only for those is the requester impersonated.
    async fn finish(&self, namespace: &Item) -> Result<()> {
        let (cluster, spec) = (&self.reader.cluster, &self.record.spec);
        let deletion = || Deletion::of(&namespace.resource, &namespace.meta, spec.propagation_policy);
        let as_itself = || cluster.delete(deletion());
        let may_impersonate = self.server.as_ref().is_some_and(|server| server.context.may_impersonate);
        let Some(requester) = spec.requester.as_ref().filter(|_| may_impersonate) else { return as_itself().await };
        let as_requester = || cluster.delete(deletion().on_behalf_of(requester));
        if webhooks::first_matching(&rehearsal::validating(cluster).await?, &namespace.resource, &namespace.meta, None)
            .is_some()
        {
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

async fn delete(
    cluster: &Cluster,
    requester: Option<&Requester<'_>>,
    item: &Item,
    propagation: Option<Propagation>,
) -> Result<()> {
    let Some(requester) = requester.map(|requester| requester.with_propagation(propagation)) else {
        return cluster.delete(Deletion::of(&item.resource, &item.meta, propagation)).await;
    };
    if !is_namespace(item.kind()) {
        return requester.delete(item).await;
    }
    match tokio::time::timeout(NAMESPACE_DELETE_LIMIT, requester.delete(item)).await {
        Ok(Err(error)) if error.code() != Some(429) => Err(error),
        _ => Ok(()),
    }
}
