//! Watches owners, to wake the objects that asked about them. Only hashes of names are kept.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Reconciler;
use super::index::Key;
use crate::api::meta::Meta;
use crate::cluster::Cluster;
use crate::cluster::kinds::{CONFIG_MAPS, SECRETS};
use crate::cluster::watch::{Change, Scope};
use crate::decide::catalog::Catalog;
use crate::decide::ownership::question::{FieldValue, Question};
use crate::decide::ownership::{helm, usage};
use crate::decide::resource::Resource;

/// Something that may come or go. Two that collide only wake an object for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    source: u64,
    subject: u64,
}

impl Topic {
    pub fn all_of(source: u64) -> RangeInclusive<Self> {
        Self { source, subject: 0 }..=Self { source, subject: u64::MAX }
    }

    pub fn siblings(self) -> RangeInclusive<Self> {
        Self::all_of(self.source)
    }
}

/// A set of watches, started when a question first needs it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Named(Arc<Resource>),
    Labelled(Arc<Resource>, Vec<String>),
    /// As the inner source, for an owner with `where`: any edit may change the answer.
    Edited(Box<Source>),
    Helm,
    Usage,
}

/// A watched object's identity, and the subjects that it makes present.
type Sighting = (u64, Box<[u64]>);

impl Source {
    fn with_fields(self, fields: &[FieldValue]) -> Self {
        if fields.is_empty() { self } else { Self::Edited(Box::new(self)) }
    }
}

type SubjectsOf = Box<dyn Fn(&Meta) -> Vec<u64> + Send>;

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The source and subjects that bear on a question's answer. The object's own watch covers the others, or a timer.
fn subjects(question: &Question, catalog: &Catalog) -> Option<(Source, Vec<u64>)> {
    let place = |resource: &Resource, namespace: &'_ str| {
        if resource.namespaced { namespace.to_owned() } else { String::new() }
    };
    let named = |resource: &Arc<Resource>, namespace: &str, name: &String| {
        (Source::Named(resource.clone()), vec![hash((place(resource, namespace), name))])
    };
    Some(match question {
        Question::Named { kind, namespace, name, fields } => {
            let (source, subjects) = named(catalog.resolve(kind).ok()?, namespace, name);
            (source.with_fields(fields), subjects)
        }
        Question::Declared { spelling, namespace, name } => named(catalog.spelled(spelling).ok()?, namespace, name),
        Question::Labelled { kind, namespace, labels, fields } => {
            let resource = catalog.resolve(kind).ok()?;
            let subject = hash((place(resource, namespace), labels.values().collect::<Vec<_>>()));
            (Source::Labelled(resource.clone(), labels.keys().cloned().collect()).with_fields(fields), vec![subject])
        }
        Question::HelmRelease { namespace, name } => (Source::Helm, vec![hash((namespace, name))]),
        Question::UsedBy(object) => (
            Source::Usage,
            usage::spellings(&object.kind, &object.name).iter().map(|name| hash((&object.namespace, name))).collect(),
        ),
        Question::Exact { .. }
        | Question::Requester { .. }
        | Question::External { .. }
        | Question::Running(_)
        | Question::Mentioned(_)
        | Question::StillUsed(..)
        | Question::Uninstalled(_) => {
            return None;
        }
    })
}

impl Source {
    fn watches(&self, cluster: &Cluster) -> Vec<BoxStream<'static, Change<Sighting>>> {
        let metas = |resource: &Resource, labels: &str, subjects: SubjectsOf| {
            let changes = cluster.watch_metas(resource, &Scope::all().labelled(labels));
            changes.map(move |change| change.map(|meta| (hash(&meta.uid), subjects(&meta).into()))).boxed()
        };
        match self {
            Self::Named(resource) => {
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
                    record
                        .label("name")
                        .filter(|_| helm::is_live(record))
                        .map(|name| hash((&record.namespace, name)))
                        .into_iter()
                        .collect()
                };
                [&SECRETS, &CONFIG_MAPS]
                    .map(|resource| metas(resource, helm::RECORD_SELECTOR, Box::new(subjects)))
                    .into()
            }
            Self::Usage => usage::users().map(|resource| watch_users(cluster, resource)).into(),
        }
    }
}

