//! What `status` says of a Helm release.

use anyhow::Result;
use jiff::Timestamp;

use super::causes::causes;
use super::report::{NamespaceReport, Stage};
use crate::api::{Blocked, Item, Meta, Phase, Teardown, keys};
use crate::commands::common::named::{Named, unstored_release};
use crate::drain::Reader;
use crate::drain::decide::Finding;
use crate::drain::decide::diagnosis::MAX_LISTED;
use crate::drain::subject::{Depth, Snapshot};
use crate::k8s::kinds::RELEASE_TEARDOWNS;
use crate::relations::finalizers::has_third_party;
use crate::relations::helm::is_uninstalling;
use crate::util::{count, duration};

/// Without `lists`, reports a record's status as stored.
pub async fn read(reader: &Reader, named: Named<'_>, lists: bool) -> Result<Option<NamespaceReport>> {
    let (namespace, name) = (named.namespace, named.release.unwrap_or_default());
    let labels = format!("{}={namespace},{}={name}", keys::NAMESPACE, keys::RELEASE);
    let listed = reader.unless_hidden(reader.cluster.teardowns(&RELEASE_TEARDOWNS, &labels).await)?;
    let (is_hidden, latest) = (listed.is_none(), listed.and_then(|mut all| all.pop()));
    let Some(record) = named.find(&reader.cluster).await? else {
        return Ok(latest.map(|teardown| NamespaceReport::recorded(&teardown, true)));
    };

    let place = Meta { name: namespace.to_owned(), ..Meta::default() };
    let report = match latest.filter(|teardown| teardown.name() == Teardown::name_for_release(&record)) {
        Some(teardown) if !lists || !matches!(teardown.phase(), Phase::Draining | Phase::Blocked) => {
            NamespaceReport::recorded(&teardown, teardown.is_released())
        }
        Some(teardown) => {
            let snapshot = Snapshot::take(reader, &teardown, Depth::Every).await?;
            NamespaceReport::recorded(&teardown, false).with_findings(findings(reader, &snapshot).await)
        }
        None if is_uninstalling(&record) => {
            let teardown = unstored_release(&record);
            let snapshot = Snapshot::take(reader, &teardown, Depth::Every).await?;
            let (remaining, findings) = (count(snapshot.plan().cleanups()), findings(reader, &snapshot).await);
            let mut report = NamespaceReport::partial(&place, remaining, &findings).with_findings(findings);
            if report.awaited.is_empty() && report.blocked_resources.is_empty() {
                report.phase = Stage::Deleting(Phase::Terminating);
                report.message =
                    format!("no cleanup is under way; if Helm has exited, run: helm uninstall {name} -n {namespace}");
            }
            report.unseen.extend(is_hidden.then(|| RELEASE_TEARDOWNS.qualified()));
            NamespaceReport { sources: snapshot.interests(&teardown), ..report }
        }
        None => NamespaceReport::unrecorded(&place, Stage::Active),
    };
    Ok(Some(NamespaceReport { release: Some(name.to_owned()), ..report }))
}

/// The cleanups that are under way.
async fn findings(reader: &Reader, snapshot: &Snapshot) -> Vec<Finding> {
    let is_awaited = |item: &&Item| item.meta.is_deleting() && has_third_party(&item.meta);
    let awaited: Vec<&Item> = snapshot.items().iter().filter(is_awaited).take(MAX_LISTED).collect();
    let finding = |(item, entry): (&&Item, Blocked)| Finding {
        is_blocked: duration::between(entry.since, Timestamp::now()) >= snapshot.policies.blocked_after(),
        entry: Blocked { namespace: Some(item.meta.namespace.clone()).filter(|name| !name.is_empty()), ..entry },
    };
    awaited.iter().zip(causes(&reader.cluster, &reader.discovery.cached(), &awaited).await).map(finding).collect()
}
