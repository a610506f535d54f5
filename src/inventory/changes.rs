//! Wakes whoever waits for an object to change, so that nobody polls.
//!
//! All who wait for one kind share a watch, which lists nothing and keeps nothing. A wake only says "read again".

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{Api, DynamicObject, ListParams, WatchEvent, WatchParams};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Resource;
use crate::k8s::Cluster;
use crate::runtime::tasks;
use crate::util::duration::backoff;

/// The API server ends a watch after 290 s. One that outlives this is on a dead connection.
const LONGEST_WATCH: Duration = Duration::from_mins(5);
/// Each failure wakes everyone, so a kind that cannot be watched is read at these intervals instead.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// Some objects of one kind. An empty namespace or name does not narrow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Interest {
    resource: Arc<Resource>,
    place: Place,
}

/// A namespace and a name.
type Place = (String, String);

impl Interest {
    pub fn new(resource: &Arc<Resource>, namespace: &str, name: &str) -> Self {
        let namespace = if resource.namespaced { namespace } else { "" };
        Self { resource: resource.clone(), place: (namespace.to_owned(), name.to_owned()) }
    }
}

#[derive(Clone)]
pub struct Changes {
    cluster: Cluster,
    /// The one whose connections `cluster` uses.
    runtime: Handle,
    is_cluster_wide: bool,
    watches: Arc<Mutex<Watches>>,
}

/// By kind, and by the namespace that is watched.
type Watches = HashMap<(Arc<Resource>, String), Weak<Watch>>;

/// It runs for as long as somebody follows it.
struct Watch {
    listeners: Arc<Mutex<Listeners>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Listeners {
    is_running: bool,
    by_place: HashMap<Place, Vec<Arc<Listener>>>,
}

struct Listener {
    has_changed: AtomicBool,
    notify: Notify,
    on_change: Box<dyn Fn() + Send + Sync>,
}

/// One reader's interests.
pub struct Subscription {
    changes: Changes,
    listener: Arc<Listener>,
    followed: HashMap<Interest, Arc<Watch>>,
}

impl Changes {
    /// For the server, whose many readers would otherwise need a connection for each namespace.
    pub fn cluster_wide(cluster: &Cluster) -> Self {
        Self { is_cluster_wide: true, ..Self::by_namespace(cluster) }
    }

    /// For a command, whose caller may have rights in only one namespace.
    pub fn by_namespace(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), runtime: Handle::current(), is_cluster_wide: false, watches: Arc::default() }
    }

    /// For a controller, which queues its key in `on_change`.
    pub fn subscribe(&self, on_change: impl Fn() + Send + Sync + 'static) -> Subscription {
        let listener = Listener { has_changed: false.into(), notify: Notify::new(), on_change: Box::new(on_change) };
        Subscription { changes: self.clone(), listener: Arc::new(listener), followed: HashMap::new() }
    }

    /// For a reader that awaits `Subscription::changed`.
    pub fn of(&self, interests: impl IntoIterator<Item = Interest>) -> Subscription {
        let mut subscription = self.subscribe(|| {});
        subscription.follow(interests);
        subscription
    }

    fn watch(&self, Interest { resource, place: (namespace, _) }: &Interest) -> Arc<Watch> {
        let namespace = if self.is_cluster_wide { "" } else { namespace };
        let (key, mut watches) = ((resource.clone(), namespace.to_owned()), self.watches.lock());
        watches.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let listeners = Arc::<Mutex<Listeners>>::default();
            let task = run(self.cluster.clone(), self.cluster.api(resource, namespace), listeners.clone());
            let _entered = self.runtime.enter();
            let watch = Arc::new(Watch { listeners, _task: tasks::spawn_scoped("watch for changes", task) });
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(key, Arc::downgrade(&watch));
            watch
        })
    }
}

