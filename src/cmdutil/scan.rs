//! Walks every object in a cluster, or in one namespace.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::output::{Page, progress};
use crate::api::{Meta, Resource, RestMapper};
use crate::k8s::{Cluster, Error, Result, Scope};
use crate::util::text::{counted, some_of};

const CONCURRENT_KINDS: usize = 8;

/// A kind that the scan could not see.
#[derive(Serialize)]
pub struct UnlistedKind {
    pub resource: String,
    pub reason: String,
    #[serde(skip)]
    pub error: Option<Error>,
}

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
) -> Result<Vec<UnlistedKind>> {
    scan_some_whole(cluster, mapper, namespace, |_| false, |resource, meta, _| visit(resource, meta)).await
}

/// `visit` also gets the whole object, for the kinds that `is_read_whole` chooses, and otherwise null.
pub async fn scan_some_whole(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    is_read_whole: fn(&Resource) -> bool,
    visit: impl FnMut(&Arc<Resource>, Meta, &Value),
) -> Result<Vec<UnlistedKind>> {
    let resources = kinds(mapper, namespace);
    let (scope, bar, visit) =
        (Scope::within(namespace.unwrap_or_default()), progress(resources.len()), Mutex::new((visit, 0_usize)));
    let note = |resource: &Arc<Resource>, meta: Meta, body: &Value| {
        let (visit, seen) = &mut *visit.lock();
        visit(resource, meta, body);
        *seen += 1;
        if *seen % 500 == 1 {
            bar.set_message(format!("kinds; {}; {}", counted(*seen, "object"), resource.qualified()));
        }
    };
    let list = async |resource: &Arc<Resource>| {
        let result = if is_read_whole(resource) {
            cluster.each_whole(resource, &scope, |meta, body| note(resource, meta, &body)).await
        } else {
            cluster.each_meta(resource, &scope, |meta| note(resource, meta, &Value::Null)).await
        };
        bar.inc(1);
        (resource.qualified(), result)
    };
    let results: Vec<_> = stream::iter(resources).map(list).buffer_unordered(CONCURRENT_KINDS).collect().await;
    let stale = |(group, version): &(String, String)| UnlistedKind {
        resource: format!("{version}.{group}"),
        reason: "its APIService is down".to_owned(),
        error: None,
    };
    let mut unlisted: Vec<UnlistedKind> = mapper.stale.iter().map(stale).collect();
    for (resource, result) in results {
        match result {
            Err(error @ Error::Unreachable(_)) => return Err(error),
            Err(error) => unlisted.push(UnlistedKind { resource, reason: error.to_string(), error: Some(error) }),
            Ok(()) => {}
        }
    }
    unlisted.sort_by(|a, b| a.resource.cmp(&b.resource));
    // With nothing seen at all, an empty report would pass for a clean cluster.
    match unlisted.iter().find_map(|kind| kind.error.clone()) {
        Some(error) if visit.lock().1 == 0 => Err(error),
        _ => Ok(unlisted),
    }
}

pub fn write_unlisted(unlisted: &[UnlistedKind], page: &mut Page) {
    if let Some(first) = unlisted.first() {
        let names = some_of(unlisted.iter().map(|kind| &kind.resource), 5, unlisted.len());
        let count = counted(unlisted.len(), "kind");
        page.section(format!("{count} could not be listed: {names}. The first: {}", first.reason));
    }
}
