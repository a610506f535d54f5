//! The first DELETE of an uninstall: list the members, and create the `ReleaseTeardown` if there is a cleanup to protect.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::Look;
use crate::admission::Review;
use crate::admission::review::Options;
use crate::api::{Item, Meta, PartialObjectMetadata, Teardown, User};
use crate::k8s::kinds::RELEASE_TEARDOWNS;
use crate::k8s::{Error, Result};
use crate::runtime::leader_election::wait_for_leader;
use crate::teardown::decide::Plan;
use crate::teardown::decide::mode::is_going;
use crate::teardown::decide::uninstall::Contents;
use crate::teardown::decide::uninstall::contents::is_namespace;
use crate::teardown::inventory::policies_for;
use crate::teardown::requester::Requester;
use crate::teardown::uninstall::MemberLister;
use crate::teardown::uninstall::helm::manifest;
use crate::teardown::webhook::Context;
use crate::util::text;

const CONCURRENT_DRY_RUNS: usize = 16;

/// Reserved before the deadline for writing the record.
const TIME_TO_RECORD: Duration = Duration::from_secs(3);

enum Outcome {
    Drain,
    NothingToDo,
    /// With the warning.
    Leave(String),
}

struct Uninstall {
    context: Arc<Context>,
    /// The record that a drain would have.
    teardown: Teardown,
    user: User,
    namespace: Meta,
    record: Item,
    /// The UID of the object whose DELETE this is.
    deleted: String,
    has_begun: bool,
}

/// Whatever goes wrong, Helm is left to go on as it would without Orderly.
pub async fn look(context: &Arc<Context>, review: &Review, namespace: &Meta, record: &Item, has_begun: bool) -> Look {
    let (request, user) = (&review.request, review.request.user_info.clone());
    let mut teardown = Teardown::of_release(namespace, &record.meta, user.for_record(), review.arrived);
    teardown.spec.propagation_policy = request.options.as_ref().and_then(Options::propagation);
    let deleted = request.old_object.as_ref().map(|old| old.metadata.uid.clone()).unwrap_or_default();
    let uninstall = Uninstall {
        context: context.clone(),
        teardown: teardown.clone(),
        user,
        namespace: namespace.clone(),
        record: record.clone(),
        deleted: deleted.clone(),
        has_begun,
    };
    let work = context.background.run(async move { Box::pin(uninstall.look()).await });
    let mut result = tokio::time::timeout_at(review.lookup_deadline(TIME_TO_RECORD).into(), work)
        .await
        .unwrap_or(Err(Error::TimedOut));
    if !has_begun && let Ok((_, Outcome::Drain)) = &result {
        result = create(context, &teardown).await.and(result);
    }
    let (members, outcome) = match result {
        // A drain that has begun must not be undone by one failed read.
        Err(_) if has_begun => (HashSet::from([deleted]), Outcome::Drain),
        Err(error) => (HashSet::new(), Outcome::Leave(undrained(&teardown, &error.to_string()))),
        Ok(found) => found,
    };
    let is_undrained = !matches!(outcome, Outcome::Drain);
    let warning = if let Outcome::Leave(warning) = outcome { Some(warning) } else { None };
    let record = (record.meta.uid.clone(), record.meta.resource_version.clone());
    Look { at: Instant::now(), record, members: Arc::new(members), is_undrained, warning }
}

fn undrained(teardown: &Teardown, why: &str) -> String {
    let release = teardown.spec.release.as_ref().map(|release| &release.name);
    tracing::warn!(namespace = teardown.spec.namespace.name, release, why, "left a release undrained");
    text::excerpt(&format!("Orderly does not drain {}: {why}", teardown.spec.subject()), 400)
}

async fn create(context: &Context, teardown: &Teardown) -> Result<()> {
    let mut object = json!(teardown);
    json_patch::merge(&mut object, &json!({"kind": RELEASE_TEARDOWNS.kind.kind}));
    match context.cluster.create::<PartialObjectMetadata>(&RELEASE_TEARDOWNS, "", &object).await {
        Err(error) if error.is_conflict() => Ok(()),
        result => result.map(drop),
    }
}

