//! What `status` says of a namespace.

use anyhow::{Context, Result};

use super::causes::{causes, deleting};
use super::report::{NamespaceReport, Stage};
use crate::api::{Item, Meta, Teardown, Unlisted, User, keys};
use crate::drain::Reader;
use crate::drain::decide::Finding;
use crate::drain::decide::mode::is_going;
use crate::drain::evidence::evidence;
use crate::drain::subject::{Depth, Known, Snapshot};
use crate::k8s::kinds::{EVENTS, NAMESPACES, POLICIES, TEARDOWNS};

/// With `uid`, it follows that namespace: it ignores others of the name, and gives a Teardown's status as stored.
pub async fn read(reader: &Reader, name: &str, uid: Option<&str>) -> Result<Option<NamespaceReport>> {
    let cluster = &reader.cluster;
    let namespace = cluster.meta(NAMESPACES.named(name)).await?.filter(|found| uid.is_none_or(|uid| found.uid == uid));
    let Some(namespace) = namespace else {
        let records = match cluster.teardowns(&TEARDOWNS, &format!("{}={name}", keys::NAMESPACE)).await {
            Err(error) if error.is_forbidden() && uid.is_some() => return Ok(None),
            records => {
                records.with_context(|| format!("namespace {name} was not found, and Teardowns cannot be read"))?
            }
        };
        let latest = records.iter().rfind(|record| uid.is_none_or(|uid| record.spec.namespace.uid == uid));
        return Ok(latest.map(|record| NamespaceReport::recorded(record, false)));
    };
    Ok(Some(match reader.unless_hidden(cluster.teardown_of(&namespace).await)? {
        // A tenant cannot read Teardowns, but can see what is left in the namespace.
        None if is_going(&namespace) => diagnose(reader, &namespace, None).await?.without_record(),
        None => active(reader, &namespace).await.without_record(),
        Some(None) if !namespace.is_deleting() => active(reader, &namespace).await,
        Some(Some(record)) if uid.is_some() || record.is_cancelled() => {
            NamespaceReport::recorded(&record, namespace.is_deleting())
        }
        Some(record) => diagnose(reader, &namespace, record.as_ref()).await?,
    }))
}

/// With the deletions that have not ended inside it.
async fn active(reader: &Reader, namespace: &Meta) -> NamespaceReport {
    let (cluster, mapper) = (&reader.cluster, reader.discovery.cached());
    let (items, unlisted) = deleting(cluster, mapper.namespace_content(), &namespace.name).await;
    let stuck = causes(cluster, &mapper, &items.iter().collect::<Vec<_>>()).await;
    let unseen = unlisted.iter().map(|it| it.resource.qualified()).collect();
    NamespaceReport {
        stuck,
        hidden_kinds: unlisted.len(),
        unseen,
        ..NamespaceReport::unrecorded(namespace, Stage::Active)
    }
}

/// Puts a live inventory through the driver's own step.
async fn diagnose(reader: &Reader, meta: &Meta, record: Option<&Teardown>) -> Result<NamespaceReport> {
    // A drain is diagnosed only for a record that has a requester.
    let requester = (!meta.is_deleting()).then(User::default);
    let stand_in = Teardown::of(meta, requester, meta.deletion_timestamp.unwrap_or_default());
    let teardown = record.unwrap_or(&stand_in);
    let mut snapshot = Snapshot::take(reader, teardown, Depth::Every).await?;
    if record.is_none() && snapshot.namespace.as_ref().is_none_or(|now| now.meta.uid != meta.uid) {
        return Ok(NamespaceReport::unrecorded(meta, Stage::Gone).gone());
    }
    // A kind that only this caller may not list does not block the drain.
    let hidden: Vec<Unlisted> = snapshot.take_hidden();
    let mut known = Known::default();
    known.evidence = evidence(
        &reader.cluster,
        &reader.discovery.cached(),
        &meta.name,
        &snapshot.step(teardown, &known).suspects,
        &known.evidence,
    )
    .await;
    let step = snapshot.step(teardown, &known);

    let mut unseen: Vec<String> = hidden.iter().map(|failure| failure.resource.qualified()).collect();
    unseen.extend(snapshot.lacks_policies.then(|| POLICIES.qualified()));
    let is_partial = !unseen.is_empty() || (record.is_none() && !meta.is_deleting());
    unseen.extend(known.evidence.lacks_events.then(|| EVENTS.qualified()));
    // A partial inventory cannot show what goes next or that nothing is left, so keep only deletions under way.
    let is_sure = |finding: &Finding| {
        let is_it = |item: &&Item| item.kind().kind == finding.entry.kind && item.meta.name == finding.entry.name;
        match snapshot.items().iter().find(is_it) {
            Some(item) => meta.is_deleting() || item.meta.is_deleting(),
            None => finding.entry.kind != "Namespace" || !finding.entry.finalizers.is_empty(),
        }
    };
    let findings: Vec<Finding> = step.findings.into_iter().filter(|finding| !is_partial || is_sure(finding)).collect();
    let report = match record {
        Some(record) => NamespaceReport::recorded(record, meta.is_deleting()),
        None if is_partial => NamespaceReport::partial(meta, step.status.remaining, &findings),
        None => NamespaceReport::diagnosed(meta, &step.status),
    };
    let sources = if record.is_some() { Vec::new() } else { snapshot.interests(teardown) };
    Ok(NamespaceReport { hidden_kinds: hidden.len(), unseen, sources, ..report.with_findings(findings) })
}
