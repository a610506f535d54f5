//! The plan of an uninstall.

use std::collections::{HashMap, HashSet};

use super::{Entry, Outline, unlisted, widening};
use crate::api::Item;
use crate::cmdutil::located::ObjectId;
use crate::commands::release::{Members, ReleaseName};
use crate::drain::decide::uninstall::Contents;
use crate::drain::decide::uninstall::contents::is_namespace;
use crate::drain::decide::{Plan, Policies};
use crate::inventory::Discovery;
use crate::k8s::Cluster;
use crate::util::text::some_of;

pub async fn of_release(cluster: &Cluster, discovery: &Discovery, release: ReleaseName<'_>) -> anyhow::Result<Outline> {
    let Members { contents, policies, cascades } =
        Members::list(cluster, discovery, &release.require(cluster).await?, None).await?;
    let mut outline = of_members(cluster, release.namespace, &contents, &policies).await;
    if !outline.stages.is_empty() && !contents.is_worth_draining(&Plan::new(&contents.inventory, &policies)) {
        outline.notes.push("no other member could be needed for these cleanups, so Helm is not held".to_owned());
    }
    Ok(Outline { release: Some(release.name.to_owned()), is_file: false, rest: Vec::new(), ..outline }
        .judged(&format!("release {}", release.name), &cascades))
}

pub async fn of_members(cluster: &Cluster, namespace: &str, contents: &Contents, policies: &Policies) -> Outline {
    let (inventory, plan) = (&contents.inventory, Plan::new(&contents.inventory, policies));
    let places: HashMap<&String, _> = plan.planned.iter().map(|place| (&place.item.meta.uid, place)).collect();
    let entry = |item: &&Item| {
        let namespace = Some(item.meta.namespace.clone()).filter(|name| !name.is_empty());
        if let Some(place) = places.get(&item.meta.uid) {
            return Entry { namespace, ..Entry::new(place) };
        }
        let is_carried =
            |other: &&Item| contents.carrier(other).is_some_and(|carrier| carrier.meta.uid == item.meta.uid);
        let carried: Vec<&Item> = plan.planned.iter().map(|place| place.item).filter(is_carried).collect();
        let why = if is_namespace(item) {
            "it is drained as a namespace, with all that is in it".to_owned()
        } else {
            format!("it takes {} with it", some_of(&carried, 3, carried.len()))
        };
        let (object, finalizers, deleting) = (item.reference(), Vec::new(), item.meta.is_deleting());
        Entry { object, namespace, finalizers, deleting, after: None, why }
    };
    let stages: Vec<Vec<Entry>> =
        contents.stages(&plan).iter().map(|stage| stage.iter().map(entry).collect()).collect();
    let mut notes: Vec<String> = plan.notes.iter().cloned().chain(unlisted(inventory)).collect();
    let mut widening = widening::entries(cluster, inventory, policies, &mut notes).await;
    let dispensable = contents.dispensable();
    widening.retain(|entry| dispensable.contains(&*entry.object.uid));
    let staged: HashSet<&String> = stages.iter().flatten().map(|entry| &entry.object.uid).collect();
    let rest = contents.members().iter().filter(|item| !staged.contains(&item.meta.uid));
    let rest: Vec<ObjectId> = rest.map(|item| ObjectId::new(&item.resource, &item.meta)).collect();
    let (namespace, complete) = (namespace.to_owned(), inventory.is_complete());
    Outline {
        namespace,
        is_file: true,
        stages,
        others: rest.len(),
        rest,
        widening,
        notes,
        complete,
        ..Outline::default()
    }
}
