//! Reviews of the requests by which an owner gives up its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use jiff::Timestamp;
use serde_json::Value;

use super::Context;
use crate::admission::AdmissionPhase::Validating;
use crate::admission::{AdmissionResponse, OnError, Review, Route, Webhook, WebhookConfig};
use crate::api::{GroupKind, Meta, Resource, Selector};
use crate::inventory::Scope;
use crate::k8s::Result;
use crate::k8s::write::retry_on_conflict;
use crate::ownership::decide::orphan::{Change, OwnerRequest};
use crate::ownership::decide::{Dependent, Environment, Owner, prefilter};

const CONCURRENT_WRITES: usize = 16;

const ROUTE: Route = Route { is_secret: true, on_error: OnError::Retry, timeout_seconds: 10, ..Route::new("/orphan") };

pub fn delete_webhook(context: &Arc<Context>) -> Webhook {
    Webhook::new(Validating, ROUTE, context, delete_configs, async |context, review: Review| {
        let request = review.request;
        let deleted = request.old_object.filter(|_| request.operation == "DELETE" && !request.dry_run);
        let Some(deleted) = deleted else { return Ok(AdmissionResponse::allow()) };
        let background = context.background.clone();
        background.run(async move { record(&context, &request.kind, &deleted.metadata, Change::Orphaning).await }).await
    })
}

pub fn update_webhook(context: &Arc<Context>) -> Webhook {
    let route = Route { path: "/disown", is_untyped: true, ..ROUTE };
    Webhook::new(Validating, route, context, update_configs, async |context, review: Review<Value>| {
        let request = review.request;
        let edited = request.old_object.zip(request.object).filter(|_| !request.dry_run);
        let Some((before, after)) = edited else { return Ok(AdmissionResponse::allow()) };
        let (owner, background) = (Meta::of(&before).unwrap_or_default(), context.background.clone());
        background
            .run(async move { record(&context, &request.kind, &owner, Change::Edited(&before, &after)).await })
            .await
    })
}

fn delete_configs(context: &Context) -> Vec<WebhookConfig> {
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let owners = || rules.rules().filter(|rule| rule.acts()).flat_map(|rule| &rule.owners);
    let is_any_kind = owners().any(|owner| matches!(owner, Owner::Declared | Owner::Requester { .. }));
    let named: BTreeSet<GroupKind> = owners().filter_map(Owner::object).map(|owner| owner.kind.group_kind()).collect();
    let mut kinds: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for resource in mapper.content().filter(|resource| is_any_kind || named.contains(&resource.kind)) {
        kinds.entry(&resource.kind.group).or_default().insert(if is_any_kind { "*" } else { &resource.plural });
    }
    let config = kinds.iter().fold(WebhookConfig::new("orphan"), |config, (group, plurals)| {
        config.rule(&["DELETE"], group, &plurals.iter().copied().collect::<Vec<_>>(), "*")
    });
    // A tracked owner may be in any namespace, the system's included.
    Vec::from_iter((!kinds.is_empty()).then(|| config.when("orphaning", prefilter::ORPHANING)))
}

fn update_configs(context: &Context) -> Vec<WebhookConfig> {
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let owners = || {
        let all = rules.rules().filter(|rule| rule.acts()).flat_map(|rule| &rule.owners).filter_map(Owner::object);
        all.filter(|owner| !owner.fields.is_empty())
    };
    let kinds: BTreeSet<&Arc<Resource>> = owners().filter_map(|owner| mapper.resolve(&owner.kind).ok()).collect();
    let config = kinds.iter().fold(WebhookConfig::new("disown"), |config, resource| {
        config.rule(&["UPDATE"], &resource.kind.group, &[&resource.plural], "*")
    });
    let paths = owners().flat_map(|owner| &owner.fields).map(|(path, ..)| path.as_str());
    let config = config.unprotected_namespaces(Selector::default(), &context.own_namespace);
    Vec::from_iter((!kinds.is_empty()).then(|| config.when("edits-where", prefilter::edits(paths))))
}

async fn record(context: &Context, kind: &GroupKind, owner: &Meta, change: Change<'_>) -> Result<AdmissionResponse> {
    let mapper = context.discovery.cached();
    let Ok(resource) = mapper.preferred(kind) else { return Ok(AdmissionResponse::allow()) };
    match record_on_all(context, &OwnerRequest { resource, owner, change }).await {
        // No retry would mend this, and the request is the user's to make.
        Err(error) if !error.is_transient() => {
            tracing::warn!(%error, namespace = owner.namespace, name = owner.name, "cannot record an orphaning");
            let warning = format!("Orderly could not record which objects this gives up, and may delete them: {error}");
            Ok(AdmissionResponse::allow().warning([warning]))
        }
        result => result.map(|()| AdmissionResponse::allow()),
    }
}

async fn record_on_all(context: &Context, request: &OwnerRequest<'_>) -> Result<()> {
    let (rules, mapper) = (context.rule_set.borrow().clone(), context.discovery.cached());
    let (cluster, batch) = (&context.background.cluster, &context.background_owners.batch());
    let mut places: BTreeSet<(&Arc<Resource>, &str)> = BTreeSet::new();
    for (rule, namespace) in rules.rules().filter_map(|rule| Some((rule, request.reach(rule)?))) {
        let kinds = rule.matcher.kinds.iter().filter_map(|kind| mapper.preferred(&kind.group_kind()).ok());
        places.extend(kinds.map(|resource| (resource, namespace)));
    }
    // By UID, since one rule may list a namespace and another all of them.
    let mut matched = BTreeMap::new();
    for (resource, namespace) in places {
        let note = |object: Meta| {
            if !rules.matching(&resource.kind, &object).is_empty() {
                matched.insert(object.uid.clone(), (resource.clone(), object));
            }
        };
        cluster.each(resource, &Scope::within(namespace), note).await?;
    }
    let env = Environment::new(&context.own_namespace, &rules, &mapper);
    let writes = matched.values().map(|(resource, listed)| {
        let attempt = move |is_first| async move {
            let at = resource.at(&listed.namespace, &listed.name);
            let Some(object) = (if is_first { Some(listed.clone()) } else { cluster.meta(at).await? }) else {
                return Ok(());
            };
            let captured = env.rules.matching(&resource.kind, &object);
            let is_selective = captured.iter().any(|found| !found.rule.matcher.namespace_selector.is_empty());
            let namespace = if is_selective { batch.namespace(&object.namespace).await? } else { None };
            let env = Environment { namespace: namespace.as_deref(), ..env };
            match request.edit(&Dependent::new(&resource.kind, &object, &captured, env), Timestamp::now()) {
                Some(edit) => cluster.patch(resource, &object, &edit.patch(&object)).await.map(drop),
                None => Ok(()),
            }
        };
        // A patch of an object that has changed since the list can fail as invalid, before any conflict.
        attempt(true).or_else(move |_| retry_on_conflict(move |_| attempt(false))).boxed()
    });
    let writes: Vec<_> = writes.collect();
    // One failure must not leave the others unrecorded.
    stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect::<Vec<_>>().await.into_iter().collect()
}
