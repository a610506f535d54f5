//! Keeps a map up to date with a watch.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

use super::scope::Scope;
use super::watch::Event;
use crate::api::builtin::view;
use crate::api::{Meta, Resource};
use crate::k8s::Cluster;
use crate::runtime::tasks;

/// The watched objects by name, and None until they have been listed.
pub type Store<T = Value> = watch::Receiver<Option<BTreeMap<String, T>>>;

pub enum Change<V> {
    /// The map is out of date until `Listed`.
    Listing,
    /// Anything may have changed.
    Listed,
    /// One entry, before and after.
    Entry(Option<V>, Option<V>),
}

/// Each event has a key, and what is kept under it, if anything. A new list replaces the map only once it is whole.
pub async fn follow<K: Ord, V: Clone>(
    mut events: BoxStream<'_, Event<(K, Option<V>)>>,
    map: &watch::Sender<Option<BTreeMap<K, V>>>,
    on_change: impl Fn(Change<V>),
) {
    let mut listing = None;
    let set = |key, after: Option<V>| {
        let mut before = None;
        map.send_modify(|all| {
            let all = all.get_or_insert_default();
            before = match after.clone() {
                Some(after) => all.insert(key, after),
                None => all.remove(&key),
            };
        });
        on_change(Change::Entry(before, after));
    };
    while let Some(event) = events.next().await {
        match (event, &mut listing) {
            (Event::Init, _) => {
                listing = Some(BTreeMap::new());
                on_change(Change::Listing);
            }
            (Event::Apply((key, value)), Some(listing)) => listing.extend(value.map(|value| (key, value))),
            (Event::InitDone, _) => {
                map.send_replace(listing.take());
                on_change(Change::Listed);
            }
            (Event::Apply((key, value)), None) => set(key, value),
            (Event::Delete((key, _)), _) => set(key, None),
        }
    }
}

impl Cluster {
    /// A store for a kind with few objects. Its watch ends when the last clone is dropped.
    pub fn reflect<T>(&self, resource: &Resource, scope: &Scope) -> Store<T>
    where
        T: DeserializeOwned + Clone + Default + Send + Sync + 'static,
    {
        let (sender, store) = watch::channel(None);
        let entry = |object: Value| (Meta::name_of(&object).to_owned(), Some(view(&object)));
        let events = self.watch_objects(resource, scope).map(move |event| event.map(entry)).boxed();
        tasks::spawn_finite("reflector", async move {
            tokio::select! {
                () = follow(events, &sender, drop) => {}
                () = sender.closed() => {}
            }
        });
        store
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_list_drops_what_it_lacks_but_only_once_it_is_whole() {
        let apply = |key| Event::Apply((key, Some(0)));
        for (is_whole, wanted) in [(false, "ab"), (true, "c")] {
            let events = [Event::Init, apply('a'), Event::InitDone, apply('b'), Event::Init, apply('c')];
            let events = events.into_iter().chain(is_whole.then_some(Event::InitDone));
            let map = watch::Sender::new(None);
            follow(futures::stream::iter(events).boxed(), &map, drop).await;
            assert_eq!(map.borrow().iter().flat_map(BTreeMap::keys).collect::<String>(), wanted);
        }
    }
}
