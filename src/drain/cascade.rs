//! Finds what the installers among a deletion's objects would remove beyond it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::decide::cascade::{self, Cascade, Guard, Place};
use super::decide::mode::is_skipped;
use super::decide::uninstall::Contents;
use super::decide::uninstall::contents::is_namespace;
use super::decide::{Operators, Policies, TeardownMode, transform};
use super::operators::review_access;
use crate::api::{GroupKind, Item, Meta, Resource, RestMapper, keys};
use crate::inventory::Scope;
use crate::inventory::helm::{manifest, newest_record};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Result};
use crate::relations::finalizers::has_third_party;
use crate::relations::helm::Release;
use crate::relations::helm::manifest::Listed;
use crate::relations::installers::{Installed, InstallerKind, Removal};
use crate::relations::kinds::is_workload;

#[derive(Clone, Copy)]
pub struct Cascades<'a> {
    pub cluster: &'a Cluster,
    pub mapper: &'a RestMapper,
    pub mode: TeardownMode,
    pub own_namespace: &'a str,
}

/// A command's caller need not be able to see what is outside the deletion.
fn unless_hidden<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}

/// Every namespace, by name.
pub async fn namespaces(cluster: &Cluster) -> Result<HashMap<String, Meta>> {
    let all = unless_hidden(cluster.metas(&NAMESPACES, &Scope::all()).await)?;
    Ok(all.into_iter().map(|namespace| (namespace.name.clone(), namespace)).collect())
}

/// The kinds and namespaces that these items are in.
fn groups<'a>(items: &[&'a Item]) -> BTreeSet<(&'a Arc<Resource>, &'a str)> {
    items.iter().map(|item| (&item.resource, &*item.meta.namespace)).collect()
}

impl<'a> Cascades<'a> {
    /// A command does not know the server's mode.
    pub fn for_commands(cluster: &'a Cluster, mapper: &'a RestMapper) -> Self {
        Self { cluster, mapper, mode: TeardownMode::All, own_namespace: keys::DEFAULT_NAMESPACE }
    }
}

