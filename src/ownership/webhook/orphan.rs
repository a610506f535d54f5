//! Reviews of the requests by which an owner gives up its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt};
use jiff::Timestamp;
use serde_json::Value;

use super::Context;
use crate::admission::{AdmissionResponse, Review, WebhookConfig};
use crate::api::{GroupKind, Meta, Resource, Selector};
use crate::inventory::Scope;
use crate::k8s::Result;
use crate::k8s::write::retry_on_conflict;
use crate::ownership::decide::orphan::{Change, OwnerRequest};
use crate::ownership::decide::{Dependent, Environment, Owner, prefilter};
use crate::runtime::concurrently;

const CONCURRENT_WRITES: usize = 16;

pub fn deletes(context: &Context) -> Option<WebhookConfig> {
    let (rules, mapper) = context.snapshot();
    let owners = || rules.rules().filter(|rule| rule.acts()).flat_map(|rule| &rule.owners);
    // A tracked owner may be in any namespace, the system's included.
    let config = WebhookConfig::new("orphan").when("orphaning", prefilter::ORPHANING);
    if owners().any(|owner| matches!(owner, Owner::Declared)) {
        return Some(config.groups_of(&["DELETE"], mapper.content()));
    }
    let kinds: Vec<_> = mapper.content().filter(|it| owners().any(|owner| owner.may_be(&it.kind))).collect();
    Some(config.only_if(!kinds.is_empty())?.kinds(&["DELETE"], kinds))
}

pub fn updates(context: &Context) -> Option<WebhookConfig> {
    let (rules, mapper) = context.snapshot();
    let owners = || {
        let all = rules.rules().filter(|rule| rule.acts()).flat_map(|rule| &rule.owners).filter_map(Owner::object);
        all.filter(|owner| !owner.fields.is_empty())
    };
    let kinds: Vec<_> = owners().filter_map(|owner| mapper.resolve(&owner.kind).ok()).collect();
    let paths = owners().flat_map(|owner| &owner.fields).map(|(path, ..)| path.as_str());
    let config = WebhookConfig::new("disown").only_if(!kinds.is_empty())?.kinds(&["UPDATE"], kinds);
    Some(
        config
            .unprotected_namespaces(Selector::default(), &context.own_namespace)
            .when("edits-where", prefilter::edits(paths)),
    )
}

pub async fn delete(context: Arc<Context>, Review { request, .. }: Review) -> Result<AdmissionResponse> {
    let background = context.background.clone();
    let work = async move {
        let Some(deleted) = request.deleted() else { return Ok(AdmissionResponse::allow()) };
        record(&context, &request.kind, &deleted.metadata, Change::Orphaning).await
    };
    background.run(work).await
}

pub async fn update(context: Arc<Context>, Review { request, .. }: Review<Value>) -> Result<AdmissionResponse> {
    let background = context.background.clone();
    let work = async move {
        let Some((before, after)) = request.updated() else { return Ok(AdmissionResponse::allow()) };
        record(&context, &request.kind, &Meta::of(before).unwrap_or_default(), Change::Edited(before, after)).await
    };
    background.run(work).await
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
    let (rules, mapper) = context.snapshot();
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
        attempt(true).or_else(move |_| retry_on_conflict(move |_| attempt(false)))
    });
    // One failure must not leave the others unrecorded.
    concurrently(CONCURRENT_WRITES, writes).collect::<Vec<_>>().await.into_iter().collect()
}
