//! Watches owners, to queue their dependents. Only hashes of names are kept.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::cache::Key;
use super::subscriptions::{OwnerKey, Subscriptions};
use crate::api::{Meta, Resource, RestMapper};
use crate::inventory::{Event, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::{CONFIG_MAPS, SECRETS};
use crate::ownership::decide::{FieldValue, OwnerQuery, Target, helm};
use crate::ownership::lookup::WatchedUser;
use crate::relations::usage;
use crate::runtime::{WorkQueue, tasks};
use crate::util::hash;

/// A set of watches, started when a query first needs it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Named(Arc<Resource>),
    Labelled(Arc<Resource>, Vec<String>),
    /// As the inner source, for an owner with `where`: any edit may change the result.
    Edited(Box<Source>),
    /// Users that the search found. An edit of one's status would only cause another search.
    Searched(Arc<Resource>),
    Helm,
    Usage,
}

/// The hash of a watched object's UID, and its subjects: the hashes of the names or labels that a query finds it by.
type Watched = (u64, Subjects);

#[derive(Clone, Default)]
struct Subjects {
    hashes: Box<[u64]>,
    /// The object's own name, for workloads only.
    name: Box<str>,
    /// Changes with the object, but not with the status of a kind that counts generations.
    edition: u64,
}

/// What one watch has seen, by the hash of the UID. None while it lists.
type Known = Arc<Mutex<Option<HashMap<u64, Subjects>>>>;

type SubjectsOf = Box<dyn Fn(&Meta) -> Vec<u64> + Send>;

/// The source and subjects whose changes affect a query's result. None if the object's own watch or a timer covers it.
fn subjects(query: &OwnerQuery, mapper: &RestMapper) -> Option<(Source, Vec<u64>)> {
    let place = |resource: &Resource, namespace: &'_ str| {
        if resource.namespaced { namespace.to_owned() } else { String::new() }
    };
    let named = |resource: &Arc<Resource>, namespace: &str, name: &String| {
        (Source::Named(resource.clone()), vec![hash((place(resource, namespace), name))])
    };
    Some(match query {
        OwnerQuery::Named { kind, namespace, name, fields } => {
            let (source, subjects) = named(mapper.resolve(kind).ok()?, namespace, name);
            (source.with_fields(fields), subjects)
        }
        OwnerQuery::Declared { spelling, namespace, name } => named(mapper.spelled(spelling).ok()?, namespace, name),
        OwnerQuery::Labelled { kind, namespace, labels, fields } => {
            let resource = mapper.resolve(kind).ok()?;
            let subject = hash((place(resource, namespace), labels.values().collect::<Vec<_>>()));
            (Source::Labelled(resource.clone(), labels.keys().cloned().collect()).with_fields(fields), vec![subject])
        }
        OwnerQuery::HelmRelease { namespace, name, with_history } => {
            (Source::Helm, vec![hash((namespace, name, with_history))])
        }
        OwnerQuery::UsedBy(object) | OwnerQuery::InUse(object, _) => (
            Source::Usage,
            usage::spellings(&object.kind, &object.name).iter().map(|name| hash((&object.namespace, name))).collect(),
        ),
        OwnerQuery::Exact { .. }
        | OwnerQuery::Requester { .. }
        | OwnerQuery::External { .. }
        | OwnerQuery::Running(_)
        | OwnerQuery::HookRunning(_)
        | OwnerQuery::Granted(..)
        | OwnerQuery::HookListed(_)
        | OwnerQuery::Mentioned(_)
        | OwnerQuery::Uninstalled(_) => return None,
    })
}

impl Source {
    fn with_fields(self, fields: &[FieldValue]) -> Self {
        if fields.is_empty() { self } else { Self::Edited(Box::new(self)) }
    }

