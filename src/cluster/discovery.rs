//! Keeps the catalog of served kinds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use http::header::IF_NONE_MATCH;
use http::{HeaderValue, Method};
use tokio::sync::{Mutex, watch};

use super::client::{Call, Cluster};
use super::error::{Error, Result};
use super::kinds::{API_SERVICES, CRDS};
use super::watch::Scope;
use crate::decide::catalog::{self, Catalog};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// Discovery trails a change of CRDs or APIServices, so it is read again after each of these pauses.
const FOLLOW_UPS: [Duration; 6] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(15),
    Duration::from_mins(1),
];

pub struct Discovery {
    cluster: Cluster,
    fetched: Mutex<Fetched>,
    current: watch::Sender<Arc<Catalog>>,
}

#[derive(Default)]
struct Fetched {
    begun: Option<Instant>,
    core: Document,
    groups: Document,
}

#[derive(Default)]
struct Document {
    etag: Option<HeaderValue>,
    content: catalog::Discovery,
}

impl Discovery {
    pub async fn start(cluster: &Cluster) -> Result<Arc<Self>> {
        let discovery = Self { cluster: cluster.clone(), fetched: Mutex::default(), current: watch::Sender::default() };
        discovery.fresh().await?;
        Ok(Arc::new(discovery))
    }

    pub fn cached(&self) -> Arc<Catalog> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.current.subscribe()
    }

    /// From reads that began after this call did. While nothing changes, they are two empty 304s.
    pub async fn fresh(&self) -> Result<Arc<Catalog>> {
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        if fetched.begun.is_none_or(|begun| begun < asked) {
            let begun = Instant::now();
            let (core, groups) =
                tokio::try_join!(self.fetch("/api", &fetched.core), self.fetch("/apis", &fetched.groups))?;
            let has_changed = core.is_some() || groups.is_some();
            let Fetched { core: old_core, groups: old_groups, .. } = std::mem::take(&mut *fetched);
            *fetched =
                Fetched { begun: Some(begun), core: core.unwrap_or(old_core), groups: groups.unwrap_or(old_groups) };
            if has_changed {
                let catalog = Catalog::new([&fetched.core.content, &fetched.groups.content]);
                self.current.send_if_modified(|current| {
                    **current != catalog && {
                        *current = Arc::new(catalog);
                        true
                    }
                });
            }
        }
        Ok(self.cached())
    }

    /// None if it is as it was.
    async fn fetch(&self, path: &str, known: &Document) -> Result<Option<Document>> {
        let reply = self
            .cluster
            .send(&Call::new(Method::GET, path.to_owned(), AGGREGATED).header(IF_NONE_MATCH, known.etag.clone()))
            .await?;
        if reply.is_unchanged {
            return Ok(None);
        }
        let content: catalog::Discovery = reply.json()?;
        if content.kind != "APIGroupDiscoveryList" {
            return Err(Error::Impossible(
                "the cluster has no aggregated discovery; Orderly needs Kubernetes 1.30 or later",
            ));
        }
        Ok(Some(Document { etag: reply.etag, content }))
    }

    /// Refreshes the cached catalog whenever kinds come or go, and reads nothing otherwise.
    pub async fn follow(self: Arc<Self>) {
        let watches = [&CRDS, &API_SERVICES].map(|resource| self.cluster.watch_metas(resource, &Scope::all()));
        let mut changes = futures::stream::select_all(watches);
        let (mut done, mut next) = (FOLLOW_UPS.len(), None);
        loop {
            tokio::select! {
                _ = changes.next() => {
                    let soon = tokio::time::Instant::now() + FOLLOW_UPS[0];
                    (done, next) = (0, Some(next.map_or(soon, |next: tokio::time::Instant| next.min(soon))));
                }
                () = tokio::time::sleep_until(next.unwrap_or_else(tokio::time::Instant::now)), if next.is_some() => {
                    let is_settled = self.fresh().await.is_ok_and(|catalog| catalog.stale.is_empty());
                    done = if is_settled { done + 1 } else { (done + 1).min(FOLLOW_UPS.len() - 2) };
                    next = FOLLOW_UPS.get(done).map(|pause| tokio::time::Instant::now() + *pause);
                }
            }
        }
    }
}