impl Uninstall {
    /// Gives the members' UIDs too.
    async fn look(&self) -> Result<(HashSet<String>, Outcome)> {
        let Context { background, discovery, own_namespace, uninstalls, .. } = &*self.context;
        let cluster = &background.cluster;
        let (manifest, policies) =
            &tokio::try_join!(manifest(cluster, &self.record), policies_for(cluster, &self.namespace))?;
        // A namespace's drain has its own order, and must never wait for this one.
        if !self.has_begun && (!manifest.is_being_deleted(Timestamp::now()) || is_going(&self.namespace)) {
            return Ok((HashSet::new(), Outcome::NothingToDo));
        }
        // Helm has just written its record, so whoever may not do that is somebody else.
        let Item { resource, meta, .. } = &self.record;
        let would_begin = !self.has_begun && uninstalls.drains();
        if would_begin && !cluster.is_allowed(&self.user, "update", resource, &meta.namespace, &meta.name).await? {
            return Ok((HashSet::new(), Outcome::NothingToDo));
        }
        let (record, propagation) = (Some(&self.record.meta), self.teardown.spec.propagation_policy);
        let lister = MemberLister {
            cluster,
            discovery,
            policies,
            manifest,
            record,
            only: None,
            propagation,
            mode: *uninstalls,
            own_namespace,
        };
        let contents = lister.list().await?;
        let mut members: HashSet<String> = contents.members().iter().map(|item| item.meta.uid.clone()).collect();
        let plan = Plan::new(&contents.inventory, policies);
        let outcome = match contents.inventory.failures.first() {
            Some(_) if self.has_begun => {
                members.insert(self.deleted.clone());
                Outcome::Drain
            }
            _ if self.has_begun => Outcome::Drain,
            Some(failure) => self.leave(&format!("{} cannot be listed: {}", failure.resource.kind, failure.error)),
            None if !members.contains(&self.deleted) || !contents.is_worth_draining(&plan) => Outcome::NothingToDo,
            None if !uninstalls.drains() => {
                let all = contents.stages(&plan).concat();
                let (names, subject) = (text::some_of(&all, 3, all.len()), self.teardown.spec.subject());
                Outcome::Leave(format!("Orderly only observes; it would first have drained {names} of {subject}"))
            }
            None if !wait_for_leader(cluster, own_namespace).await? => self.leave("no replica holds its Lease"),
            None => self.refusal(&contents, &plan).await?.map_or(Outcome::Drain, |why| self.leave(&why)),
        };
        Ok((members, outcome))
    }

    fn leave(&self, why: &str) -> Outcome {
        Outcome::Leave(undrained(&self.teardown, why))
    }

    /// Why the requester cannot delete what the drain would. If that holds for Helm too, Helm says so itself.
    async fn refusal<'a>(&self, contents: &'a Contents, plan: &Plan<'a>) -> Result<Option<String>> {
        let cluster = &self.context.background.cluster;
        let (propagation, may_impersonate) = (self.teardown.spec.propagation_policy, self.context.may_impersonate);
        let (requester, aggregated) = &tokio::try_join!(
            Requester::new(cluster, &self.user, propagation, may_impersonate),
            cluster.aggregated_apis()
        )?;
        let mut dry_runs = Vec::new();
        for (stage, items) in contents.stages(plan).into_iter().enumerate() {
            let dry_run = |item: &'a Item| {
                async move { (stage, item, requester.dry_run(item, item.allows_dry_run(aggregated)).await) }.boxed()
            };
            dry_runs.extend(items.into_iter().filter(|item| !item.meta.is_deleting()).map(dry_run));
        }
        let mut dry_runs = stream::iter(dry_runs).buffered(CONCURRENT_DRY_RUNS);
        while let Some((stage, item, result)) = dry_runs.next().await {
            // Many webhooks refuse to delete an object only while it has users, and those go first.
            let may_clear =
                |error: &Error| stage > 0 && error.is_refusal() && error.is_from_admission() && !is_namespace(item);
            if let Some(error) = result.err().filter(|error| !error.is_stale_write() && !may_clear(error)) {
                return Ok(Some(format!("{item} cannot be deleted: {error}")));
            }
        }
        Ok(None)
    }
}
