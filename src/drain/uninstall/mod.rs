//! Lists the members of an uninstall, and what goes with them.

pub mod helm;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde_json::Value;

use super::cascade::{self, Cascades};
use super::decide::cascade::{Cascade, Guard};
use super::decide::finalizers::has_third_party;
use super::decide::inventory::is_workload;
use super::decide::references::vendor_of_group;
use super::decide::uninstall::Contents;
use super::decide::uninstall::contents::{is_crd, is_namespace};
use super::decide::uninstall::helm::agrees;
use super::decide::{Policies, TeardownMode, Treatment, transform};
use super::inventory::Lister;
use crate::api::Unlisted;
use crate::api::{Item, Meta, NotServed, OwnerRef, Propagation, Resource, RestMapper, is_built_in, keys};
use crate::inventory::{CONCURRENT_READS, Discovery, Scope};
use crate::k8s::kinds::NAMESPACES;
use crate::k8s::{Cluster, Error, Result};
use crate::relations::manifest::{Listed, Manifest};

#[derive(Clone, Copy)]
pub struct MemberLister<'a> {
    pub cluster: &'a Cluster,
    pub discovery: &'a Discovery,
    pub policies: &'a Policies,
    pub manifest: &'a Manifest,
    /// Helm's record. With None the manifest is from a file, and all that it lists are members.
    pub record: Option<&'a Meta>,
    /// The UIDs of the only objects that can be members.
    pub only: Option<&'a HashSet<String>>,
    pub propagation: Option<Propagation>,
    pub mode: TeardownMode,
    pub own_namespace: &'a str,
}

type Read<'a> = BoxFuture<'a, (Arc<Resource>, Result<Vec<Item>>)>;

impl<'a> MemberLister<'a> {
    pub async fn list(&self) -> Result<Contents> {
        self.list_again(&mut HashSet::new()).await
    }

    /// `seen` gathers the UIDs of what goes with the members, so that a dependent is still found once its owners are gone.
    pub async fn list_again(&self, seen: &mut HashSet<String>) -> Result<Contents> {
        let (mapper, mut failures) = (self.discovery.cached(), Vec::new());
        let (members, namespaces) = tokio::join!(self.members(&mapper, &mut failures), self.namespaces(&mapper));
        let (mut members, namespaces) = (members, namespaces?);
        let is_reached = |name: &str| {
            let is_drained = |namespace| self.mode.treatment_within(namespace, self.own_namespace) != Treatment::Ignore;
            self.record.is_none() || name.is_empty() || namespaces.iter().any(|it| it.name == name && is_drained(it))
        };
        members.retain(|item| {
            is_reached(&item.meta.namespace) && self.only.is_none_or(|uids| uids.contains(&item.meta.uid))
        });
        let mut contents = Contents::of(members);

        if self.propagation != Some(Propagation::Orphan) {
            let mut reads = self.related(&mapper);
            reads.extend(self.essentials(&mapper, &contents));
            let reads = reads.into_iter().map(|read| self.unless_hidden(read)).collect();
            let related = gather(reads, &mut failures).await;
            contents
                .add_dependents(related, |owner, dependent| seen.contains(&owner.uid) || self.lists(owner, dependent));
            seen.extend(contents.others().map(|item| item.meta.uid.clone()));
        }
        let crds = contents.members().iter().filter(|item| is_crd(item));
        let defined = |crd: &Item| mapper.content().find(|resource| resource.qualified() == crd.meta.name);
        let kinds: BTreeMap<String, Arc<Resource>> =
            crds.filter_map(|crd| Some((crd.meta.uid.clone(), defined(crd)?.clone()))).collect();
        let reads = kinds.values().map(|resource| self.whole(resource.clone(), Scope::all(), |_| true)).collect();
        let mut instances = gather(reads, &mut failures).await;
        let places = if instances.is_empty() { HashMap::new() } else { cascade::namespaces(self.cluster).await? };
        let guard = |meta: &Meta| Guard::of(meta, places.get(&meta.namespace), self.mode, self.own_namespace);
        for (crd, resource) in kinds {
            let own = instances.extract_if(.., |item| item.resource == resource).collect();
            contents.add_instances(&crd, own, self.home(), guard);
        }

        let mut held = Vec::new();
        for namespace in contents.members().iter().filter(|item| is_namespace(item) && self.drains(&item.meta)) {
            let inventory =
                Lister::new(self.cluster, &namespace.meta.name, self.policies).list_all(self.discovery).await?;
            failures.extend(inventory.failures);
            held.push((namespace.meta.uid.clone(), inventory.items));
        }
        contents.add_namespaces(held, self.record.is_some());
        contents.inventory.failures = failures;
        Ok(contents)
    }

