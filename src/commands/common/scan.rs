//! Walks every object in a cluster, or in one namespace.

use std::sync::Arc;

use serde_json::Value;

use super::output::{Page, progress};
use crate::api::{Meta, Resource, RestMapper, Unlisted};
use crate::inventory::{Read, Scope};
use crate::k8s::{Cluster, Error, Result};
use crate::util::text::{counted, some_of};

/// The kinds that a scan covers.
pub fn kinds<'a>(mapper: &'a RestMapper, namespace: Option<&str>) -> Vec<&'a Arc<Resource>> {
    mapper.content().filter(|resource| resource.namespaced || namespace.is_none()).collect()
}

/// Reads only metadata.
pub async fn scan(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    mut visit: impl FnMut(&Arc<Resource>, Meta),
) -> Result<Vec<Unlisted>> {
    scan_some_whole(cluster, mapper, namespace, |_| false, |resource, meta, _| visit(resource, meta)).await
}

/// `visit` also gets the whole object, for the kinds that `is_read_whole` chooses, and otherwise null.
pub async fn scan_some_whole(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    is_read_whole: fn(&Resource) -> bool,
    mut visit: impl FnMut(&Arc<Resource>, Meta, &Value),
) -> Result<Vec<Unlisted>> {
    let resources = kinds(mapper, namespace);
    let (scope, bar, mut seen) = (Scope::within(namespace.unwrap_or_default()), progress(resources.len()), 0_usize);
    let read = |resource: &Arc<Resource>| {
        bar.inc(1);
        Read { is_whole: is_read_whole(resource), ..Read::metadata(resource, scope.clone()) }
    };
    let note = |read: &Read, meta, body: Value| {
        visit(&read.resource, meta, &body);
        seen += 1;
        if seen % 500 == 1 {
            bar.set_message(format!("kinds; {}; {}", counted(seen, "object"), read.resource.qualified()));
        }
    };
    let mut unlisted = cluster.read_many(resources.into_iter().map(read), note).await;
    // With nothing seen at all, an empty report would pass for a clean cluster.
    if let Some(kind) = unlisted.iter().find(|kind| seen == 0 || matches!(kind.error, Error::Unreachable(_))) {
        return Err(kind.error.clone());
    }
    // The kinds of a dead APIService have no names, so its own stands for them: `version.group`.
    let stale = |(group, version): &(String, String)| Resource::new(&format!("{group}/{version}"), "", version, true);
    unlisted.extend(mapper.stale.iter().map(stale).map(Unlisted::stale));
    unlisted.sort_by_cached_key(|kind| kind.resource.qualified());
    Ok(unlisted)
}

pub fn write_unlisted(unlisted: &[Unlisted], page: &mut Page) {
    if let Some(first) = unlisted.first() {
        let names = some_of(unlisted.iter().map(|kind| kind.resource.qualified()), 5, unlisted.len());
        let count = counted(unlisted.len(), "kind");
        page.section(format!("{count} could not be listed: {names}. The first: {}", first.error));
    }
}