fn watch_users(cluster: &Cluster, resource: Resource) -> BoxStream<'static, Change<Sighting>> {
    let changes = cluster.watch_objects(&resource, &Scope::all());
    let sighting = move |user: serde_json::Value| {
        let namespace = user["metadata"]["namespace"].as_str().unwrap_or_default();
        let subjects = usage::names_in(&resource.kind, &user)
            .iter()
            .map(|name| hash((usage::home(name, namespace), name)))
            .collect();
        (hash(user["metadata"]["uid"].as_str()), subjects)
    };
    changes.map(move |change| change.map(&sighting)).boxed()
}

/// The workers' side: which sources run, and a way to ask for another.
pub struct Signals {
    running: Mutex<HashSet<Source>>,
    wanted: mpsc::UnboundedSender<Source>,
}

impl Signals {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Source>) {
        let (wanted, requests) = mpsc::unbounded_channel();
        (Self { running: Mutex::default(), wanted }, requests)
    }
}

impl Reconciler {
    /// Has the object woken when the answer to this question may have changed.
    pub(super) fn listen(&self, key: &Key, question: &Question) -> Vec<Topic> {
        let Some((source, subjects)) = subjects(question, &self.context.discovery.cached()) else { return Vec::new() };
        let topics: Vec<Topic> = subjects.into_iter().map(|subject| Topic { source: hash(&source), subject }).collect();
        let mut running = self.signals.running.lock();
        for topic in &topics {
            self.index.lock().subscribe(key, *topic);
        }
        if running.insert(source.clone()) {
            let _ = self.signals.wanted.send(source);
        }
        topics
    }
}

/// The running sources. Dropping one stops its watches.
#[derive(Default)]
pub struct Sources(HashMap<Source, JoinSet<()>>);

impl Sources {
    pub fn start(&mut self, reconciler: &Arc<Reconciler>, source: Source) {
        let watches = source.watches(&reconciler.context.cluster).into_iter();
        let on_any_edit = matches!(source, Source::Edited(_));
        let tasks = watches.map(|changes| relay(reconciler.clone(), hash(&source), on_any_edit, changes)).collect();
        self.0.insert(source, tasks);
    }

    pub fn stop_unused(&mut self, reconciler: &Reconciler) {
        let mut running = reconciler.signals.running.lock();
        self.0.retain(|source, _| reconciler.index.lock().has_subscribers(hash(source)) || !running.remove(source));
    }
}

/// Wakes those whose subject came or went. Other updates, such as a Pod's status, wake them only `on_any_edit`.
async fn relay(
    reconciler: Arc<Reconciler>,
    source: u64,
    on_any_edit: bool,
    mut changes: BoxStream<'static, Change<Sighting>>,
) {
    let mut known: HashMap<u64, Box<[u64]>> = HashMap::new();
    let mut is_listing = false;
    while let Some(change) = changes.next().await {
        let (before, after) = match change {
            Change::Listing => {
                (known, is_listing) = (HashMap::new(), true);
                continue;
            }
            // Anything may have happened before the watch began, or while it was broken.
            Change::Listed => {
                is_listing = false;
                reconciler.update(|index| index.wake_subscribers(Topic::all_of(source)));
                continue;
            }
            Change::Seen((id, subjects)) if subjects.is_empty() => (known.remove(&id), subjects),
            Change::Seen((id, subjects)) => (known.insert(id, subjects.clone()), subjects),
            Change::Gone((id, _)) => (known.remove(&id), Box::default()),
        };
        let (before, after): (BTreeSet<u64>, BTreeSet<u64>) =
            (before.into_iter().flatten().collect(), after.into_iter().collect());
        let changed = if on_any_edit { &before | &after } else { &before ^ &after };
        for subject in changed.iter().filter(|_| !is_listing) {
            let topic = Topic { source, subject: *subject };
            reconciler.update(|index| index.wake_subscribers(topic..=topic));
        }
    }
}