    fn watches(&self, cluster: &Cluster) -> Vec<BoxStream<'static, Event<Watched>>> {
        let metas = |resource: &Resource, labels: &str, subjects: SubjectsOf| {
            let changes = cluster.watch_metas(resource, &Scope::all().labelled(labels));
            changes
                .map(move |change| {
                    change.map(|meta| {
                        let version = (meta.generation == 0).then_some(&meta.resource_version);
                        let edition = hash((meta.generation, version, &meta.annotations));
                        (hash(&meta.uid), Subjects { hashes: subjects(&meta).into(), name: Box::default(), edition })
                    })
                })
                .boxed()
        };
        match self {
            Self::Named(resource) | Self::Searched(resource) => {
                vec![metas(resource, "", Box::new(|meta| vec![hash((&meta.namespace, &meta.name))]))]
            }
            Self::Labelled(resource, keys) => {
                let (selector, keys) = (keys.join(","), keys.clone());
                let subjects = move |meta: &Meta| {
                    let values: Vec<&String> = keys.iter().filter_map(|key| meta.labels.get(key)).collect();
                    vec![hash((&meta.namespace, &values)), hash(("", &values))]
                };
                vec![metas(resource, &selector, Box::new(subjects))]
            }
            Self::Edited(source) => source.watches(cluster),
            Self::Helm => {
                let subjects = |record: &Meta| {
                    let name = record.label("name").unwrap_or_default();
                    let counts =
                        [true, false].into_iter().filter(|with_history| *with_history || helm::is_live(record));
                    counts.map(|with_history| hash((&record.namespace, name, with_history))).collect()
                };
                let watch = |resource: &Resource| metas(resource, helm::RECORD_SELECTOR, Box::new(subjects));
                vec![watch(&SECRETS), watch(&CONFIG_MAPS)]
            }
            Self::Usage => usage::users().map(|resource| watch_users(cluster, resource)).into(),
        }
    }
}

fn watch_users(cluster: &Cluster, resource: Resource) -> BoxStream<'static, Event<Watched>> {
    let changes = cluster.watch_objects(&resource, &Scope::all());
    let watched = move |user: serde_json::Value| {
        let Meta { namespace, name, uid, .. } = Meta::of(&user).unwrap_or_default();
        let names = usage::names_in(&resource.kind, &user);
        let hashes = names.iter().map(|name| hash((usage::home(name, &namespace), name))).collect();
        (hash(uid), Subjects { hashes, name: name.into(), edition: 0 })
    };
    changes.map(move |change| change.map(&watched)).boxed()
}

pub struct OwnerWatches {
    cluster: Cluster,
    queue: Arc<WorkQueue<Key>>,
    pub subscriptions: Arc<Mutex<Subscriptions>>,
    running: Mutex<HashMap<Source, Vec<Running>>>,
}

struct Running {
    known: Known,
    _task: AbortOnDropHandle<()>,
}

impl OwnerWatches {
    pub fn new(cluster: Cluster, queue: Arc<WorkQueue<Key>>) -> Self {
        Self { cluster, queue, subscriptions: Arc::default(), running: Mutex::default() }
    }

    /// Has the object queued whenever the result of this query may have changed.
    pub fn subscribe(&self, key: &Key, query: &OwnerQuery, mapper: &RestMapper) -> Vec<OwnerKey> {
        subjects(query, mapper).map(|(source, subjects)| self.listen(key, source, subjects)).unwrap_or_default()
    }

    /// Has the object queued when a user that the search found is edited or goes.
    pub fn subscribe_to_user(&self, key: &Key, user: &Target, mapper: &RestMapper) -> Vec<OwnerKey> {
        let Ok(resource) = mapper.preferred(&user.kind) else { return Vec::new() };
        let source = Source::Searched(resource.clone());
        self.listen(key, source, vec![hash((&user.namespace, &user.name))])
    }

