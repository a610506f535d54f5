//! One stream of events for a set of kinds that changes, as CRDs come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};

use super::scope::Scope;
use super::watch::Event;
use crate::api::{Meta, Resource};
use crate::k8s::Cluster;

/// Hundreds of watches that began anew every 5 minutes, as others do, would make more than a request a second.
const WATCH_SECONDS: u32 = 3600;

pub struct KindWatches {
    cluster: Cluster,
    scope: fn(&Resource) -> Scope,
    running: BTreeMap<Arc<Resource>, AbortHandle>,
    events: SelectAll<BoxStream<'static, (Arc<Resource>, Event<Meta>)>>,
}

impl KindWatches {
    pub fn new(cluster: &Cluster, scope: fn(&Resource) -> Scope) -> Self {
        Self { cluster: cluster.clone(), scope, running: BTreeMap::new(), events: SelectAll::new() }
    }

    /// Watches exactly these kinds from now on.
    pub fn set(&mut self, kinds: &BTreeSet<Arc<Resource>>) {
        self.running.extract_if(.., |kind, _| !kinds.contains(kind)).for_each(|(_, watch)| watch.abort());
        for kind in kinds {
            self.running.entry(kind.clone()).or_insert_with(|| {
                let events = self.cluster.watch_metas_for(kind, &(self.scope)(kind), Some(WATCH_SECONDS));
                let ((events, watch), kind) = (abortable(events), kind.clone());
                self.events.push(events.map(move |event| (kind.clone(), event)).boxed());
                watch
            });
        }
    }

    pub async fn next(&mut self) -> (Arc<Resource>, Event<Meta>) {
        match self.events.next().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }
}
