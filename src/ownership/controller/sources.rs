//! Which watches can tell that the result of a query has changed.
//!
//! A query and an object meet in a *subject*: the hash of a name or of labels that the query finds the object by.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use serde_json::Value;

use crate::api::{GroupKind, Meta, Resource, RestMapper};
use crate::inventory::{Event, Scope};
use crate::k8s::Cluster;
use crate::k8s::kinds::{CONFIG_MAPS, SECRETS};
use crate::ownership::decide::{OwnerQuery, Target};
use crate::ownership::lookup::is_running_hook;
use crate::relations::helm::{self, Status};
use crate::relations::{kinds, usage};
use crate::util::hash;

/// A set of watches, started when a query first needs it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Named(Arc<Resource>, Edits),
    /// With the keys of the labels.
    Labelled(Arc<Resource>, Vec<String>, Edits),
    Helm,
    /// One watch for each of `usage::users`.
    Usage,
    /// The Jobs and Pods that are running Helm hooks.
    Hooks,
}

/// Which edits count, besides those that change an object's subjects.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Edits {
    None,
    /// For a user that the search found. An edit of its status would only cause another search.
    ButStatus,
    /// For an owner with `where`.
    All,
}

/// What is kept of a watched object.
#[derive(Clone, Default)]
pub struct Watched {
    pub subjects: Box<[u64]>,
    /// For users only.
    pub name: Box<str>,
    /// Changes with each edit that counts.
    pub version: u64,
}

/// The hashes of an object's namespace and UID.
pub type Id = (u64, u64);

type Events = BoxStream<'static, Event<(Id, Option<Watched>)>>;

/// The source and subjects whose changes affect a query's result. None if the object's own watch or a timer covers it.
pub fn of_query(query: &OwnerQuery, mapper: &RestMapper) -> Option<(Source, Vec<u64>)> {
    let edits = if query.fields().is_empty() { Edits::None } else { Edits::All };
    Some(match query {
        OwnerQuery::Named { kind, namespace, name, .. } => named(mapper.resolve(kind).ok()?, namespace, name, edits),
        OwnerQuery::Declared { spelling, namespace, name } => {
            named(mapper.spelled(spelling).ok()?, namespace, name, edits)
        }
        OwnerQuery::Labelled { kind, namespace, labels, .. } => {
            let resource = mapper.resolve(kind).ok()?;
            let subject = hash((place(resource, namespace), labels.values().collect::<Vec<_>>()));
            (Source::Labelled(resource.clone(), labels.keys().cloned().collect(), edits), vec![subject])
        }
        OwnerQuery::HelmRelease { namespace, name, with_history } => {
            (Source::Helm, vec![hash((namespace, name, with_history))])
        }
        OwnerQuery::UsedBy(object) | OwnerQuery::InUse(object, _) => (Source::Usage, uses_of(object)),
        OwnerQuery::HookRunning(namespace) => (Source::Hooks, vec![hash(namespace)]),
        OwnerQuery::Exact { .. }
        | OwnerQuery::Requester { .. }
        | OwnerQuery::External { .. }
        | OwnerQuery::Running(_)
        | OwnerQuery::Granted(..)
        | OwnerQuery::HookListed(_)
        | OwnerQuery::Mentioned(_)
        | OwnerQuery::Uninstalled(_) => return None,
    })
}

/// The same, for a user that the search found.
pub fn of_user(user: &Target, mapper: &RestMapper) -> Option<(Source, Vec<u64>)> {
    Some(named(mapper.preferred(&user.kind).ok()?, &user.namespace, &user.name, Edits::ButStatus))
}

pub fn uses_of(object: &Target) -> Vec<u64> {
    usage::spellings(&object.kind, &object.name).iter().map(|name| hash((&object.namespace, name))).collect()
}

fn named(resource: &Arc<Resource>, namespace: &str, name: &str, edits: Edits) -> (Source, Vec<u64>) {
    (Source::Named(resource.clone(), edits), vec![hash((place(resource, namespace), name))])
}

fn place<'a>(resource: &Resource, namespace: &'a str) -> &'a str {
    if resource.namespaced { namespace } else { "" }
}

impl Source {
    pub fn watches(&self, cluster: &Cluster) -> Vec<Events> {
        match self.clone() {
            Self::Named(resource, edits) => {
                vec![owners(cluster, &resource, "", edits, |meta| vec![hash((&meta.namespace, &meta.name))])]
            }
            Self::Labelled(resource, keys, edits) => {
                let selector = keys.join(",");
                let subjects = move |meta: &Meta| {
                    let values: Vec<&String> = keys.iter().filter_map(|key| meta.labels.get(key)).collect();
                    vec![hash((&meta.namespace, &values)), hash(("", &values))]
                };
                vec![owners(cluster, &resource, &selector, edits, subjects)]
            }
            Self::Helm => {
                let subjects = |record: &Meta| {
                    let name = helm::release_name(record);
                    let counts = [true, false]
                        .into_iter()
                        .filter(|with_history| *with_history || Status::of(record) != Status::Uninstalled);
                    counts.map(|with_history| hash((&record.namespace, name, with_history))).collect()
                };
                let watch =
                    |resource: &Resource| owners(cluster, resource, helm::RECORD_SELECTOR, Edits::None, subjects);
                vec![watch(&SECRETS), watch(&CONFIG_MAPS)]
            }
            Self::Usage => usage::users().map(|resource| users(cluster, resource, uses)).into(),
            Self::Hooks => {
                let runners = usage::users().into_iter().filter(|resource| kinds::can_run(&resource.kind));
                runners.map(|resource| users(cluster, resource, hooks)).collect()
            }
        }
    }
}

fn owners(
    cluster: &Cluster,
    resource: &Resource,
    labels: &str,
    edits: Edits,
    subjects: impl Fn(&Meta) -> Vec<u64> + Send + 'static,
) -> Events {
    let entry = move |meta: Meta| {
        let version = match edits {
            Edits::None => 0,
            Edits::ButStatus if meta.generation > 0 => hash((meta.generation, &meta.annotations)),
            Edits::ButStatus | Edits::All => hash(&meta.resource_version),
        };
        (id(&meta), Some(Watched { subjects: subjects(&meta).into(), name: Box::default(), version }))
    };
    cluster.watch_metas(resource, &Scope::all().labelled(labels)).map(move |event| event.map(&entry)).boxed()
}

fn uses(kind: &GroupKind, meta: &Meta, user: &Value) -> Box<[u64]> {
    usage::names_in(kind, user).iter().map(|name| hash((usage::home(name, &meta.namespace), name))).collect()
}

/// A cluster-scoped object waits for the hooks of every namespace.
fn hooks(kind: &GroupKind, meta: &Meta, runner: &Value) -> Box<[u64]> {
    if is_running_hook(kind, meta, runner) { [hash(&meta.namespace), hash("")].into() } else { [].into() }
}

fn users(cluster: &Cluster, resource: Resource, subjects: fn(&GroupKind, &Meta, &Value) -> Box<[u64]>) -> Events {
    let events = cluster.watch_objects(&resource, &Scope::all());
    let entry = move |user: Value| {
        let meta = Meta::of(&user).unwrap_or_default();
        let (subjects, name) = (subjects(&resource.kind, &meta, &user), meta.name.as_str().into());
        let watched = Watched { subjects, name, version: 0 };
        (id(&meta), Some(watched).filter(|watched| !watched.subjects.is_empty()))
    };
    events.map(move |event| event.map(&entry)).boxed()
}

fn id(object: &Meta) -> Id {
    (hash(&object.namespace), hash(&object.uid))
}
