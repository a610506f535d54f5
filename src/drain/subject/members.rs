//! Lists the members of an uninstall, and what goes with them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::items::{is_read_for_widening, read_items};
use super::namespace::Lister;
use crate::api::resource::is_built_in;
use crate::api::rest_mapper::NotServed;
use crate::api::{Item, Meta, OwnerRef, Propagation, Resource, RestMapper, Unlisted, keys};
use crate::drain::Reader;
use crate::drain::decide::Treatment;
use crate::drain::decide::cascade::Guard;
use crate::drain::decide::uninstall::Contents;
use crate::inventory::{Read, Scope};
use crate::k8s::Result;
use crate::k8s::kinds::NAMESPACES;
use crate::relations::Policies;
use crate::relations::finalizers::has_third_party;
use crate::relations::helm::agrees;
use crate::relations::helm::manifest::Manifest;
use crate::relations::kinds::{is_claim, is_crd, is_namespace, is_workload, vendor_of_group};
use crate::relations::names::objects::Place;

#[derive(Clone, Copy)]
pub struct MemberLister<'a> {
    pub reader: &'a Reader,
    pub policies: &'a Policies,
    pub manifest: &'a Manifest,
    /// Helm's record. With None the manifest is from a file, and all that it lists are members.
    pub record: Option<&'a Meta>,
    pub propagation: Option<Propagation>,
}

/// What is known from earlier reads.
#[derive(Default)]
pub struct Earlier {
    /// The UIDs of the only objects that can be members.
    pub only: Option<HashSet<String>>,
    /// By UID, all that has been seen to go with a member, so that a dependent is still found once its owners are gone.
    seen: HashSet<String>,
    /// The only member Namespaces that are worth listing. No deletion may rest on this.
    pub finalized_in: Option<HashSet<Arc<str>>>,
}

/// The names in a manifest, by kind and namespace.
type Groups<'a> = BTreeMap<(Arc<Resource>, &'a str), HashSet<&'a str>>;

impl<'a> MemberLister<'a> {
    pub async fn list(&self) -> Result<Contents> {
        self.list_again(&mut Earlier::default()).await
    }

    pub async fn list_again(&self, Earlier { only, seen, finalized_in }: &mut Earlier) -> Result<Contents> {
        let (mapper, mut failures) = (self.reader.discovery.knowing(&self.manifest.listed).await?, Vec::new());
        let groups = self.groups(&mapper);
        let (mut members, covered) = tokio::join!(self.members(&mapper, &groups, &mut failures), self.covered(&groups));
        let covered = covered?;
        members.retain(|it| {
            covered.contains(&*it.meta.namespace) && only.as_ref().is_none_or(|uids| uids.contains(&it.meta.uid))
        });
        let (mut contents, mut claims) = (Contents::of(members), Vec::new());

        if self.propagation != Some(Propagation::Orphan) {
            let related = self.related(&mapper, &groups, &contents, &mut failures).await;
            claims.extend(related.iter().filter(|it| is_claim(it.kind()) && it.meta.is_deleting()).cloned());
            contents.add_dependents(related, |owner, it| seen.contains(&owner.uid) || self.lists(owner, it));
            seen.extend(contents.others().map(|item| item.meta.uid.clone()));
        }
        contents.add_claims(claims);
        self.add_instances(&mapper, &mut contents, &mut failures).await?;

        let mut held = Vec::new();
        let may_hold = |name: &str| finalized_in.as_ref().is_none_or(|names| names.contains(name));
        let namespaces = contents.members().iter().filter(|item| is_namespace(item.kind()));
        for namespace in namespaces.filter(|item| may_hold(&item.meta.name) && self.drains(&item.meta)) {
            let inventory = Lister::new(self.reader, &namespace.meta.name, self.policies).list_all().await?;
            failures.extend(inventory.failures);
            held.push((namespace.meta.uid.clone(), inventory.items));
        }
        contents.add_namespaces(held, self.record.is_some());
        contents.inventory.failures = failures;
        Ok(contents)
    }