    fn listen(&self, key: &Key, source: Source, subjects: Vec<u64>) -> Vec<OwnerKey> {
        let owners: Vec<OwnerKey> =
            subjects.into_iter().map(|subject| OwnerKey { source: hash(&source), subject }).collect();
        for _missed in owners.iter().filter(|owner| self.subscriptions.lock().subscribe(key, **owner)) {
            self.queue.enqueue(key.clone());
        }
        self.running.lock().entry(source).or_insert_with_key(|source| {
            let start = |events| {
                let (queue, subscriptions) = (self.queue.clone(), self.subscriptions.clone());
                let is_usage = *source == Source::Usage;
                let notify = move |owners: RangeInclusive<OwnerKey>| {
                    let mut subscriptions = subscriptions.lock();
                    if is_usage && owners.start() == owners.end() {
                        subscriptions.note_use(*owners.start(), Timestamp::now());
                    }
                    subscriptions.notify(owners).for_each(|key| queue.enqueue(key.clone()));
                };
                let known = Known::default();
                Running {
                    known: known.clone(),
                    _task: tasks::spawn_scoped("owner watch", relay(source.clone(), events, known, notify)),
                }
            };
            source.watches(&self.cluster).into_iter().map(start).collect()
        });
        owners
    }

    /// What the watches know of the object's users. Call it after `subscribe`, so that a later change queues the object.
    pub fn user_of(&self, object: &Target) -> WatchedUser {
        let wanted: Vec<u64> =
            usage::spellings(&object.kind, &object.name).iter().map(|name| hash((&object.namespace, name))).collect();
        let running = self.running.lock();
        let Some(watches) = running.get(&Source::Usage).filter(|_| !object.namespace.is_empty()) else {
            return WatchedUser::Unknown;
        };
        for (resource, watch) in usage::users().into_iter().zip(watches).rev() {
            let known = watch.known.lock();
            let Some(known) = known.as_ref() else { return WatchedUser::Unknown };
            if let Some(user) = known.values().find(|user| user.hashes.iter().any(|subject| wanted.contains(subject))) {
                return WatchedUser::Found(resource, user.name.to_string());
            }
        }
        WatchedUser::Nobody
    }

    pub fn stop_unused(&self) {
        self.running.lock().retain(|source, _| self.subscriptions.lock().has_subscribers(hash(source)));
    }
}

/// Reports the owners that appeared or went. Other updates, such as a Pod's status, count only for `Source::Edited`.
async fn relay(
    source: Source,
    mut changes: BoxStream<'static, Event<Watched>>,
    known: Known,
    notify: impl Fn(RangeInclusive<OwnerKey>),
) {
    let (on_any_edit, on_new_edition) = (matches!(source, Source::Edited(_)), matches!(source, Source::Searched(_)));
    let source = hash(&source);
    let mut listing = HashMap::new();
    while let Some(change) = changes.next().await {
        let (id, after) = match change {
            Event::Init => {
                (*known.lock(), listing) = (None, HashMap::new());
                continue;
            }
            // Anything may have happened before the watch began, or while it was broken.
            Event::InitDone => {
                *known.lock() = Some(std::mem::take(&mut listing));
                notify(OwnerKey::all_of(source));
                continue;
            }
            Event::Apply(watched) => watched,
            Event::Delete((id, _)) => (id, Subjects::default()),
        };
        let (before, is_listed) = {
            let mut known = known.lock();
            let is_listed = known.is_some();
            let all = known.as_mut().unwrap_or(&mut listing);
            (if after.hashes.is_empty() { all.remove(&id) } else { all.insert(id, after.clone()) }, is_listed)
        };
        let is_edited =
            on_any_edit || (on_new_edition && before.as_ref().is_some_and(|before| before.edition != after.edition));
        let [before, after] = [before.unwrap_or_default(), after].map(|subjects| BTreeSet::from_iter(subjects.hashes));
        let changed = if is_edited { &before | &after } else { &before ^ &after };
        for subject in changed.iter().filter(|_| is_listed) {
            let owner_key = OwnerKey { source, subject: *subject };
            notify(owner_key..=owner_key);
        }
    }
}