impl Cascades<'_> {
    pub async fn of_namespace(self, namespace: &Meta, items: &[Item]) -> Result<Vec<Cascade>> {
        let unconfirmed = cascade::unconfirmed(&Item::new(NAMESPACES.clone(), namespace.clone(), Value::Null));
        self.of_installers(items, &[&namespace.name], |_| unconfirmed.clone()).await
    }

    /// With the instances of the uninstall's CRDs. `home` is the release's namespace. A file has none, and its plan is confirmed.
    pub async fn of_uninstall(self, contents: &Contents, home: Option<&str>) -> Result<Vec<Cascade>> {
        let namespaces = contents.members().iter().filter(|item| is_namespace(item)).map(|item| &*item.meta.name);
        let homes: Vec<&str> = namespaces.chain(home).collect();
        let unconfirmed = |installer: &Item| {
            cascade::unconfirmed(contents.carrier(installer).unwrap_or(installer)).filter(|_| home.is_some())
        };
        let installed = self.of_installers(&contents.inventory.items, &homes, unconfirmed).await?;
        Ok([contents.cascades.clone(), installed].concat())
    }

    /// `items` all go with the deletion, which names the namespaces `homes`. An installer whose controller is not
    /// among them does the same without Orderly. `unconfirmed` says what must be annotated for an installer to run.
    pub async fn of_installers(
        self,
        items: &[Item],
        homes: &[&str],
        unconfirmed: impl Fn(&Item) -> Option<String> + Sync,
    ) -> Result<Vec<Cascade>> {
        let is_due = |item: &&Item| {
            InstallerKind::of(item.kind()).is_some() && has_third_party(&item.meta) && !item.meta.is_deleting()
        };
        let installers: Vec<&Item> = items.iter().filter(is_due).collect();
        let workloads: Vec<&Item> = items.iter().filter(|item| is_workload(item.kind())).collect();
        if workloads.is_empty() {
            return Ok(Vec::new());
        }
        let removals = self.removals(&installers).await?;
        let is_it = |it: &Installed, item: &Item| {
            (&it.kind, &it.namespace, &it.name) == (item.kind(), &item.meta.namespace, &item.meta.name)
        };
        let is_named = |it: &Installed| {
            homes.contains(&&*it.namespace)
                || (it.kind == NAMESPACES.kind && homes.contains(&&*it.name))
                || items.iter().any(|item| is_it(it, item))
        };
        // The drain leaves an installer that is labelled `skip`, but another installer would not.
        let is_pruned = |item: &Item| {
            removals
                .iter()
                .any(|(by, removal)| by.meta.uid != item.meta.uid && removal.objects.iter().any(|it| is_it(it, item)))
        };
        let (mut found, mut has_controller) = (Vec::new(), HashMap::new());
        for (installer, removal) in removals.iter().filter(|(item, _)| !is_skipped(&item.meta) || is_pruned(item)) {
            let beyond: Vec<&Installed> =
                removal.objects.iter().filter(|it| removal.is_remote || !is_named(it)).collect();
            if !beyond.is_empty() && !has_controller.contains_key(installer.kind()) {
                has_controller.insert(installer.kind(), self.runs_controller(installer, &workloads).await?);
            }
            let beyond = beyond.into_iter().filter(|_| has_controller[installer.kind()]);
            found.extend(beyond.map(|object| (*installer, object, removal.is_remote)));
        }
        // Guards matter only once all is confirmed, and take a list of each kind.
        let confirmed = found.iter().filter(|(installer, _, is_remote)| !is_remote && unconfirmed(installer).is_none());
        let guards = self.guards(confirmed.map(|(_, object, _)| *object).collect()).await?;
        let cascade = |(installer, object, is_remote): (&Item, &Installed, bool)| Cascade {
            object: if object.name.is_empty() {
                "objects".to_owned()
            } else {
                format!("{}/{}", object.kind.kind, object.name)
            },
            place: if is_remote { Place::OtherCluster } else { Place::of(&object.namespace) },
            guard: guards.get(object).copied().filter(|_| !is_remote).unwrap_or(Guard::None),
            installer: Some(installer.to_string()),
            unconfirmed: unconfirmed(installer),
        };
        Ok(found.into_iter().map(cascade).collect())
    }

    async fn removals<'a>(self, installers: &[&'a Item]) -> Result<Vec<(&'a Item, Removal)>> {
        let mut removals = Vec::new();
        for (resource, namespace) in groups(installers) {
            let keep = |(meta, object): (Meta, _)| {
                let item = installers.iter().copied().find(|item| item.meta.uid == meta.uid);
                removals.extend(
                    item.zip(InstallerKind::of(&resource.kind).and_then(|installer| (installer.removal)(&object))),
                );
            };
            self.cluster.each(resource, &Scope::within(namespace), keep).await?;
        }
        for (_, removal) in &mut removals {
            let Some((namespace, name)) = &removal.release else { continue };
            let record = unless_hidden(newest_record(self.cluster, &Release::new(namespace, name)).await)?;
            let Some(record) = record else { continue };
            let installed = |Listed { kind, namespace, name }| {
                let is_namespaced = self.mapper.preferred(&kind).map_or(true, |resource| resource.namespaced);
                Installed { kind, namespace: if is_namespaced { namespace } else { String::new() }, name }
            };
            match manifest(self.cluster, &record).await {
                Ok(manifest) => removal.objects = manifest.listed.into_iter().map(installed).collect(),
                Err(error) if error.is_transient() => return Err(error),
                // A record that cannot be read may list anything.
                Err(_) => removal.objects.push(Installed::default()),
            }
        }
        Ok(removals)
    }

    /// By the controller's usual name, or else by the right to update the kind.
    async fn runs_controller(self, installer: &Item, workloads: &[&Item]) -> Result<bool> {
        let name = InstallerKind::of(installer.kind()).map_or("", |known| known.controller);
        let mut items = vec![installer.clone()];
        for (resource, namespace) in groups(workloads) {
            let is_given = |item: &Item| workloads.iter().any(|given| given.meta.uid == item.meta.uid);
            let keep = |object| items.extend(transform::whole(resource, object, &Policies::default()).filter(is_given));
            self.cluster.each(resource, &Scope::within(namespace), keep).await?;
        }
        let is_named = |item: &Item| {
            item.details
                .pods
                .as_ref()
                .is_some_and(|pods| item.meta.name.contains(name) || pods.service_account.contains(name))
        };
        if items.iter().any(is_named) {
            return Ok(true);
        }
        let mut operators = Operators::default();
        // An account that could not be asked about counts as the controller's.
        unless_hidden(review_access(self.cluster, &items, &mut operators).await)?;
        if !items.iter().filter_map(|item| item.details.pods.as_deref()).any(operators.among(&items)) {
            return Ok(false);
        }
        // A pipeline's runner has that right too, so it counts only if the controller is nowhere else.
        for kind in ["Deployment", "StatefulSet"].map(|kind| GroupKind::new("apps", kind)) {
            let Ok(resource) = self.mapper.preferred(&kind) else { continue };
            let all = unless_hidden(self.cluster.metas(resource, &Scope::all()).await)?;
            if all.iter().any(|workload| workload.name.contains(name)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn guards(self, objects: Vec<&Installed>) -> Result<BTreeMap<&Installed, Guard>> {
        let namespaces = if objects.is_empty() { HashMap::new() } else { namespaces(self.cluster).await? };
        let mut by_kind: BTreeMap<(&GroupKind, &str), Vec<&Installed>> = BTreeMap::new();
        for object in objects {
            by_kind.entry((&object.kind, &object.namespace)).or_default().push(object);
        }
        let mut guards = BTreeMap::new();
        for ((kind, namespace), wanted) in by_kind {
            let live = match self.mapper.preferred(kind) {
                Ok(resource) => unless_hidden(self.cluster.metas(resource, &Scope::within(namespace)).await)?,
                Err(_) => Vec::new(),
            };
            for object in wanted {
                let meta = live.iter().find(|meta| meta.name == object.name).cloned().unwrap_or_default();
                let home = namespaces.get(if *kind == NAMESPACES.kind { &*object.name } else { namespace });
                guards.insert(object, Guard::of(&meta, home, self.mode, self.own_namespace));
            }
        }
        Ok(guards)
    }
}
