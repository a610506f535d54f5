//! One stream of events for a set of kinds that changes, as CRDs come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{AbortHandle, BoxStream, SelectAll, abortable};

use super::scope::Scope;
use super::shared_watches::SharedWatches;
use super::watch::Event;
use crate::api::{Meta, Resource};

type KindEvent = (Arc<Resource>, Event<Arc<Meta>>);

pub struct KindWatches {
    shared: SharedWatches,
    scope: fn(&Resource) -> Scope,
    running: BTreeMap<Arc<Resource>, AbortHandle>,
    events: SelectAll<BoxStream<'static, KindEvent>>,
}

impl KindWatches {
    pub fn new(shared: &SharedWatches, scope: fn(&Resource) -> Scope) -> Self {
        Self { shared: shared.clone(), scope, running: BTreeMap::new(), events: SelectAll::new() }
    }

    /// Watches exactly these kinds from now on.
    pub fn set(&mut self, kinds: &BTreeSet<Arc<Resource>>) {
        self.running.extract_if(.., |kind, _| !kinds.contains(kind)).for_each(|(_, watch)| watch.abort());
        for kind in kinds {
            self.running.entry(kind.clone()).or_insert_with(|| {
                let events = self.shared.follow(kind, (self.scope)(kind));
                let ((events, watch), kind) = (abortable(events), kind.clone());
                self.events.push(events.map(move |event| (kind.clone(), event)).boxed());
                watch
            });
        }
    }

    pub async fn next(&mut self) -> KindEvent {
        match self.events.next().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }
}
