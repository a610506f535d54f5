//! Walks the metadata of every object in a cluster, or in one namespace.

use std::sync::Arc;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;

use crate::api::{Meta, Resource, RestMapper};
use crate::cmdutil::output::{Page, progress};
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

pub async fn scan(
    cluster: &Cluster,
    mapper: &RestMapper,
    namespace: Option<&str>,
    visit: impl FnMut(&Arc<Resource>, Meta),
) -> Result<Vec<UnlistedKind>> {
    let resources: Vec<&Arc<Resource>> =
        mapper.content().filter(|resource| resource.namespaced || namespace.is_none()).collect();
    let (scope, bar, visit) =
        (Scope::within(namespace.unwrap_or_default()), progress(resources.len()), Mutex::new((visit, 0_usize)));
    let note = |resource: &Arc<Resource>, meta: Meta| {
        let (visit, seen) = &mut *visit.lock();
        visit(resource, meta);
        *seen += 1;
        if *seen % 500 == 1 {
            bar.set_message(format!("kinds; {}; {}", counted(*seen, "object"), resource.qualified()));
        }
    };
    let list = async |resource: &Arc<Resource>| {
        let result = cluster.each_meta(resource, &scope, |meta| note(resource, meta)).await;
        bar.inc(1);
        (resource.qualified(), result)
    };
    let results: Vec<_> = stream::iter(resources).map(list).buffered(CONCURRENT_KINDS).collect().await;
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
    Ok(unlisted)
}

pub fn write_unlisted(unlisted: &[UnlistedKind], page: &mut Page) {
    if let Some(first) = unlisted.first() {
        let names = some_of(unlisted.iter().map(|kind| &kind.resource), 5, unlisted.len());
        let count = counted(unlisted.len(), "kind");
        page.section(format!("{count} could not be listed: {names}. The first: {}", first.reason));
    }
}
