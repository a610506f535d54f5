//! What `status` says of a Helm release.

use anyhow::Result;
use serde_json::Value;

use super::report::{NamespaceReport, Stage};
use crate::api::{Item, Meta, Phase, Teardown, keys};
use crate::commands::release::{Members, ReleaseName};
use crate::drain::decide::finalizers::has_third_party;
use crate::drain::decide::uninstall::helm::is_uninstalling;
use crate::drain::decide::{Evidence, Finding, Plan, diagnosis, reasons};
use crate::drain::evidence::evidence;
use crate::inventory::{Discovery, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::RELEASE_TEARDOWNS;
use crate::util::count;

/// Without `lists`, reports a record's status as stored.
pub async fn read(
    cluster: &Cluster,
    discovery: &Discovery,
    release: ReleaseName<'_>,
    lists: bool,
) -> Result<Option<NamespaceReport>> {
    let ReleaseName { namespace, name } = release;
    let scope = Scope::all().labelled(format!("{}={namespace},{}={name}", keys::NAMESPACE, keys::RELEASE));
    let listed =
        cluster.or_not_installed(&RELEASE_TEARDOWNS, cluster.list::<Value>(&RELEASE_TEARDOWNS, &scope).await).await;
    let is_hidden = listed.as_ref().is_err_and(crate::k8s::Error::is_forbidden);
    let listed = if is_hidden { Vec::new() } else { listed? };
    let teardowns = listed.into_iter().filter_map(|record| serde_json::from_value::<Teardown>(record).ok());
    let latest = teardowns.max_by_key(|teardown| teardown.spec.requested_at);
    let Some(record) = release.record(cluster).await? else {
        return Ok(latest.map(|teardown| NamespaceReport::recorded(&teardown, true)));
    };
    let teardown = latest.filter(|teardown| teardown.name() == Teardown::name_for_release(&record.meta));

    let place = Meta { name: namespace.to_owned(), ..Meta::default() };
    let report = match teardown {
        Some(teardown) if !lists || !matches!(teardown.phase(), Phase::Draining | Phase::Blocked) => {
            NamespaceReport::recorded(&teardown, teardown.is_released())
        }
        Some(teardown) => {
            let members = Members::list(cluster, discovery, &record, Some(&teardown)).await?;
            NamespaceReport::recorded(&teardown, false).with_findings(findings(cluster, &members).await)
        }
        None if is_uninstalling(&record.meta) => {
            let members = Members::list(cluster, discovery, &record, None).await?;
            let remaining = count(Plan::new(&members.contents.inventory, &members.policies).cleanups());
            let findings = findings(cluster, &members).await;
            let mut report = NamespaceReport::partial(&place, remaining, &findings).with_findings(findings);
            if report.awaited.is_empty() && report.blocked_resources.is_empty() {
                report.phase = Stage::Deleting(Phase::Terminating);
                report.message =
                    format!("no cleanup is under way; if Helm has exited, run: helm uninstall {name} -n {namespace}");
            }
            report.unseen.extend(is_hidden.then(|| RELEASE_TEARDOWNS.qualified()));
            report
        }
        None => NamespaceReport::unrecorded(&place, Stage::Active),
    };
    Ok(Some(NamespaceReport { release: Some(name.to_owned()), ..report }))
}

/// The cleanups that are under way.
async fn findings(cluster: &Cluster, members: &Members) -> Vec<Finding> {
    let is_awaited = |item: &&Item| item.meta.is_deleting() && has_third_party(&item.meta);
    let awaited: Vec<&Item> =
        members.contents.inventory.items.iter().filter(is_awaited).take(diagnosis::MAX_LISTED).collect();
    let Some(first) = awaited.first() else { return Vec::new() };
    let evidence = evidence(cluster, &first.meta.namespace, &awaited, &Evidence::default()).await;
    let finding = |item: &&Item| {
        let since = item.meta.deletion_timestamp.unwrap_or_default();
        let mut entry = diagnosis::entry(item, since, &reasons::reason(item, None, &evidence, None));
        entry.namespace = Some(item.meta.namespace.clone()).filter(|name| !name.is_empty());
        let waited = crate::util::duration::between(since, jiff::Timestamp::now());
        Finding { entry, is_blocked: waited >= members.policies.blocked_after() }
    };
    awaited.iter().map(finding).collect()
}
