//! One watch for all who follow the same objects. With hundreds of kinds, a second would cost as many connections.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::scope::Scope;
use super::watch::Event;
use crate::api::{Meta, Resource};
use crate::k8s::Cluster;
use crate::runtime::tasks;

/// Hundreds of watches that began anew every 5 minutes, as others do, would make more than a request a second.
const WATCH_SECONDS: u32 = 3600;
/// A follower that is this many events behind makes the others wait.
const BACKLOG: usize = 32;

/// For use on one thread, so that a watch that is replaced sends nothing more.
#[derive(Clone)]
pub struct SharedWatches {
    cluster: Cluster,
    all: Arc<Mutex<Watches>>,
}

type Watches = HashMap<(Arc<Resource>, Scope), Weak<Mutex<Watch>>>;

/// It runs for as long as somebody follows it.
#[derive(Default)]
struct Watch {
    followers: Vec<mpsc::Sender<Event<Arc<Meta>>>>,
    task: Option<AbortOnDropHandle<()>>,
}

impl SharedWatches {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), all: Arc::default() }
    }

    /// Nothing is kept for a latecomer, so the watch begins anew, and all its followers get a new list.
    pub(super) fn follow(&self, resource: &Arc<Resource>, scope: Scope) -> BoxStream<'static, Event<Arc<Meta>>> {
        let events = self.cluster.watch_metas_for(resource, &scope, Some(WATCH_SECONDS));
        let (key, mut all) = ((resource.clone(), scope), self.all.lock());
        let watch = all.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        all.retain(|_, watch| watch.strong_count() > 0);
        all.insert(key, Arc::downgrade(&watch));

        let (sender, receiver) = mpsc::channel(BACKLOG);
        watch.lock().restart(events, sender);
        let next =
            async |(mut receiver, watch): (mpsc::Receiver<_>, _)| Some((receiver.recv().await?, (receiver, watch)));
        stream::unfold((receiver, watch), next).boxed()
    }
}

impl Watch {
    fn restart(&mut self, mut events: BoxStream<'static, Event<Meta>>, newcomer: mpsc::Sender<Event<Arc<Meta>>>) {
        self.followers.retain(|follower| !follower.is_closed());
        self.followers.push(newcomer);
        let followers = self.followers.clone();
        let forward = async move {
            while let Some(event) = events.next().await.map(|event| event.map(Arc::new)) {
                for follower in &followers {
                    drop(follower.send(event.clone()).await);
                }
            }
        };
        self.task = Some(tasks::spawn_scoped("shared watch", forward));
    }
}