impl Subscription {
    /// Replaces the interests. A new one wakes once, for what changed between the last read and now.
    pub fn follow(&mut self, interests: impl IntoIterator<Item = Interest>) {
        let mut dropped = std::mem::take(&mut self.followed);
        for interest in interests {
            self.followed.entry(interest).or_insert_with_key(|interest| {
                dropped.remove(interest).unwrap_or_else(|| {
                    let watch = self.changes.watch(interest);
                    watch.listeners.lock().add(&interest.place, &self.listener);
                    watch
                })
            });
        }
        for (interest, watch) in dropped {
            watch.listeners.lock().remove(&interest.place, &self.listener);
        }
    }

    pub fn has_changed(&self) -> bool {
        self.listener.has_changed.load(Ordering::SeqCst)
    }

    /// Call it just before reading. Gives whether anything had changed.
    pub fn mark_seen(&self) -> bool {
        self.listener.has_changed.swap(false, Ordering::SeqCst)
    }

    /// Waits until there is a change that has not been seen.
    pub async fn pending(&self) {
        while !self.has_changed() {
            self.listener.notify.notified().await;
        }
    }

    /// Waits for a change, and marks it seen.
    pub async fn changed(&self) {
        self.pending().await;
        self.mark_seen();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.follow([]);
    }
}

impl Listener {
    fn wake(&self) {
        if !self.has_changed.swap(true, Ordering::SeqCst) {
            self.notify.notify_one();
            (self.on_change)();
        }
    }
}

impl Listeners {
    fn add(&mut self, place: &Place, listener: &Arc<Listener>) {
        self.by_place.entry(place.clone()).or_default().push(listener.clone());
        if self.is_running {
            listener.wake();
        }
    }

    fn remove(&mut self, place: &Place, listener: &Arc<Listener>) {
        let mut others = self.by_place.remove(place).unwrap_or_default();
        others.retain(|other| !Arc::ptr_eq(other, listener));
        self.by_place.extend((!others.is_empty()).then(|| (place.clone(), others)));
    }

    fn wake(&self, namespace: &str, name: &str) {
        let places = [(namespace, name), (namespace, ""), ("", "")].map(|(a, b)| (a.to_owned(), b.to_owned()));
        places.iter().filter_map(|place| self.by_place.get(place)).flatten().for_each(|listener| listener.wake());
    }

    /// Anything may have changed while no watch was running.
    fn wake_all(&mut self, is_running: bool) {
        self.is_running = is_running;
        self.by_place.values().flatten().for_each(|listener| listener.wake());
    }
}

async fn run(cluster: Cluster, api: Api<DynamicObject>, listeners: Arc<Mutex<Listeners>>) {
    let (mut restarts, mut failures) = (cluster.restarts.subscribe(), 0);
    loop {
        let has_failed = tokio::select! {
            result = watch_once(&api, &listeners) => result.is_err(),
            () = tokio::time::sleep(LONGEST_WATCH) => false,
            _ = restarts.changed() => false,
        };
        failures = if has_failed { failures + 1 } else { 0 };
        listeners.lock().is_running = false;
        tokio::time::sleep(backoff(failures.max(1), FIRST_RETRY, LONGEST_RETRY)).await;
        if has_failed {
            listeners.lock().wake_all(false);
        }
    }
}

async fn watch_once(api: &Api<DynamicObject>, listeners: &Mutex<Listeners>) -> kube::Result<()> {
    // A page of one object gives the present version, so that the watch need not begin with all of them.
    let version = api.list_metadata(&ListParams::default().limit(1)).await?.metadata.resource_version;
    let params = WatchParams::default().disable_bookmarks();
    let mut events = std::pin::pin!(api.watch_metadata(&params, &version.unwrap_or_default()).await?);
    listeners.lock().wake_all(true);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => {
                let (namespace, name) = (object.metadata.namespace, object.metadata.name);
                listeners.lock().wake(&namespace.unwrap_or_default(), &name.unwrap_or_default());
            }
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        }
    }
    Ok(())
}