    /// The release's namespace. A file has none.
    pub fn home(&self) -> Option<&'a str> {
        self.record.map(|_| &*self.manifest.namespace)
    }

    /// What the drain of these contents would destroy beyond them.
    pub async fn cascades(&self, contents: &Contents) -> Result<Vec<Cascade>> {
        let Self { cluster, mode, own_namespace, .. } = *self;
        Cascades { cluster, mapper: &self.discovery.cached(), mode, own_namespace }
            .of_uninstall(contents, self.home())
            .await
    }

    /// Helm needs its record to the end, so the namespace of that is left to it.
    fn drains(&self, namespace: &Meta) -> bool {
        self.mode.treatment(namespace, self.own_namespace) != Treatment::Ignore
            && self.record.is_none_or(|record| record.namespace != namespace.name)
    }

    fn lists(&self, owner: &OwnerRef, dependent: &Meta) -> bool {
        let (kind, name) = (owner.group_kind(), &owner.name);
        let is_it = |it: &Listed| it.kind == kind && it.name == *name;
        let is_beside = |it: &Listed| it.namespace == dependent.namespace || dependent.namespace.is_empty();
        !is_built_in(&kind.group) && self.manifest.listed.iter().any(|it| is_it(it) && is_beside(it))
    }

    /// The names in the manifest, by kind and namespace.
    fn groups(&self, mapper: &RestMapper) -> BTreeMap<(Arc<Resource>, &'a str), HashSet<&'a str>> {
        let mut groups: BTreeMap<_, HashSet<&str>> = BTreeMap::new();
        for Listed { kind, namespace, name } in &self.manifest.listed {
            if let Ok(resource) = mapper.preferred(kind) {
                let namespace = if resource.namespaced { namespace.as_str() } else { "" };
                groups.entry((resource.clone(), namespace)).or_default().insert(name);
            }
        }
        groups
    }

    async fn namespaces(&self, mapper: &RestMapper) -> Result<Vec<Meta>> {
        let names = self.groups(mapper).into_keys().map(|(_, namespace)| namespace);
        let names: BTreeSet<&str> = names.filter(|name| self.record.is_some() && !name.is_empty()).collect();
        let mut found = Vec::new();
        for name in names {
            match self.cluster.meta(NAMESPACES.named(name)).await {
                // The caller of a command may not see it.
                Err(error) if error.is_forbidden() && self.mode == TeardownMode::All => {
                    found.push(Meta { name: name.to_owned(), ..Meta::default() });
                }
                namespace => found.extend(namespace?),
            }
        }
        Ok(found)
    }

    async fn members(&self, mapper: &RestMapper, failures: &mut Vec<Unlisted>) -> Vec<Item> {
        let kinds: BTreeSet<_> = self.manifest.listed.iter().map(|listed| &listed.kind).collect();
        for kind in kinds.into_iter().filter(|kind| matches!(mapper.preferred(kind), Err(NotServed::Stale))) {
            let resource = Resource::new(&format!("{}/v1", kind.group), &kind.kind, &kind.kind.to_lowercase(), true);
            failures.push(Unlisted::stale(resource));
        }
        let mut reads: Vec<Read<'_>> = Vec::new();
        for ((resource, namespace), names) in self.groups(mapper) {
            // The caller of a command may have no right to list.
            let scopes: Vec<Option<&str>> = if self.record.is_none() || names.len() == 1 {
                names.iter().copied().map(Some).collect()
            } else {
                vec![None]
            };
            let names = Arc::new(names);
            for name in scopes {
                let (resource, names) = (resource.clone(), names.clone());
                reads.push(
                    async move { (resource.clone(), self.read(&resource, namespace, name, &names).await) }.boxed(),
                );
            }
        }
        gather(reads, failures).await
    }

    /// Reads one member by name, or lists several.
    async fn read(
        &self,
        resource: &Arc<Resource>,
        namespace: &str,
        name: Option<&str>,
        names: &HashSet<&str>,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        let mut keep = |meta: Meta, body: Option<Value>| {
            if names.contains(&*meta.name)
                && self.record.is_none_or(|record| agrees(&meta, record, &self.manifest.namespace))
            {
                let labels = (resource.kind == NAMESPACES.kind).then(|| meta.labels.clone());
                let whole = body.and_then(|body| transform::whole(resource, body, self.policies));
                let mut item = whole.unwrap_or_else(|| transform::metadata(resource, meta));
                item.meta.labels.extend(labels.into_iter().flatten());
                items.push(item);
            }
        };
        let mut keep_whole = |body: Value| Meta::of(&body).into_iter().for_each(|meta| keep(meta, Some(body.clone())));
        let is_read = resource.is_custom() || is_workload(&resource.kind) || resource.kind.is("", "Service");
        let scope = Scope::within(namespace).labelled(format!("{}=Helm", keys::MANAGED_BY));
        let result = match name.map(|name| resource.at(namespace, name)) {
            Some(at) if is_read => self.cluster.get(at).await.map(|found| found.into_iter().for_each(keep_whole)),
            Some(at) => self.cluster.meta(at).await.map(|found| found.into_iter().for_each(|meta| keep(meta, None))),
            None if is_read => self.cluster.each(resource, &scope, &mut keep_whole).await,
            None => self.cluster.each(resource, &scope, |meta: Meta| keep(meta, None)).await,
        };
        self.cluster.or_not_installed(resource, result).await.map(|()| items)
    }

    /// An operator's dependents with finalizers are of its own kinds, and beside their owner.
    fn related(&self, mapper: &RestMapper) -> Vec<Read<'_>> {
        let groups = self.groups(mapper).into_keys().filter(|(resource, _)| resource.is_custom());
        let places: BTreeSet<(String, &str)> =
            groups.map(|(resource, namespace)| (vendor_of_group(&resource.kind.group).to_owned(), namespace)).collect();
        let mut reads = Vec::new();
        for (vendor, namespace) in places {
            let fits = |resource: &&Arc<Resource>| {
                resource.is_custom()
                    && vendor_of_group(&resource.kind.group) == vendor
                    && resource.namespaced != namespace.is_empty()
            };
            reads.extend(mapper.content().filter(fits).map(|resource| self.metadata(resource.clone(), namespace)));
        }
        reads
    }

    /// A member that owns Secrets or workloads goes after the others, which may need those.
    fn essentials(&self, mapper: &RestMapper, contents: &Contents) -> Vec<Read<'_>> {
        let owners = contents.members().iter().filter(|item| item.resource.is_custom() && has_third_party(&item.meta));
        let places: BTreeSet<&String> = owners.map(|item| &item.meta.namespace).filter(|it| !it.is_empty()).collect();
        let mut reads = Vec::new();
        for namespace in places {
            for resource in mapper.content().cloned() {
                if resource.kind.is("", "Secret") {
                    reads.push(self.metadata(resource, namespace));
                } else if is_workload(&resource.kind) {
                    reads
                        .push(self.whole(resource, Scope::within(namespace), |meta| !meta.owner_references.is_empty()));
                }
            }
        }
        reads
    }

    /// The caller of a command need not be able to see all that a member owns.
    fn unless_hidden<'b>(&self, read: Read<'b>) -> Read<'b> {
        let is_command = self.record.is_none();
        let forgive = move |error: Error| if is_command && error.is_forbidden() { Ok(Vec::new()) } else { Err(error) };
        read.map(move |(resource, items)| (resource, items.or_else(forgive))).boxed()
    }

    fn metadata(&self, resource: Arc<Resource>, namespace: &str) -> Read<'_> {
        let scope = Scope::within(namespace);
        async move {
            let mut items = Vec::new();
            let keep = |meta| items.push(transform::metadata(&resource, meta));
            let result = self.cluster.each(&resource, &scope, keep).await;
            let result = self.cluster.or_not_installed(&resource, result).await;
            (resource, result.map(|()| items))
        }
        .boxed()
    }

    /// For objects whose specs give the order.
    fn whole(&self, resource: Arc<Resource>, scope: Scope, is_wanted: fn(&Meta) -> bool) -> Read<'_> {
        async move {
            let mut items = Vec::new();
            let keep = |object| {
                items.extend(transform::whole(&resource, object, self.policies).filter(|item| is_wanted(&item.meta)));
            };
            let result = self.cluster.each(&resource, &scope, keep).await;
            let result = self.cluster.or_not_installed(&resource, result).await;
            (resource, result.map(|()| items))
        }
        .boxed()
    }
}

async fn gather(reads: Vec<Read<'_>>, failures: &mut Vec<Unlisted>) -> Vec<Item> {
    let (mut reads, mut all) = (stream::iter(reads).buffered(CONCURRENT_READS), Vec::new());
    while let Some((resource, result)) = reads.next().await {
        match result {
            Ok(items) => all.extend(items),
            Err(error) => failures.push(Unlisted { resource, error }),
        }
    }
    all
}
