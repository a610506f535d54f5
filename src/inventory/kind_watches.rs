//! One stream of events for a set of kinds that changes, as CRDs come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};

use super::scope::Scope;
use super::watch::Event;
use crate::api::{Meta, Resource};
use crate::k8s::Cluster;

pub struct KindWatches {
    cluster: Cluster,
    scope: Scope,
    running: BTreeMap<Arc<Resource>, AbortHandle>,
    events: SelectAll<BoxStream<'static, (Arc<Resource>, Event<Meta>)>>,
}

impl KindWatches {
    pub fn new(cluster: &Cluster, scope: Scope) -> Self {
        Self { cluster: cluster.clone(), scope, running: BTreeMap::new(), events: SelectAll::new() }
    }

    /// Watches exactly these kinds from now on, and gives those that are new.
    pub fn set(&mut self, kinds: &BTreeSet<Arc<Resource>>) -> Vec<Arc<Resource>> {
        self.running.extract_if(.., |kind, _| !kinds.contains(kind)).for_each(|(_, watch)| watch.abort());
        let new: Vec<_> = kinds.iter().filter(|kind| !self.running.contains_key(*kind)).cloned().collect();
        for kind in &new {
            let ((events, watch), kind) = (abortable(self.cluster.watch_metas(kind, &self.scope)), kind.clone());
            self.running.insert(kind.clone(), watch);
            self.events.push(events.map(move |event| (kind.clone(), event)).boxed());
        }
        new
    }

    pub async fn next(&mut self) -> (Arc<Resource>, Event<Meta>) {
        match self.events.next().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }
}