    /// The release's namespace. A file has none.
    fn home(&self) -> Option<&'a str> {
        self.record.map(|_| &*self.manifest.namespace)
    }

    /// Helm needs its record to the end, so the namespace of that is left to it.
    fn drains(&self, namespace: &Meta) -> bool {
        self.reader.uninstalls.treatment(namespace, &self.reader.own_namespace) != Treatment::Ignore
            && self.record.is_none_or(|record| record.namespace != namespace.name)
    }

    fn lists(&self, owner: &OwnerRef, dependent: &Meta) -> bool {
        let (kind, name) = (owner.group_kind(), &owner.name);
        let is_it = |it: &Place| it.kind == kind && it.name == *name;
        let is_beside = |it: &Place| it.namespace == dependent.namespace || dependent.namespace.is_empty();
        !is_built_in(&kind.group) && self.manifest.listed.iter().any(|it| is_it(it) && is_beside(it))
    }

    fn groups(&self, mapper: &RestMapper) -> Groups<'a> {
        let mut groups = Groups::new();
        for Place { kind, namespace, name } in &self.manifest.listed {
            if let Ok(resource) = mapper.preferred(kind) {
                let namespace = if resource.namespaced { namespace.as_str() } else { "" };
                groups.entry((resource.clone(), namespace)).or_default().insert(name);
            }
        }
        groups
    }

    /// The namespaces whose objects can be members. All of a file's can, since the caller named them.
    async fn covered(&self, groups: &Groups<'a>) -> Result<HashSet<&'a str>> {
        let Reader { cluster, uninstalls, own_namespace, .. } = self.reader;
        let mut covered: HashSet<&str> = groups.keys().map(|(_, namespace)| *namespace).collect();
        for name in covered.clone().into_iter().filter(|name| self.record.is_some() && !name.is_empty()) {
            let unlabelled = Some(Meta { name: name.to_owned(), ..Meta::default() });
            let namespace =
                self.reader.unless_hidden(cluster.meta(NAMESPACES.named(name)).await)?.unwrap_or(unlabelled);
            if namespace.is_none_or(|it| uninstalls.treatment_within(&it, own_namespace) == Treatment::Ignore) {
                covered.remove(name);
            }
        }
        Ok(covered)
    }

    async fn members(&self, mapper: &RestMapper, groups: &Groups<'_>, failures: &mut Vec<Unlisted>) -> Vec<Item> {
        let kinds: BTreeSet<_> = self.manifest.listed.iter().map(|listed| &listed.kind).collect();
        for kind in kinds.into_iter().filter(|kind| matches!(mapper.preferred(kind), Err(NotServed::Stale))) {
            let resource = Resource::new(&format!("{}/v1", kind.group), &kind.kind, &kind.kind.to_lowercase(), true);
            failures.push(Unlisted::stale(resource));
        }
        let mut reads = Vec::new();
        for ((resource, namespace), names) in groups {
            let scope = Scope::within(namespace).labelled(format!("{}=Helm", keys::MANAGED_BY));
            let read = Read { is_whole: is_read_for_widening(resource), ..Read::metadata(resource, scope) };
            // The caller of a command may have no right to list.
            if self.record.is_none() || names.len() == 1 {
                reads.extend(names.iter().map(|name| Read { name: Some((*name).to_owned()), ..read.clone() }));
            } else {
                reads.push(read);
            }
        }
        let is_member = |read: &Read, meta: &Meta| {
            groups[&(read.resource.clone(), &*read.scope.namespace)].contains(&*meta.name)
                && self.record.is_none_or(|record| agrees(meta, record, &self.manifest.namespace))
        };
        read_items(self.reader, reads, self.policies, is_member, failures).await
    }

    /// What the members may own.
    async fn related(
        &self,
        mapper: &RestMapper,
        groups: &Groups<'_>,
        contents: &Contents,
        failures: &mut Vec<Unlisted>,
    ) -> Vec<Item> {
        // An operator's dependents with finalizers are of its own kinds, and beside their owner.
        let custom = groups.keys().filter(|(resource, _)| resource.is_custom());
        let vendors: BTreeSet<_> =
            custom.map(|(it, namespace)| (vendor_of_group(&it.kind.group), *namespace)).collect();
        // A member that owns Secrets or workloads goes after the others, which may need those.
        let owners = contents.members().iter().filter(|item| item.resource.is_custom() && has_third_party(&item.meta));
        let homes: BTreeSet<&String> = owners.map(|item| &item.meta.namespace).filter(|it| !it.is_empty()).collect();

        let mut reads = Vec::new();
        for resource in mapper.content() {
            let is_whole = is_workload(&resource.kind);
            let read = |place: &str| Read { is_whole, ..Read::metadata(resource, Scope::within(place)) };
            if resource.is_custom() {
                let fits = |(vendor, place): &&(&str, &str)| {
                    *vendor == vendor_of_group(&resource.kind.group) && resource.namespaced != place.is_empty()
                };
                reads.extend(vendors.iter().filter(fits).map(|(_, place)| read(place)));
            } else if is_whole || is_claim(&resource.kind) || resource.kind.is("", "Secret") {
                reads.extend(homes.iter().map(|place| read(place)));
            }
        }
        let (is_wanted, mut failed) = (
            |read: &Read, meta: &Meta| {
                read.resource.is_custom() || !meta.owner_references.is_empty() || meta.is_deleting()
            },
            Vec::new(),
        );
        let mut related = read_items(self.reader, reads, self.policies, is_wanted, &mut failed).await;
        related.sort_by(|a, b| (a.kind(), &a.meta.name).cmp(&(b.kind(), &b.meta.name)));
        // Whoever deletes a file's objects need not be able to see all that they own.
        failures.extend(failed.into_iter().filter(|it| self.record.is_some() || !it.error.is_forbidden()));
        related
    }

    async fn add_instances(
        &self,
        mapper: &RestMapper,
        contents: &mut Contents,
        failures: &mut Vec<Unlisted>,
    ) -> Result<()> {
        let Reader { cluster, uninstalls, own_namespace, .. } = self.reader;
        let crds = contents.members().iter().filter(|item| is_crd(item.kind()));
        let kinds: BTreeMap<_, _> =
            crds.filter_map(|crd| Some((crd.meta.uid.clone(), mapper.defined_by(&crd.meta.name)?.clone()))).collect();
        let reads = kinds.values().map(|resource| Read::whole(resource, Scope::all())).collect();
        let mut instances = read_items(self.reader, reads, self.policies, |_, _| true, failures).await;

        // Only the instances' own namespaces, since a cluster can have thousands.
        let names: BTreeSet<&String> =
            instances.iter().map(|it| &it.meta.namespace).filter(|it| !it.is_empty()).collect();
        let named = |name: &&String| Read { name: Some((*name).clone()), ..Read::metadata(&NAMESPACES, Scope::all()) };
        let mut places = HashMap::new();
        let reads: Vec<Read> = names.iter().map(named).collect();
        for failure in cluster.read_many(reads, |_, meta, _| drop(places.insert(meta.name.clone(), meta))).await {
            self.reader.unless_hidden::<()>(Err(failure.error))?;
        }

        let guard = |meta: &Meta| Guard::of(meta, places.get(&meta.namespace), *uninstalls, own_namespace);
        for (crd, resource) in kinds {
            let own = instances.extract_if(.., |item| item.resource == resource).collect();
            contents.add_instances(&crd, own, self.home(), guard);
        }
        Ok(())
    }
}
