//! Why objects that are being deleted have not gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::api::{Blocked, Item, Meta, Resource, RestMapper, Unlisted};
use crate::commands::common::output::progress;
use crate::drain::decide::{Evidence, diagnosis, reasons};
use crate::drain::evidence::evidence;
use crate::inventory::{Read, Scope};
use crate::k8s::Cluster;
use crate::relations::kinds::is_crd;
use crate::util::text::some_of;

const CONCURRENT_READS: usize = 4;
/// Evidence takes several lists for each namespace. Beyond these, the finalizers are the only cause given.
const MAX_NAMESPACES_EXAMINED: usize = 100;

/// The objects of these kinds that are being deleted. An empty namespace stands for all.
pub async fn deleting<'a>(
    cluster: &Cluster,
    kinds: impl Iterator<Item = &'a Arc<Resource>>,
    namespace: &str,
) -> (Vec<Item>, Vec<Unlisted>) {
    let mut all = Vec::new();
    let keep = |read: &Read, meta: Meta, _| {
        all.extend(meta.is_deleting().then(|| Item::new(read.resource.clone(), meta, Value::Null)));
    };
    let unlisted = cluster.read_many(kinds.map(|kind| Read::metadata(kind, Scope::within(namespace))), keep).await;
    all.sort_by(|a, b| (&a.meta.namespace, a.kind(), &a.meta.name).cmp(&(&b.meta.namespace, b.kind(), &b.meta.name)));
    (all, unlisted)
}

/// One entry for each item. One that waits for others among them leads to their cause.
pub async fn causes(cluster: &Cluster, mapper: &RestMapper, items: &[&Item]) -> Vec<Blocked> {
    let mut by_namespace: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
    for item in items {
        by_namespace.entry(&item.meta.namespace).or_default().push(item);
    }
    let bar = progress(by_namespace.len()).with_message("namespaces with stuck objects examined");
    let examine = async |(index, (namespace, items)): (usize, (&str, Vec<&Item>))| {
        let mut found = Evidence::default();
        if index < MAX_NAMESPACES_EXAMINED {
            found =
                evidence(cluster, mapper, namespace, &items[..items.len().min(diagnosis::MAX_LISTED)], &found).await;
        }
        bar.inc(1);
        items.iter().map(|item| (item.meta.uid.clone(), reasons::reason(item, None, &found, None))).collect::<Vec<_>>()
    };
    let own = stream::iter(by_namespace.into_iter().enumerate()).map(examine).buffered(CONCURRENT_READS).concat().await;
    let (own, awaited): (HashMap<String, String>, _) = (own.into_iter().collect(), awaited(items));
    let entry = |item: &&Item| {
        let (mut last, mut reason) = (*item, String::new());
        // Owner references can form a circle.
        for next in std::iter::successors(awaited.get(&item.meta.uid), |all| awaited.get(&all[0].meta.uid)).take(4) {
            let place = |it: &&Item| {
                if it.meta.namespace == last.meta.namespace {
                    it.to_string()
                } else {
                    format!("{it} in {}", it.meta.namespace)
                }
            };
            let relation = if is_crd(last.kind()) { "instance" } else { "dependent" };
            let names = some_of(next.iter().map(place), 3, next.len());
            let (subject, plural) =
                (if reason.is_empty() { "it" } else { "that" }, if next.len() > 1 { "s" } else { "" });
            reason.extend([subject, " waits for its ", relation, plural, " ", &names, ": "]);
            last = next[0];
        }
        diagnosis::entry(item, item.meta.deletion_timestamp.unwrap_or_default(), &(reason + &own[&last.meta.uid]))
    };
    items.iter().map(entry).collect()
}

/// By UID, the others that each waits for: a CRD's instances, and an owner's dependents.
fn awaited<'a>(items: &[&'a Item]) -> HashMap<&'a String, Vec<&'a Item>> {
    let crds: HashMap<&str, &String> =
        items.iter().filter(|it| is_crd(it.kind())).map(|it| (&*it.meta.name, &it.meta.uid)).collect();
    let mut all: HashMap<&String, Vec<&Item>> = HashMap::new();
    for item in items {
        let owners = item.meta.owner_references.iter().map(|owner| &owner.uid);
        for waiting in owners.chain(crds.get(&*item.resource.qualified()).copied()) {
            all.entry(waiting).or_default().push(item);
        }
    }
    all
}
