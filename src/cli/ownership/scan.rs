//! Walks the metadata of every object in a cluster, or in one namespace.

use std::sync::Arc;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Serialize;

use crate::api::meta::Meta;
use crate::cli::output::{Page, progress};
use crate::cluster::watch::Scope;
use crate::cluster::{Cluster, Error, Result};
use crate::decide::catalog::Catalog;
use crate::decide::resource::Resource;
use crate::decide::text::{counted, some_of};

const CONCURRENT_KINDS: usize = 8;

/// A kind that the scan could not see.
#[derive(Serialize)]
pub struct Gap {
    pub resource: String,
    pub reason: String,
    #[serde(skip)]
    pub error: Option<Error>,
}

pub async fn scan(
    cluster: &Cluster,
    catalog: &Catalog,
    namespace: Option<&str>,
    visit: impl FnMut(&Arc<Resource>, Meta),
) -> Result<Vec<Gap>> {
    let resources: Vec<&Arc<Resource>> =
        catalog.content().filter(|resource| resource.namespaced || namespace.is_none()).collect();
    let (scope, bar, visit) =
        (Scope::within(namespace.unwrap_or_default()), progress(resources.len()), Mutex::new((visit, 0_usize)));
    let list = async |resource: &Arc<Resource>| {
        let result = cluster.each_meta(resource, &scope, |meta| note(&visit, &bar, resource, meta)).await;
        bar.inc(1);
        (resource.qualified(), result)
    };
    let results: Vec<_> = stream::iter(resources).map(list).buffered(CONCURRENT_KINDS).collect().await;
    let stale = |(group, version): &(String, String)| Gap {
        resource: format!("{version}.{group}"),
        reason: "its APIService is down".to_owned(),
        error: None,
    };
    let mut gaps: Vec<Gap> = catalog.stale.iter().map(stale).collect();
    for (resource, result) in results {
        match result {
            Err(error @ Error::Unreachable(_)) => return Err(error),
            Err(error) => gaps.push(Gap { resource, reason: error.to_string(), error: Some(error) }),
            Ok(()) => {}
        }
    }
    Ok(gaps)
}

fn note(
    state: &Mutex<(impl FnMut(&Arc<Resource>, Meta), usize)>,
    bar: &ProgressBar,
    resource: &Arc<Resource>,
    meta: Meta,
) {
    let (visit, seen) = &mut *state.lock();
    visit(resource, meta);
    *seen += 1;
    if *seen % 500 == 1 {
        bar.set_message(format!("kinds; {}; {}", counted(*seen, "object"), resource.qualified()));
    }
}

pub fn write_gaps(gaps: &[Gap], page: &mut Page) {
    if let Some(first) = gaps.first() {
        let names = some_of(gaps.iter().map(|gap| &gap.resource), 5, gaps.len());
        page.section(format!(
            "{} could not be listed: {names}. The first: {}",
            counted(gaps.len(), "kind"),
            first.reason
        ));
    }
}
